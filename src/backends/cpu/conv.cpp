// Convolution and pooling, on channels-last maps.
#include "backends/cpu/conv.hpp"

#include <numeric>

#include "base/fail.hpp"

namespace plait::cpu {
namespace {

/// The distance between pixels, if they are evenly spaced and their channels contiguous.
std::optional<std::int64_t> pixel_pitch(const Layout& map) {
  std::vector<int> order(map.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  const std::optional<Layout> rows = map.permute(order).reshape({map.size() / map.shape[1], map.shape[1]});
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

/// Calls `lower(geometry, output)` with the rows into which to write the result.
template <class Lower>
void with_output(const ir::Instr& instr, const ops::Window& window, const Placed& input, PlanBuilder& builder,
                 const Lower& lower) {
  const Placed result = builder.place(instr.result());
  const Geometry geometry{ops::in_3d(window), ops::Map3(input.layout), ops::Map3(result.layout).extents};
  stage_result(builder, result, pixel_pitch(result.layout).has_value(),
               Layout::channels_last(result.layout.shape),
               [&](const Placed& output) { lower(geometry, rows_of_pixels(output)); });
}

/// Adds a step that sweeps a window over each channel apart. `complete` adds to a Sweep what its kernel
/// needs.
template <class T, class Complete>
void add_sweep(std::string name, void (*kernel)(const Sweep<T>&), const Geometry& geometry, Address input,
               PlacedRows output, PlanBuilder& builder, Complete complete) {
  const double taps = static_cast<double>(geometry.slides[0].kernel * geometry.slides[1].kernel) *
                      static_cast<double>(geometry.slides[2].kernel);
  if (taps > limits::kWindow)
    fail("a window of {:.0f} elements is past the limit of {}", taps, limits::kWindow);
  const std::int64_t tasks = task_count(
      builder, static_cast<double>(geometry.pixels() * geometry.input.channels) * taps / 8, geometry.lines());
  const auto run = [=](const Frame& frame, std::int64_t task) {
    const Range lines = part_of(geometry.lines(), tasks, task);
    Sweep<T> sweep{&geometry,    frame.at<const T>(input), output.in<T>(frame), lines.begin, lines.end,
                   frame.local()};
    complete(frame, sweep);
    kernel(sweep);
  };
  builder.add({std::move(name), tasks, run, Sweep<T>::scratch_bytes(geometry)});
}

template <class T>
void lower_depthwise(const Convolution& conv, PlanBuilder& builder) {
  const std::int64_t count = conv.features;
  const WeightReader<T> reader(conv);
  runtime::Derivation packing = reader.derivation("a row for each tap");
  packing.bytes = conv.geometry.taps() * count * sizeof(T);
  packing.tasks = 1;
  packing.run = [=](std::byte* result, auto bags, std::int64_t /*task*/) {
    reader.read(bags, {0, 1}, {0, count}, {reinterpret_cast<T*>(result), count}, count);
  };
  const PlacedRows weights{builder.derive(packing), count};
  add_sweep<T>("depthwise", pick<T>(window_kernels()).depthwise, conv.geometry, conv.input, conv.output,
               builder, [weights, finish = conv.finish](const Frame& frame, Sweep<T>& sweep) {
                 sweep.weights = weights.in<const T>(frame);
                 sweep.finish = finish.in<T>(frame);
               });
}

/// How many neighbouring groups to compute as one, with zeros between them. Groups narrower than a vector
/// would waste more in empty lanes and short copies. The zeros spread NaN, so strict math does not allow it.
std::int64_t groups_to_merge(const Convolution& conv, std::int64_t lanes, Math math) {
  if (math == Math::strict) return 1;
  for (std::int64_t count = 1; count <= 2 * lanes; ++count) {
    if (conv.groups % count == 0 && (count == conv.groups || count * (conv.features / conv.groups) >= lanes))
      return count;
  }
  return 1;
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
  runtime::Derivation packing =
      reader.derivation(fmt::format("{} groups by {} in panels of {}", conv.groups, merged, width));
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
  };
  return builder.derive(packing);
}

/// As a product of patches and weights. A task gathers its own patches, a slab at a time, into its cache;
/// those of a 1x1 convolution are the input itself.
template <class T>
void lower_direct(const Convolution& conv, std::optional<std::int64_t> input_pitch, PlanBuilder& builder) {
  const std::int64_t merged = groups_to_merge(conv, pick<T>(gemm_kernels()).lanes, builder.math());
  const std::int64_t groups = conv.groups / merged;
  Geometry group = conv.geometry;
  group.input.channels /= groups;
  const std::int64_t features = conv.features / groups;
  const Gemm<T> gemm(builder, groups, group.pixels(), features, group.taps() * group.input.channels);
  const Address weights = pack_weights(conv, merged, gemm, builder);

  const bool pointwise = group.taps() == 1 && std::ranges::all_of(group.slides, [](const ops::Slide& slide) {
                           return slide.stride == 1 && slide.pad_before == 0 && slide.pad_after == 0;
                         });
  const bool gathers = !pointwise || !input_pitch || gemm.should_copy(*input_pitch);
  const auto run = [=, gather = pick<T>(window_kernels()).gather_patches](const Frame& frame,
                                                                          std::int64_t index) {
    // Groups run innermost, so that a thread keeps the same pixels.
    const auto task = gemm.task(index % groups * (gemm.tasks() / groups) + index / groups);
    const T* input = frame.at<const T>(conv.input) + task.item * group.input.channels;
    const auto rows_of = [&](Range slab) {
      if (!gathers) return Rows<const T>{input, *input_pitch}.from(task.rows.begin, slab.begin);
      gather(group, input, task.rows.begin, task.rows.size(), slab.begin, slab.size(),
             {frame.local<T>(), gemm.slab_pitch()});
      return Rows<const T>{frame.local<T>(), gemm.slab_pitch()};
    };
    const std::int64_t feature = task.item * features + task.columns.begin;
    gemm.run(task, rows_of, frame.at<const T>(weights) + task.item * gemm.packed_size(),
             conv.output.in<T>(frame).from(task.rows.begin, feature),
             conv.finish.in<T>(frame).from(task.rows.begin, feature));
  };
  builder.add(
      {pointwise ? "pointwise conv" : "direct conv", gemm.tasks(), run, gathers ? gemm.slab_bytes() : 0});
}

}  // namespace

void lower_conv(const ir::Instr& instr, const ops::Conv& op, PlanBuilder& builder) {
  const ops::Epilogue& epilogue = op.epilogue();
  const Placed input = place_input(instr, builder);
  PlacedFinish finish(instr, epilogue, builder);
  if (epilogue.residual) {
    const Placed residual = builder.place(instr.operand(epilogue.residual_slot()));
    finish.residual =
        rows_of_pixels(stage_operand(builder, residual, pixel_pitch(residual.layout).has_value(),
                                     Layout::channels_last(residual.layout.shape)));
  }
  with_output(instr, op.window(), input, builder, [&](const Geometry& geometry, PlacedRows output) {
    const Convolution conv{geometry,
                           instr.result().shape()[1],
                           op.groups(),
                           input.origin(),
                           output,
                           finish,
                           &instr.operand(1),
                           epilogue.scale ? &instr.operand(ops::Epilogue::kScaleSlot) : nullptr};
    if (builder.math() == Math::fast && input.dtype == DType::float32) {
      if (const std::int64_t tile = winograd_tile(conv)) return lower_winograd(conv, tile, builder);
    }
    ops::visit_wide_float(input.dtype, [&]<class T>() {
      const bool depthwise =
          conv.groups > 1 && conv.groups == geometry.input.channels && conv.groups == conv.features;
      depthwise ? lower_depthwise<T>(conv, builder)
                : lower_direct<T>(conv, pixel_pitch(input.layout), builder);
    });
  });
}

void lower_pool(const ir::Instr& instr, const ops::Pool& op, PlanBuilder& builder) {
  const Placed input = place_input(instr, builder);
  with_output(instr, op.window(), input, builder, [&](const Geometry& geometry, PlacedRows output) {
    ops::visit_wide_float(input.dtype, [&]<class T>() {
      const WindowKernels<T> kernels = pick<T>(window_kernels());
      add_sweep<T>(op.name(), op.kind() == ops::Pool::Kind::max ? kernels.max_pool : kernels.average_pool,
                   geometry, input.origin(), output, builder,
                   [](const Frame& /*frame*/, Sweep<T>& /*sweep*/) {});
    });
  });
}

}  // namespace plait::cpu
