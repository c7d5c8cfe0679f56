// A row of the result at a time. The source rows are blended into one, which stays in the cache, and that is
// then filtered along its length. The taps of each axis are packed once, as a product's weights are.
#include "ops/vision/resize.hpp"

#include <fmt/format.h>

#include "backends/cpu/families.hpp"
#include "backends/cpu/odometer.hpp"
#include "kernels/resample.hpp"

namespace plait::cpu {
namespace {

/// `order` ends in the axis of the rows if there are two changes, that of the pixels, and that of the
/// channels if any.
template <class T>
class Resizer {
 public:
  Resizer(const ops::Resize& op, const std::vector<int>& order, bool has_channels, const Placed& from,
          const Placed& into, PlanBuilder& builder)
      : from_(from.origin()),
        into_(into.origin()),
        planes_({from.layout.permute(order), into.layout.permute(order)},
                into.layout.rank() - static_cast<int>(op.changes().size()) - (has_channels ? 1 : 0)),
        interpolates_(op.interpolates()),
        channels_(has_channels ? into.layout.shape[order.back()] : 1) {
    const int pixel_axis = order.end()[has_channels ? -2 : -1];
    width_ = into.layout.shape[pixel_axis];
    source_length_ = from.layout.shape[pixel_axis] * channels_;
    pixel_stride_ = into.layout.strides[pixel_axis];
    filters_lines_ = channels_ < kernels_.lanes && (width_ == 1 || pixel_stride_ == channels_) &&
                     source_length_ <= INT32_MAX;
    for (const ops::Resize::Change& change : op.changes()) {
      if (change.axis == pixel_axis) {
        across_ = filters_lines_ ? pack_lanes(op, change, builder) : pack(op, change, channels_, builder);
      } else {
        down_ = pack(op, change, from.layout.strides[change.axis], builder);
        height_ = into.layout.shape[change.axis];
        row_stride_ = into.layout.strides[change.axis];
      }
    }
  }

  std::int64_t rows() const { return planes_.size() * height_; }
  std::size_t local_bytes() const { return down_.count > 1 ? source_length_ * sizeof(T) : 0; }
  double cycles_per_row() const {
    return 40 +
           static_cast<double>(down_.count * source_length_ + 2 * across_.count * width_ * channels_) / 8;
  }

  void run(const Frame& frame, Range rows) const {
    planes_.for_each({rows.begin / height_, ceil_div(rows.end, height_)},
                     [&](std::int64_t plane, const auto& starts) {
                       const Range part{std::max<std::int64_t>(rows.begin - plane * height_, 0),
                                        std::min(height_, rows.end - plane * height_)};
                       resize_plane(frame, frame.at<const T>(from_) + starts[0],
                                    {frame.at<T>(into_) + starts[1], row_stride_}, part);
                     });
  }

 private:
  struct Taps {
    std::int64_t count = 0;
    Address sources{};
    Address weights{};
    Address spans{};
  };

  void resize_plane(const Frame& frame, const T* source, Rows<T> into, Range rows) const {
    constexpr std::array<std::int64_t, 1> kAtStart{};
    const auto* offsets = frame.at<const std::int64_t>(down_.sources);
    if (down_.count == 0) return resize_rows(frame, source, kAtStart, into);
    if (down_.count == 1)
      return resize_rows(frame, source, {offsets + rows.begin, offsets + rows.end}, into.from(rows.begin));
    for (std::int64_t y = rows.begin; y < rows.end; ++y) {
      kernels_.blend({source, offsets + y * down_.count, frame.at<const T>(down_.weights) + y * down_.count,
                      down_.count, frame.local<T>(), source_length_});
      resize_rows(frame, frame.local<T>(), kAtStart, into.from(y));
    }
  }

  void resize_rows(const Frame& frame, const T* source, std::span<const std::int64_t> starts,
                   Rows<T> into) const {
    const T* weights = frame.at<const T>(across_.weights);
    if (filters_lines_) {
      return kernels_.filter_line(
          {source, starts, source_length_, frame.at<const LaneIndex<T>>(across_.sources),
           interpolates_ ? weights : nullptr, frame.at<const LaneIndex<T>>(across_.spans), across_.count,
           into, width_ * channels_});
    }
    const auto* offsets = frame.at<const std::int64_t>(across_.sources);
    for (const std::int64_t start : starts) {
      for (std::int64_t x = 0; x < width_; ++x) {
        const std::int64_t tap = x * across_.count;
        if (interpolates_) {
          kernels_.blend({source + start, offsets + tap, weights + tap, across_.count,
                          into.at(0, x * pixel_stride_), channels_});
        } else {
          std::memcpy(into.at(0, x * pixel_stride_), source + start + offsets[tap], channels_ * sizeof(T));
        }
      }
      into = into.from(1);
    }
  }

