// Convolution and pooling, on channels-last maps.
#include "backends/cpu/conv.hpp"

#include <cmath>
#include <numeric>

#include "backends/cpu/families.hpp"
#include "backends/cpu/fused.hpp"
#include "base/fail.hpp"

namespace plait::cpu {
namespace {

/// A map as a matrix with a row for each pixel, if those are evenly spaced.
std::optional<Layout> as_matrix(const Layout& map) {
  std::vector<int> order(map.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return map.permute(order).reshape({map.size() / map.shape[1], map.shape[1]});
}

/// The distance between pixels, if they are evenly spaced and their channels contiguous.
std::optional<std::int64_t> pixel_pitch(const Layout& map) {
  const std::optional<Layout> rows = as_matrix(map);
  if (!rows || !is_contiguous(*rows, 1)) return std::nullopt;
  return rows->shape[0] == 1 ? map.shape[1] : rows->strides[0];
}

PlacedRows rows_of_pixels(const Placed& map) { return {map.origin(), pixel_pitch(map.layout).value()}; }

/// The input of a window, in a layout that the kernels take.
Placed place_input(const ir::Instr& instr, PlanBuilder& builder) {
  Placed input = builder.place(instr.operand(0));
  Layout& layout = input.layout;
  if (layout.shape.back() == 1) layout.strides.back() = layout.shape[1];
  const bool suits = is_contiguous(layout, 1) && layout.strides.back() >= layout.shape[1];
  return stage_operand(builder, input, suits, Layout::channels_last(layout.shape));
}

/// Calls `lower(geometry, output)` with where to write the result, which has a `pixel_pitch`.
template <class Lower>
void with_output(const ir::Instr& instr, const ops::Window& window, const Placed& input, PlanBuilder& builder,
                 const Lower& lower) {
  const Placed result = builder.place(instr.result());
  const Geometry geometry{ops::in_3d(window), ops::Map3(input.layout), ops::Map3(result.layout).extents};
  stage_result(builder, result, pixel_pitch(result.layout).has_value(),
               Layout::channels_last(result.layout.shape),
               [&](const Placed& output) { lower(geometry, output); });
}

/// A window over each channel apart: pooling, or a depthwise convolution.
template <class T>
class Sweeper {
 public:
  Sweeper(WindowKernel<T> kernel, const Geometry& geometry, Address input)
      : kernel_(kernel),
        geometry_(geometry),
        line_(geometry.input.extents[2]),
        pixels_(geometry.pixels()),
        input_(input) {
    const double taps = static_cast<double>(geometry.slides[0].kernel * geometry.slides[1].kernel) *
                        static_cast<double>(geometry.slides[2].kernel);
    if (taps > limits::kWindow)
      fail("a window of {:.0f} elements is past the limit of {}", taps, limits::kWindow);
  }

  Sweeper(const Convolution& conv, PlanBuilder& builder)
      : Sweeper(pick<T>(window_kernels()).depthwise, conv.geometry, conv.input) {
    const std::int64_t count = conv.features;
    const WeightReader<T> reader(conv);
    runtime::Derivation packing = reader.derivation("a row for each tap");
    packing.bytes = geometry_.taps() * count * sizeof(T);
    packing.tasks = 1;
    packing.run = [=](std::byte* result, auto bags, std::int64_t /*task*/) {
      reader.read(bags, {0, 1}, {0, count}, {reinterpret_cast<T*>(result), count}, count);
    };
    weights_ = {builder.derive(packing), count};
    finish_ = conv.finish;
    line_ = conv.line;
    pixels_ = conv.pixels;
  }

  /// The bytes that this uses at the start of the thread's scratch.
  std::size_t local_bytes() const { return align(WindowJob<T>::scratch_bytes(geometry_)); }

  /// `into` starts at the first of the pixels and channels.
  void run(const Frame& frame, Range pixels, Range channels, Rows<T> into) const {
    Geometry geometry = geometry_;
    geometry.input.extents[2] = line_.in(frame);
    kernel_({&geometry, frame.at<const T>(input_) + channels.begin, into, pixels.begin, pixels.size(),
             channels.size(), frame.local(), weights_.in<const T>(frame, channels.begin),
             finish_ ? finish_->in<T>(frame).from(pixels.begin, channels.begin) : Finish<T>()});
  }

  Range pixels_of(const Frame& frame, std::int64_t task, std::int64_t tasks) const {
    return part_of(pixels_.in(frame), tasks, task, geometry_.line_length());
  }

  runtime::Step step(std::string name, PlacedRows output, const PlanBuilder& builder,
                     double share = 1) const {
    const double cycles = static_cast<double>(geometry_.pixels() * geometry_.input.channels) *
                          static_cast<double>(geometry_.taps() + 2) / 12;
    // A task's result stays in the second-level cache for any activation.
    constexpr std::int64_t kMostBytes = 256 << 10;
    const std::int64_t shares = task_count(builder, cycles, geometry_.lines());
    const std::int64_t bytes = geometry_.pixels() * geometry_.input.channels * std::int64_t{sizeof(T)};
    const std::int64_t tasks = std::min(round_up(ceil_div(bytes, kMostBytes), shares), geometry_.lines());
    const auto task = [=, *this](const Frame& frame, std::int64_t index) {
      const Range pixels = pixels_of(frame, index, tasks);
      if (pixels.size() > 0)
        run(frame, pixels, {0, geometry_.input.channels}, output.in<T>(frame).from(pixels.begin));
    };
    return {std::move(name), tasks, task, local_bytes(), share};
  }

 private:
  WindowKernel<T> kernel_;
  Geometry geometry_;
  Length line_;
  Length pixels_;
  Address input_;
  PlacedRows weights_;
  std::optional<PlacedFinish> finish_;
};

template <class T>
void lower_depthwise(const Convolution& conv, PlanBuilder& builder) {
  const Sweeper<T> sweeper(conv, builder);
  runtime::Step step = sweeper.step("depthwise", conv.output, builder);
  const auto blocks = [sweeper, tasks = step.tasks, features = conv.features](
                          const Frame& frame, std::int64_t task, const Activation::Visit& visit) {
    visit({0, sweeper.pixels_of(frame, task, tasks), {0, features}});
  };
  add_product_step(builder, conv.activation.after(std::move(step), conv.features, blocks));
}

/// How many neighbouring groups to compute as one, with zeros between them. Groups narrower than a vector
/// would waste more in empty lanes and short copies.
std::int64_t groups_to_merge(const Convolution& conv, std::int64_t lanes) {
  for (std::int64_t count = 1; count <= 2 * lanes; ++count) {
    if (conv.groups % count == 0 && (count == conv.groups || count * (conv.features / conv.groups) >= lanes))
      return count;
  }
  return 1;
}

/// Adds a step that looks for NaN and infinity in the input, and returns whether it has found none.
template <class T>
Condition check_finite(const Convolution& conv, PlanBuilder& builder) {
  const ops::Map3 map = conv.geometry.input;
  const std::int64_t lines = map.batch * map.extents[0] * map.extents[1];
  const std::int64_t tasks =
      task_count(builder, static_cast<double>(lines * map.extents[2] * map.channels) / 8, lines);
  const Address verdicts = builder.scratch(tasks * sizeof(bool));
  const auto run = [=, input = conv.input, sum = pick<T>(reduce_kernels(ops::Reduce::Kind::sum)).across_rows](
                       const Frame& frame, std::int64_t task) {
    const std::span<T> sums(frame.local<T>(), map.channels);
    const Range part = part_of(lines, tasks, task);
    bool is_finite = true;
    for (std::int64_t line = part.begin; line < part.end && is_finite; ++line) {
      const auto& [slices, rows, columns] = map.extents;
      const std::int64_t first = map.at(line / rows / slices, line / rows % slices, line % rows, 0);
      sum({frame.at<const T>(input) + first, map.strides[2]}, sums.data(), columns, map.channels);
      is_finite = std::ranges::all_of(sums, [](T value) { return std::isfinite(value); });
    }
    frame.at<bool>(verdicts)[task] = is_finite;
  };
  builder.add({"check range", tasks, run, map.channels * sizeof(T), 0});
  return [=](const Frame& frame) {
    return std::ranges::all_of(std::span(frame.at<const bool>(verdicts), tasks), std::identity());
  };
}

/// For each run of `merged` groups, a matrix with a row for each (tap, channel) and a column for each
/// feature, in panels.
template <class T>
Address pack_weights(const Convolution& conv, std::int64_t merged, const Gemm<T>& gemm,
                     PlanBuilder& builder) {
  const std::int64_t width = gemm.kernels().panel_width;
  const std::int64_t channels = conv.geometry.input.channels / conv.groups;
  const std::int64_t features = conv.features / conv.groups;
  const WeightReader<T> reader(conv);
  runtime::Derivation packing = reader.derivation(
      fmt::format("{} groups by {} in panels of {} in {}", conv.groups, merged, width, gemm.panel_size()));
  packing.tasks = conv.groups / merged * gemm.panels();
  packing.bytes = packing.tasks * gemm.panel_size() * sizeof(T);
  packing.run = [=](std::byte* result, auto bags, std::int64_t task) {
    const Rows<T> panel{reinterpret_cast<T*>(result) + task * gemm.panel_size(), width};
    const std::int64_t first_group = task / gemm.panels() * merged;
    const std::int64_t first = first_group * features + task % gemm.panels() * width;
    if (first + width > (first_group + 1) * features) std::fill_n(panel.data, gemm.panel_size(), T{0});
    for (std::int64_t group = first_group; group < first_group + merged; ++group) {
      const Range part{std::max(first, group * features), std::min(first + width, (group + 1) * features)};
      if (part.size() <= 0) continue;
      reader.read(bags, {0, channels}, part, panel.from((group - first_group) * channels, part.begin - first),
                  merged * channels * width);
    }
    gemm.balance(panel.data, {0, {0, conv.geometry.taps() * merged * channels}, {0, width}});
  };
  return builder.derive(packing);
}

/// A convolution as a product, for each group, of its patches and its weights.
template <class T>
class Direct {
 public:
  Direct(const Convolution& conv, std::int64_t merged, PlanBuilder& builder)
      : conv_(conv),
        groups_(conv.groups / merged),
        gemm_(builder.threads(), groups_, conv.pixels, conv.features / groups_,
              conv.geometry.taps() * channels(),
              packing_ahead(builder, conv.weights->dtype(), conv.pixels.most(), conv.features / groups_,
                            conv.geometry.taps() * channels())),
        weights_(pack_weights(conv, merged, gemm_.at_capacity(), builder)) {}

  const Gemm<T>& gemm() const { return gemm_.at_capacity(); }
  std::size_t slab_bytes() const { return gemm_.slab_bytes(); }
  /// The input channels of one group.
  std::int64_t channels() const { return conv_.geometry.input.channels / groups_; }

  /// `patches(frame, group, pixels, slab)` gives a block of the left-hand side.
  template <class Patches>
  runtime::Step complete(runtime::Step step, const Patches& patches) const {
    const std::size_t pairing = align(step.local_bytes);
    step.local_bytes = pairing + gemm_.pairing_bytes();
    step.run = [patches, pairing, *this](const Frame& frame, std::int64_t index) {
      const Gemm<T> gemm = gemm_.in(frame);
      const Block task = task_of(gemm, index);
      const std::int64_t feature = first_feature(task);
      gemm.run(
          task, [&](Range slab) { return patches(frame, task.item, task.rows, slab); },
          frame.at<const T>(weights_) + task.item * gemm.packed_size(),
          conv_.output.in<T>(frame).from(task.rows.begin, feature),
          conv_.finish.in<T>(frame).from(task.rows.begin, feature), frame.local() + pairing);
    };
    const auto blocks = [*this](const Frame& frame, std::int64_t index, const Activation::Visit& visit) {
      const Block task = task_of(gemm_.in(frame), index);
      visit({0, task.rows, {first_feature(task), first_feature(task) + task.columns.size()}});
    };
    return conv_.activation.after(gemm_.with_tasks(std::move(step)),
                                  std::min(gemm().most_columns(), conv_.features / groups_), blocks);
  }

  /// The patches of a pointwise convolution are the pixels themselves.
  runtime::Step pointwise_step(PlacedRows input, double share = 1) const {
    const auto patches = [input, channels = channels()](const Frame& frame, std::int64_t group, Range pixels,
                                                        Range slab) {
      return input.in<const T>(frame).from(pixels.begin, group * channels + slab.begin);
    };
    return complete({.kernel = "pointwise conv", .share = share}, patches);
  }

 private:
  /// Groups run innermost, so that a thread keeps the same pixels.
  Block task_of(const Gemm<T>& gemm, std::int64_t index) const {
    return gemm.task(index % groups_ * (gemm.tasks() / groups_) + index / groups_);
  }
  std::int64_t first_feature(const Block& task) const {
    return task.item * (conv_.features / groups_) + task.columns.begin;
  }

  Convolution conv_;
  std::int64_t groups_;  // once merged
  OpenGemm<T> gemm_;
  Address weights_;
};

/// A task gathers its own patches (im2col), a slab at a time, into its cache. The copy costs about as much as
/// two more output features. In return, and unlike with a table of pointers, one matrix kernel serves every
/// convolution, plans hold no tables, and a row of a three-channel window is one contiguous run.
template <class T>
runtime::Step direct_step(const Convolution& conv, std::int64_t merged, bool is_pointwise,
                          std::optional<std::int64_t> input_pitch, PlanBuilder& builder) {
  const Direct<T> direct(conv, merged, builder);
  if (is_pointwise && input_pitch && !direct.gemm().should_copy(*input_pitch))
    return direct.pointwise_step({conv.input, *input_pitch});

  const auto patches = [whole = conv.geometry, line = conv.line, channels = direct.channels(),
                        input = conv.input, pitch = direct.gemm().slab_pitch(),
                        gather = pick<T>(window_kernels()).gather_patches](
                           const Frame& frame, std::int64_t group, Range pixels, Range slab) {
    Geometry geometry = whole;
    geometry.input.channels = channels;
    geometry.input.extents[2] = line.in(frame);
    gather(geometry, frame.at<const T>(input) + group * geometry.input.channels, 0, pixels.begin,
           pixels.size(), slab.begin, slab.size(), {frame.local<T>(), pitch});
    return Rows<const T>{frame.local<T>(), pitch};
  };
  return direct.complete(
      {.kernel = is_pointwise ? "pointwise conv" : "direct conv", .local_bytes = direct.slab_bytes()},
      patches);
}

template <class T>
void lower_direct(const Convolution& conv, bool is_pointwise, std::optional<std::int64_t> input_pitch,
                  PlanBuilder& builder) {
  runtime::Step apart = direct_step<T>(conv, 1, is_pointwise, input_pitch, builder);
  const std::int64_t merged = groups_to_merge(conv, pick<T>(gemm_kernels()).lanes);
  if (merged == 1 || conv.is_open()) return add_product_step(builder, std::move(apart));

  // The zeros between merged groups would carry a NaN or an infinity from one to the others.
  const Condition is_finite = check_finite<T>(conv, builder);
  add_product_step(builder, direct_step<T>(conv, merged, is_pointwise, input_pitch, builder), is_finite);
  apart.kernel = "fallback conv";
  apart.share = 0;
  add_product_step(builder, std::move(apart), std::not_fn(is_finite));
}

/// A task computes its own slabs of the depthwise convolution, unless others would need the same.
template <class T>
void lower_pair(const Convolution& first, const Convolution& second, PlanBuilder& builder) {
  const Sweeper<T> depthwise(first, builder);
  const Direct<T> pointwise(second, 1, builder);
  if (pointwise.gemm().shares_rows()) {
    const std::int64_t pitch =
        first.features + (pointwise.gemm().should_copy(first.features) ? kAlignment / sizeof(T) : 0);
    const PlacedRows between{builder.scratch(first.geometry.pixels() * pitch * sizeof(T)), pitch};
    const double share = static_cast<double>(first.geometry.taps()) /
                         static_cast<double>(first.geometry.taps() + second.features);
    add_product_step(builder, depthwise.step("depthwise", between, builder, share));
    return add_product_step(builder, pointwise.pointwise_step(between, 1 - share));
  }
  const auto patches = [depthwise, pitch = pointwise.gemm().slab_pitch()](
                           const Frame& frame, std::int64_t /*group*/, Range pixels, Range slab) {
    const Rows<T> rows{reinterpret_cast<T*>(frame.local() + depthwise.local_bytes()), pitch};
    depthwise.run(frame, pixels, slab, rows);
    return Rows<const T>{rows.data, pitch};
  };
  const std::size_t local_bytes = depthwise.local_bytes() + pointwise.slab_bytes();
  add_product_step(builder,
                   pointwise.complete({.kernel = "separable conv", .local_bytes = local_bytes}, patches));
}

/// `op` is all or a part of `instr`, and `slot_shift` is as in ops::Separable.
Convolution place_convolution(const ir::Instr& instr, const ops::Conv& op, std::size_t slot_shift,
                              const Geometry& geometry, Address input, const Placed& output,
                              PlanBuilder& builder) {
  const ops::Epilogue& epilogue = op.epilogue();
  const auto operand = [&](std::size_t slot) { return &instr.operand(slot_shift + slot); };
  PlacedFinish finish(instr, epilogue, builder, slot_shift);
  if (epilogue.residual) {
    const Placed residual = builder.place(*operand(epilogue.residual_slot()));
    finish.residual =
        rows_of_pixels(stage_operand(builder, residual, pixel_pitch(residual.layout).has_value(),
                                     Layout::channels_last(residual.layout.shape)));
  }
  Activation activation(instr, epilogue, output, builder, slot_shift);
  for (Placed& map : activation.tensors) {
    map = stage_operand(builder, map, as_matrix(map.layout).has_value(),
                        Layout::channels_last(map.layout.shape));
    map.layout = as_matrix(map.layout).value();
  }
  const bool is_line = output.layout.rank() == 3 && output.layout.shape[0] == 1;
  const std::vector<Length> lengths = builder.lengths_of(instr.operand(0));
  return {.geometry = geometry,
          .line = is_line && !lengths.empty() ? lengths[2] : geometry.input.extents[2],
          .pixels = is_line ? output.length(2) : geometry.pixels(),
          .features = operand(1)->shape()[0],
          .groups = op.groups(),
          .input = input,
          .output = rows_of_pixels(output),
          .finish = finish,
          .activation = std::move(activation),
          .weights = operand(1),
          .scale = epilogue.scale ? operand(epilogue.scale_slot) : nullptr};
}

}  // namespace

void lower_conv(const ir::Instr& instr, const ops::Conv& op, PlanBuilder& builder) {
  if (instr.operand(0).lengths.empty() && lower_planar_window(instr, builder)) return;
  const Placed input = place_input(instr, builder);
  with_output(instr, op.window(), input, builder, [&](const Geometry& geometry, const Placed& output) {
    const Convolution conv = place_convolution(instr, op, 0, geometry, input.origin(), output, builder);
    if (builder.math() != Math::strict && input.dtype == DType::float32) {
      if (const std::int64_t tile = winograd_tile(conv)) return lower_winograd(conv, tile, builder);
    }
    ops::visit_wide_float(input.dtype, [&]<class T>() {
      const bool depthwise =
          conv.groups > 1 && conv.groups == geometry.input.channels && conv.groups == conv.features;
      if (depthwise) return lower_depthwise<T>(conv, builder);
      lower_direct<T>(conv, op.is_pointwise(), pixel_pitch(input.layout), builder);
    });
  });
}

void with_pixels_as_rows(const ir::Instr& instr, const ops::Conv& op, PlanBuilder& builder,
                         const std::function<void(const Convolution& conv, const Placed& pixels)>& lower) {
  Placed input = builder.place(instr.operand(0));
  input = stage_operand(builder, input, as_matrix(input.layout).has_value(),
                        Layout::channels_last(input.layout.shape));
  with_output(instr, op.window(), input, builder, [&](const Geometry& geometry, const Placed& output) {
    lower(place_convolution(instr, op, 0, geometry, input.origin(), output, builder),
          input.with(as_matrix(input.layout).value()));
  });
}

void lower_separable(const ir::Instr& instr, const ops::Separable& op, PlanBuilder& builder) {
  const Placed input = place_input(instr, builder);
  with_output(
      instr, op.depthwise().window(), input, builder, [&](const Geometry& geometry, const Placed& output) {
        Geometry between{{}, geometry.input, geometry.output};  // which has no place, and so needs no strides
        between.input.extents = geometry.output;
        const Convolution first =  // whose output goes unused
            place_convolution(instr, op.depthwise(), 0, geometry, input.origin(), output, builder);
        const Convolution second =
            place_convolution(instr, op.pointwise(), op.slot_shift(), between, {}, output, builder);
        ops::visit_wide_float(input.dtype, [&]<class T>() { lower_pair<T>(first, second, builder); });
      });
}

void lower_pool(const ir::Instr& instr, const ops::Pool& op, PlanBuilder& builder) {
  if (is_float(instr.result().dtype()) && lower_planar_window(instr, builder)) return;
  const Placed input = place_input(instr, builder);
  with_output(instr, op.window(), input, builder, [&](const Geometry& geometry, const Placed& output) {
    const auto add_step = [&]<class T>(WindowKernel<T> kernel) {
      builder.add(
          Sweeper<T>(kernel, geometry, input.origin()).step(op.name(), rows_of_pixels(output), builder));
    };
    if (input.dtype == DType::uint8) return add_step(byte_pools().max_of_uint8);
    if (input.dtype == DType::int8) return add_step(byte_pools().max_of_int8);
    ops::visit_wide_float(input.dtype, [&]<class T>() {
      const WindowKernels<T> kernels = pick<T>(window_kernels());
      add_step(op.kind() == ops::Pool::Kind::max ? kernels.max_pool : kernels.average_pool);
    });
  });
}

}  // namespace plait::cpu
