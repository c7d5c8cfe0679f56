// Convolution and pooling with vectors along the lines of a map, for few channels or few features.
//
// A task copies a block of the input, with its padding, and splits it by the phases of the strides. Every tap
// is then a constant shift in that copy, so the kernels run straight through all the block's lines.
#include <limits>

#include "backends/cpu/conv.hpp"
#include "backends/cpu/families.hpp"
#include "kernels/planes.hpp"

namespace plait::cpu {
namespace {

/// A block's copy is meant to stay in the first-level cache. One that would not fit the second is refused.
constexpr std::int64_t kBlockElements = 4096;
constexpr std::int64_t kMostBlockElements = 1 << 17;
constexpr std::int64_t kMostBlockColumns = 512;

/// Where a block's input lies in its copy: [channel, tap in depth, row phase, column phase, row, column].
struct PlanarBlock {
  PlanarBlock(const ops::Slides3& window, const ops::Map3& output, std::int64_t group_channels)
      : slides(window), channels(group_channels) {
    const auto even = [](std::int64_t extent, std::int64_t most) {
      return ceil_div(extent, ceil_div(extent, most));
    };
    const double copies =
        static_cast<double>(channels * slides[0].kernel) * static_cast<double>(phases(1) * phases(2));
    const auto share = static_cast<std::int64_t>(kBlockElements / copies);
    // A block must be several times its halo, and several tiles of the kernel, or much of its work is wasted.
    const std::int64_t widest = output.extents[1] == 1 ? std::max(share, kMostBlockColumns)
                                                       : kMostBlockColumns / (copies > 8 ? 4 : 1);
    columns = even(output.extents[2], std::max(widest, 4 * halo(2)));
    pitch = columns + halo(2);
    rows = even(output.extents[1],
                std::max({share / pitch - halo(1), 2 * halo(1), ceil_div(kMostBlockColumns, pitch)}));
    fits = copies * static_cast<double>(rows + halo(1)) * static_cast<double>(pitch) <= kMostBlockElements;
    plane = fits ? round_up((rows + halo(1)) * pitch, 32) + 16 : 0;  // an odd number of cache lines
  }

  std::int64_t reach(int axis) const { return (slides.at(axis).kernel - 1) * slides.at(axis).dilation; }
  std::int64_t halo(int axis) const { return reach(axis) / slides.at(axis).stride; }
  std::int64_t phases(int axis) const { return std::min(slides.at(axis).stride, reach(axis) + 1); }
  std::int64_t size() const { return start(channels, 0, 0); }

  std::int64_t start(std::int64_t channel, std::int64_t z_tap, std::int64_t row_phase) const {
    return ((channel * slides[0].kernel + z_tap) * phases(1) + row_phase) * phases(2) * plane;
  }
  /// The shifts of the taps in depth and height, and of those in width.
  Shape shifts_down() const {
    Shape shifts;
    for (std::int64_t z = 0; z < slides[0].kernel; ++z) {
      for (std::int64_t y = 0; y <= reach(1); y += slides[1].dilation)
        shifts.push_back(start(0, z, y % slides[1].stride) + y / slides[1].stride * pitch);
    }
    return shifts;
  }
  Shape shifts_across() const {
    Shape shifts;
    for (std::int64_t x = 0; x <= reach(2); x += slides[2].dilation)
      shifts.push_back(x % slides[2].stride * plane + x / slides[2].stride);
    return shifts;
  }

  ops::Slides3 slides;
  std::int64_t channels;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t pitch;
  std::int64_t plane;
  bool fits;
};

template <class T>
class PlanarWindow {
 public:
  PlanarWindow(const ir::Instr& instr, const PlanarBlock& block, const Placed& input, const Placed& output,
               PlanBuilder& builder)
      : block_(block),
        in_(input.layout),
        out_(output.layout),
        input_(input.origin()),
        output_(output.origin()),
        groups_(in_.channels / block.channels),
        features_(out_.channels / groups_),
        tile_(kPlaneVectors * kernels_.lanes),
        sums_pitch_(round_up(block.rows * block.pitch, tile_) + kernels_.lanes),
        down_(block.shifts_down()),
        across_(block.shifts_across()) {
    if (const auto* conv = ops::op_of<ops::Conv>(instr)) {
      prepare_convolution(instr, conv->epilogue(), builder);
    } else {
      takes_max_ = ops::op_of<ops::Pool>(instr)->kind() == ops::Pool::Kind::max;
    }
    // A pooling is separable, which pays once its window is larger than 2x2.
    const std::int64_t taps = std::ssize(down_) * std::ssize(across_);
    is_separated_ = !finish_ && std::ssize(down_) * block.phases(2) + std::ssize(across_) < taps;
    for (std::int64_t tap = 0; tap < taps && !is_separated_; ++tap) {
      for (std::int64_t channel = 0; channel < block.channels; ++channel)
        shifts_.push_back(block.start(channel, 0, 0) + down_[tap / std::ssize(across_)] +
                          across_[tap % std::ssize(across_)]);
    }
  }