  /// One constant with `entries` sources, as many weights, and then `more` bytes.
  template <class Index, class Fill>
  static Taps derive(const ops::Resize& op, const ops::Resize::Change& change, const std::string& form,
                     std::int64_t entries, std::size_t more, PlanBuilder& builder, const Fill& fill) {
    const std::size_t weights = align(entries * sizeof(Index));
    const std::size_t rest = weights + align(entries * sizeof(T));
    const auto run = [&](std::byte* result, auto /*sources*/, std::int64_t /*task*/) {
      std::vector<ops::Resize::Tap> taps(op.tap_count(change));
      fill(taps, reinterpret_cast<Index*>(result), reinterpret_cast<T*>(result + weights),
           reinterpret_cast<Index*>(result + rest));
    };
    const std::string recipe =
        fmt::format("taps of {} along {} in {} bytes, {}", op.digest(), change.axis, sizeof(T), form);
    const Address start = builder.derive({recipe, {}, rest + more, 1, run});
    return {op.tap_count(change),
            start,
            {start.region, start.offset + weights},
            {start.region, start.offset + rest}};
  }

  /// The offsets and the weights of each element's taps in turn.
  static Taps pack(const ops::Resize& op, const ops::Resize::Change& change, std::int64_t stride,
                   PlanBuilder& builder) {
    const auto count = static_cast<std::int64_t>(change.to);
    const auto fill = [&](auto& taps, std::int64_t* offsets, T* weights, std::int64_t* /*rest*/) {
      for (std::int64_t i = 0; i < count; ++i) {
        op.find_taps(change, i, taps.data());
        for (const ops::Resize::Tap& tap : taps) {
          *offsets++ = tap.source * stride;
          *weights++ = static_cast<T>(tap.weight);
        }
      }
    };
    return derive<std::int64_t>(op, change, fmt::format("{} apart", stride), count * op.tap_count(change), 0,
                                builder, fill);
  }

  /// The tables of a LineFilter, in which each channel of a pixel is an element.
  Taps pack_lanes(const ops::Resize& op, const ops::Resize::Change& change, PlanBuilder& builder) const {
    using Index = LaneIndex<T>;
    const std::int64_t lanes = kernels_.lanes;
    const std::int64_t length = width_ * channels_;
    const std::int64_t vectors = ceil_div(length, lanes) * op.tap_count(change);
    const auto fill = [&](auto& taps, Index* sources, T* weights, Index* spans) {
      for (std::int64_t i = 0; i < round_up(length, lanes); ++i) {
        const std::int64_t element = std::min(i, length - 1);
        op.find_taps(change, element / channels_, taps.data());
        for (std::int64_t tap = 0; tap < std::ssize(taps); ++tap) {
          const std::int64_t entry = (i / lanes * std::ssize(taps) + tap) * lanes + i % lanes;
          sources[entry] = static_cast<Index>(taps[tap].source * channels_ + element % channels_);
          weights[entry] = static_cast<T>(taps[tap].weight);
        }
      }
      for (std::int64_t v = 0; v < vectors; ++v) {
        const auto [least, most] = std::ranges::minmax(std::span(sources + v * lanes, lanes));
        spans[2 * v] = least;
        spans[2 * v + 1] = static_cast<Index>((most - least) / lanes + 1);
      }
    };
    return derive<Index>(op, change, fmt::format("{} channels in {} lanes", channels_, lanes),
                         vectors * lanes, 2 * vectors * sizeof(Index), builder, fill);
  }

  ResampleKernels<T> kernels_ = pick<T>(resample_kernels());
  Address from_;
  Address into_;
  Odometer<2> planes_;
  bool interpolates_;
  std::int64_t channels_;
  std::int64_t height_ = 1;
  std::int64_t width_;
  std::int64_t source_length_;
  std::int64_t row_stride_ = 0;
  std::int64_t pixel_stride_;
  bool filters_lines_;
  Taps down_;
  Taps across_;
};

}  // namespace

bool lower_resize(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* op = ops::op_of<ops::Resize>(instr);
  if (op == nullptr) return false;
  const Placed operand = builder.place(instr.operand(0));
  const Placed result = builder.place(instr.result());
  const auto is_resized = [&](int axis) {
    return std::ranges::count(op->changes(), axis, &ops::Resize::Change::axis) > 0;
  };
  std::vector<int> last = order_ending_in(result.layout);
  const int inner = last.back();
  const bool has_channels = !is_resized(inner);
  std::erase_if(last, std::not_fn(is_resized));
  const int pixel_axis = last.back();
  if (has_channels) last.push_back(inner);
  const std::vector<int> order = order_ending_in(result.layout, last);

  const Layout& given = operand.layout;
  const bool has_dense_rows =
      is_contiguous(given, inner) &&
      (!has_channels || given.shape[pixel_axis] == 1 || given.strides[pixel_axis] == given.shape[inner]);
  const Placed from = stage_operand(builder, operand, has_dense_rows, Layout::ordered(given.shape, order));
  stage_result(
      builder, result, is_contiguous(result.layout, inner), Layout::ordered(result.layout.shape, order),
      [&](const Placed& into) {
        // The nearest neighbour does no arithmetic, so a float can carry any element of its size.
        ops::visit_wide_float(size_of(into.dtype) == 4 ? DType::float32 : DType::float64, [&]<class T>() {
          const Resizer<T> resizer(*op, order, has_channels, from, into, builder);
          add_split_step(builder, {.kernel = "resize", .local_bytes = resizer.local_bytes()}, resizer.rows(),
                         resizer.cycles_per_row(),
                         [resizer](const Frame& frame, Range rows) { resizer.run(frame, rows); });
        });
      });
  return true;
}

}  // namespace plait::cpu
