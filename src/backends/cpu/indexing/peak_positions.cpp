// A line of the result at a time, and in it a tap at a time, so that the comparisons need no branches.
#include "backends/cpu/families.hpp"

namespace plait::cpu {
namespace {

template <class T>
void add_peak_step(const ops::PeakPositions& op, const Placed& from, const Placed& into,
                   PlanBuilder& builder) {
  const ops::Slides3 slides = ops::in_3d(op.window());
  const ops::Map3 in(from.layout);
  const ops::Map3 out(into.layout);
  const std::int64_t width = out.extents[2];
  const std::int64_t nowhere = in.extents[0] * in.extents[1] * in.extents[2];

  const auto run = [=](const Frame& frame, Range lines) {
    const ops::Slide across = slides[2];
    auto* places = frame.local<std::int64_t>();
    T* peaks = reinterpret_cast<T*>(places + width);
    const auto visit_row = [&](const T* row, std::int64_t row_position) {
      const ops::Slide::Taps reached{across.taps(width - 1, in.extents[2]).begin,
                                     across.taps(0, in.extents[2]).end};
      for (std::int64_t tap = reached.begin; tap < reached.end; ++tap) {
        const std::int64_t first = across.source(0, tap);
        const std::int64_t end = std::min(width, ceil_div(in.extents[2] - first, across.stride));
        for (std::int64_t x = first < 0 ? ceil_div(-first, across.stride) : 0; x < end; ++x) {
          const std::int64_t source = first + x * across.stride;
          const T value = row[source * in.strides[2]];
          const T peak = peaks[x];
          const std::int64_t place = places[x];
          const auto wins =
              static_cast<std::int64_t>(place == nowhere) |
              (static_cast<std::int64_t>(!(value <= peak)) & static_cast<std::int64_t>(!std::isnan(peak)));
          places[x] = place ^ ((place ^ (row_position + source)) & -wins);
          peaks[x] = std::array{peak, value}[wins];
        }
      }
    };
    for (std::int64_t line = lines.begin; line < lines.end; ++line) {
      const std::int64_t y = line % out.extents[1];
      const std::int64_t z = line / out.extents[1] % out.extents[0];
      const std::int64_t plane = line / out.extents[1] / out.extents[0];
      const std::int64_t image = plane / out.channels;
      const T* source = frame.at<const T>(from.origin()) + plane % out.channels * in.channel_stride;
      std::fill_n(places, width, nowhere);
      std::fill_n(peaks, width, T{0});
      for (auto [i, i_end] = slides[0].taps(z, in.extents[0]); i < i_end; ++i) {
        for (auto [j, j_end] = slides[1].taps(y, in.extents[1]); j < j_end; ++j) {
          const std::int64_t slice = slides[0].source(z, i);
          const std::int64_t row = slides[1].source(y, j);
          visit_row(source + in.at(image, slice, row, 0), (slice * in.extents[1] + row) * in.extents[2]);
        }
      }
      auto* target = frame.at<std::int64_t>(into.origin()) + plane % out.channels * out.channel_stride +
                     out.at(image, z, y, 0);
      for (std::int64_t x = 0; x < width; ++x) target[x * out.strides[2]] = places[x];
    }
  };
  const std::int64_t lines = into.layout.size() / width;
  add_split_step(
      builder, {.kernel = op.name(), .local_bytes = width * (sizeof(std::int64_t) + sizeof(T))}, lines,
      4 * op.flops(std::array{ir::Type{from.dtype, from.layout.shape}}) / static_cast<double>(lines), run);
}

}  // namespace

bool lower_peak_positions(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* op = ops::op_of<ops::PeakPositions>(instr);
  if (op == nullptr) return false;
  const Placed from = builder.place(instr.operand(0));
  ops::visit_wide_float(
      from.dtype, [&]<class T>() { add_peak_step<T>(*op, from, builder.place(instr.result()), builder); });
  return true;
}

}  // namespace plait::cpu