  runtime::Step step(std::string name, const PlanBuilder& builder) const {
    const std::int64_t count = planes() * out_.extents[0] * blocks_down() * blocks_across();
    const std::int64_t work = block_.size() + sums_pitch_ * features_ * (2 + std::ssize(shifts_));
    const std::int64_t tasks =
        task_count(builder, static_cast<double>(count) * static_cast<double>(work) / 8, count);
    const auto task = [*this, count, tasks](const Frame& frame, std::int64_t index) {
      run(frame, part_of(count, tasks, index));
    };
    return {std::move(name), tasks, task,
            (copy_size() + between_size() + kPlaneFeatures * sums_pitch_) * sizeof(T)};
  }

 private:
  struct Corner {
    std::int64_t z, y, x;
    std::int64_t rows, columns;
  };

  std::int64_t planes() const { return out_.batch * groups_; }
  std::int64_t blocks_down() const { return ceil_div(out_.extents[1], block_.rows); }
  std::int64_t blocks_across() const { return ceil_div(out_.extents[2], block_.columns); }
  /// The kernels read whole tiles, and so past the last line.
  std::int64_t slack() const { return round_up(block_.halo(2), tile_) + 2 * tile_; }
  std::int64_t copy_size() const { return block_.size() + slack(); }
  std::int64_t between_size() const { return is_separated_ ? block_.phases(2) * block_.plane + slack() : 0; }

  void prepare_convolution(const ir::Instr& instr, const ops::Epilogue& epilogue, PlanBuilder& builder) {
    finish_.emplace(instr, epilogue, builder);
    if (epilogue.residual) {
      const Placed given = builder.place(instr.operand(epilogue.residual_slot()));
      const Placed residual = stage_operand(builder, given, given.layout.strides.back() == 1,
                                            Layout::row_major(given.layout.shape));
      residual_.emplace(residual.layout);
      finish_->residual = {residual.origin(), residual_->strides[1]};
    }
    const WeightReader<T> reader(instr.operand(1),
                                 epilogue.scale ? &instr.operand(epilogue.scale_slot) : nullptr);
    const std::int64_t channels = block_.channels;
    const std::int64_t features = out_.channels;
    runtime::Derivation packing = reader.derivation("a row for each tap and channel");
    packing.bytes = instr.operand(1).layout().size() * sizeof(T);
    packing.tasks = 1;
    packing.run = [=](std::byte* result, auto bags, std::int64_t /*task*/) {
      reader.read(bags, {0, channels}, {0, features}, {reinterpret_cast<T*>(result), features},
                  channels * features);
    };
    weights_ = builder.derive(packing);
  }

  /// The planes run innermost, so that one padding serves many of them.
  void run(const Frame& frame, Range items) const {
    T* copy = frame.local<T>();
    std::fill_n(copy + copy_size(), between_size(), T{0});
    for (std::int64_t item = items.begin; item < items.end; ++item) {
      const std::int64_t place = item / planes();
      Corner corner{place / blocks_across() / blocks_down(),
                    place / blocks_across() % blocks_down() * block_.rows,
                    place % blocks_across() * block_.columns, 0, 0};
      corner.rows = std::min(block_.rows, out_.extents[1] - corner.y);
      corner.columns = std::min(block_.columns, out_.extents[2] - corner.x);
      if (item == items.begin || (item % planes() == 0 && meets_padding(corner))) {
        const T padding = takes_max_ ? -std::numeric_limits<T>::infinity() : 0;
        copy_({reinterpret_cast<const std::byte*>(&padding), 0, 0}, {frame.local(), 0, 1}, 1, copy_size());
      }
      if (!finish_ && !takes_max_ && (item == items.begin || item % planes() == 0)) count_taps(frame, corner);
      const std::int64_t image = item % planes() / groups_;
      const std::int64_t group = item % groups_;
      copy_block(
          frame.at<const T>(input_) + in_.at(image, 0, 0, 0) + group * block_.channels * in_.channel_stride,
          corner, copy);
      if (finish_) {
        convolve(frame, corner, image, group);
      } else {
        pool(frame, corner, image, group);
      }
    }
  }

