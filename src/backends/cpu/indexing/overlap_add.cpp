// A line of the result at a time. The taps that fall on one phase of the stride are added as contiguous runs,
// and the phases are then interleaved.
#include "ops/overlap_add.hpp"

#include "backends/cpu/families.hpp"
#include "kernels/planes.hpp"

namespace plait::cpu {
namespace {

/// The sums of a piece of a line stay in the first-level cache.
constexpr std::int64_t kOverlapPiece = 4096;

template <class T>
void add_overlap_step(const ops::OverlapAdd& op, const Placed& from, const Placed& into,
                      PlanBuilder& builder) {
  const ops::Slides3 slides = ops::in_3d(op.window());
  const auto maps = op.taps_and_windows(from.layout);
  const ops::Map3 out(into.layout);
  const std::int64_t stride = slides[2].stride;
  const std::int64_t phases = std::min(stride, out.extents[2]);
  const std::int64_t steps = ceil_div(out.extents[2], stride);
  const std::int64_t pitch = std::min(steps, std::max<std::int64_t>(kOverlapPiece / phases, 32));
  const std::int64_t pieces = ceil_div(steps, pitch);

  const auto run = [=, add = pick<T>(plane_kernels()).add, copy = copy_kernel(sizeof(T))](const Frame& frame,
                                                                                          Range items) {
    const ops::Map3& taps = maps.first;
    const ops::Map3& windows = maps.second;
    T* sums = frame.local<T>();
    for (std::int64_t item = items.begin; item < items.end; ++item) {
      const Range part{item % pieces * pitch, std::min((item % pieces + 1) * pitch, steps)};
      const std::int64_t line = item / pieces;
      const std::int64_t y = line % out.extents[1];
      const std::int64_t z = line / out.extents[1] % out.extents[0];
      const std::int64_t plane = line / out.extents[1] / out.extents[0];
      const std::int64_t image = plane / out.channels;
      const std::int64_t channel = plane % out.channels;
      std::fill_n(sums, phases * pitch, T{0});
      const auto add_taps = [&](const T* source) {
        for (std::int64_t tap = 0; tap < slides[2].kernel; ++tap) {
          const std::int64_t first = slides[2].source(0, tap);
          const std::int64_t phase = (first % stride + stride) % stride;
          const std::int64_t shift = (first - phase) / stride;
          const std::int64_t begin = std::max(part.begin, shift);
          const std::int64_t end = std::min(part.end, shift + windows.extents[2]);
          if (phase < phases && begin < end)
            add(source + tap * taps.strides[2] + begin - shift, sums + phase * pitch + begin - part.begin,
                end - begin);
        }
      };
      const T* source = frame.at<const T>(from.origin()) + channel * taps.channel_stride;
      ops::OverlapAdd::for_each_source(
          slides[0], z, windows.extents[0], [&](std::int64_t z_tap, std::int64_t z_window) {
            ops::OverlapAdd::for_each_source(
                slides[1], y, windows.extents[1], [&](std::int64_t y_tap, std::int64_t y_window) {
                  add_taps(source + taps.at(image, z_tap, y_tap, 0) + windows.at(0, z_window, y_window, 0));
                });
          });

      const auto interleave = [&](std::int64_t step, std::int64_t count, std::int64_t width) {
        T* target =
            frame.at<T>(into.origin()) + channel * out.channel_stride + out.at(image, z, y, step * stride);
        const auto* given = reinterpret_cast<const std::byte*>(sums + step - part.begin);
        if (stride == 1)
          return copy({given, 0, 1}, {reinterpret_cast<std::byte*>(target), 0, out.strides[2]}, 1, count);
        copy({given, 1, pitch},
             {reinterpret_cast<std::byte*>(target), stride * out.strides[2], out.strides[2]}, count, width);
      };
      const std::int64_t whole = std::min(part.end, out.extents[2] / stride);
      if (whole > part.begin) interleave(part.begin, whole - part.begin, phases);
      if (whole < part.end) interleave(whole, 1, out.extents[2] % stride);
    }
  };
  const std::int64_t items = into.layout.size() / out.extents[2] * pieces;
  add_split_step(builder, {.kernel = op.name(), .local_bytes = phases * pitch * sizeof(T)}, items,
                 100 + static_cast<double>(from.layout.size()) / static_cast<double>(4 * items), run);
}

}  // namespace

bool lower_overlap_add(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* op = ops::op_of<ops::OverlapAdd>(instr);
  if (op == nullptr || !is_wide_float(instr.result().dtype()) || instr.operand(0).layout().size() == 0)
    return false;
  const Placed operand = builder.place(instr.operand(0));
  const Placed from =
      stage_operand(builder, operand, is_contiguous(operand.layout, operand.layout.rank() - 1),
                    Layout::row_major(operand.layout.shape));
  ops::visit_wide_float(
      from.dtype, [&]<class T>() { add_overlap_step<T>(*op, from, builder.place(instr.result()), builder); });
  return true;
}

}  // namespace plait::cpu