  bool meets_padding(const Corner& corner) const {
    const auto meets = [&](int axis, std::int64_t first, std::int64_t count) {
      const ops::Slide& slide = block_.slides.at(axis);
      return slide.source(first) < 0 ||
             slide.source(first + count - 1, slide.kernel - 1) >= in_.extents.at(axis);
    };
    return meets(0, corner.z, 1) || meets(1, corner.y, corner.rows) || meets(2, corner.x, corner.columns);
  }

  /// Of `count` places in one phase of the copy, from that of output `first`, those that are not padding.
  Range inside(int axis, std::int64_t first, std::int64_t count, std::int64_t phase) const {
    const ops::Slide& slide = block_.slides.at(axis);
    const ops::Slide walk{count + block_.halo(axis), 1, slide.stride};
    const ops::Slide::Taps taps = walk.taps(slide.source(first) + phase, in_.extents.at(axis));
    return {taps.begin, taps.end};
  }

  void copy_block(const T* input, const Corner& corner, T* copy) const {
    const auto& [depth, down, across] = block_.slides;
    const ops::Slide::Taps slices = depth.taps(corner.z, in_.extents[0]);
    for (std::int64_t row_phase = 0; row_phase < block_.phases(1); ++row_phase) {
      const Range rows = inside(1, corner.y, corner.rows, row_phase);
      for (std::int64_t phase = 0; phase < block_.phases(2) && rows.size() > 0; ++phase) {
        const Range columns = inside(2, corner.x, corner.columns, phase);
        for (std::int64_t z = slices.begin; z < slices.end && columns.size() > 0; ++z) {
          const T* source =
              input + in_.at(0, depth.source(corner.z, z), down.source(corner.y + rows.begin) + row_phase,
                             across.source(corner.x + columns.begin) + phase);
          for (std::int64_t channel = 0; channel < block_.channels; ++channel) {
            T* target = copy + block_.start(channel, z, row_phase) + phase * block_.plane +
                        rows.begin * block_.pitch + columns.begin;
            copy_({reinterpret_cast<const std::byte*>(source + channel * in_.channel_stride),
                   down.stride * in_.strides[1], across.stride * in_.strides[2]},
                  as_bytes(Rows<T>{target, block_.pitch}), rows.size(), columns.size());
          }
        }
      }
    }
  }

  std::int64_t count_of(const Corner& corner) const {
    return round_up((corner.rows - 1) * block_.pitch + corner.columns, tile_);
  }
  T* sums(const Frame& frame) const { return frame.local<T>() + copy_size() + between_size(); }

  PlaneFinish<T> finish_of(const Frame& frame, const Corner& corner, std::int64_t image, std::int64_t feature,
                           const T* from) const {
    T* into =
        frame.at<T>(output_) + out_.at(image, corner.z, corner.y, corner.x) + feature * out_.channel_stride;
    return {{from, block_.pitch}, {into, out_.strides[1]}, corner.rows, corner.columns};
  }

  void convolve(const Frame& frame, const Corner& corner, std::int64_t image, std::int64_t group) const {
    const std::int64_t end = (group + 1) * features_;
    for (std::int64_t first = group * features_; first < end; first += kPlaneFeatures) {
      const std::int64_t count = std::min(kPlaneFeatures, end - first);
      kernels_.weighted_sum({frame.local<T>(),
                             shifts_,
                             {sums(frame), sums_pitch_},
                             count_of(corner),
                             {frame.at<const T>(weights_) + first, out_.channels},
                             count});
      for (std::int64_t feature = first; feature < first + count; ++feature) {
        PlaneFinish<T> work =
            finish_of(frame, corner, image, feature, sums(frame) + (feature - first) * sums_pitch_);
        const std::int64_t shift = residual_ ? residual_->at(image, corner.z, corner.y, corner.x) +
                                                   feature * residual_->channel_stride
                                             : 0;
        work.finish = finish_->in<T>(frame, shift);
        if (work.finish.bias != nullptr) work.finish.bias += feature;
        kernels_.finish(work);
      }
    }
  }

  void pool(const Frame& frame, const Corner& corner, std::int64_t image, std::int64_t channel) const {
    const auto combine = takes_max_ ? kernels_.max : kernels_.sum;
    T* totals = sums(frame);
    if (is_separated_) {
      // Whole tiles may spill into the next phase, which is computed afterwards.
      T* between = frame.local<T>() + copy_size();
      for (std::int64_t phase = 0; phase < block_.phases(2); ++phase) {
        const std::int64_t start = phase * block_.plane;
        combine({frame.local<T>() + start,
                 down_,
                 {between + start},
                 round_up(corner.rows * block_.pitch, tile_)});
      }
      combine({between, across_, {totals}, count_of(corner)});
    } else {
      combine({frame.local<T>(), shifts_, {totals}, count_of(corner)});
    }
    PlaneFinish<T> work = finish_of(frame, corner, image, channel, totals);
    if (!takes_max_) {
      work.row_divisors = totals + sums_pitch_;
      work.column_divisors = totals + 2 * sums_pitch_;
    }
    kernels_.finish(work);
  }

  /// The rows of sums that only a convolution uses hold the numbers of taps of an average.
  void count_taps(const Frame& frame, const Corner& corner) const {
    const auto taps = [&](int axis, std::int64_t at) {
      return static_cast<T>(block_.slides.at(axis).taps(at, in_.extents.at(axis)).count());
    };
    T* counts = sums(frame) + sums_pitch_;
    for (std::int64_t y = 0; y < corner.rows; ++y) counts[y] = taps(0, corner.z) * taps(1, corner.y + y);
    for (std::int64_t x = 0; x < round_up(corner.columns, kernels_.lanes); ++x)
      counts[sums_pitch_ + x] = taps(2, corner.x + x);
  }

  PlaneKernels<T> kernels_ = pick<T>(plane_kernels());
  CopyKernel copy_ = copy_kernel(sizeof(T));
  PlanarBlock block_;
  ops::Map3 in_;
  ops::Map3 out_;
  Address input_;
  Address output_;
  std::int64_t groups_;
  std::int64_t features_;  // of a group
  std::int64_t tile_;
  std::int64_t sums_pitch_;
  Shape down_;
  Shape across_;
  Shape shifts_;  // of each tap and channel
  bool takes_max_ = false;
  bool is_separated_ = false;
  // Only a convolution has these.
  Address weights_;
  std::optional<PlacedFinish> finish_;
  std::optional<ops::Map3> residual_;
};

}  // namespace

bool lower_planar_window(const ir::Instr& instr, PlanBuilder& builder) {
  const auto has_planes = [](const ir::Object& map) { return map.layout().strides.back() == 1; };
  if (!ops::is_narrow(instr) &&
      !(ops::is_light(instr) && has_planes(instr.operand(0)) && has_planes(instr.result())))
    return false;
  const auto* conv = ops::op_of<ops::Conv>(instr);
  const auto* pool = ops::op_of<ops::Pool>(instr);
  const PlanarBlock block(ops::in_3d(conv != nullptr ? conv->window() : pool->window()),
                          ops::Map3(instr.result().layout()),
                          conv != nullptr ? instr.operand(1).shape()[1] : 1);
  if (!block.fits) return false;
  const Placed operand = builder.place(instr.operand(0));
  const Placed input =
      stage_operand(builder, operand, has_planes(instr.operand(0)), Layout::row_major(operand.layout.shape));
  const Placed result = builder.place(instr.result());
  stage_result(builder, result, has_planes(instr.result()), Layout::row_major(result.layout.shape),
               [&](const Placed& output) {
                 ops::visit_wide_float(output.dtype, [&]<class T>() {
                   const PlanarWindow<T> window(instr, block, input, output, builder);
                   if (pool != nullptr) return builder.add(window.step("planar " + pool->name(), builder));
                   add_product_step(builder, window.step("planar conv", builder));
                   Activation(instr, conv->epilogue(), output, builder).add_step(builder);
                 });
               });
  return true;
}

}  // namespace plait::cpu
