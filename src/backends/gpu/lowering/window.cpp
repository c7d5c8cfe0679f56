// Convolution and pooling.
#include "ops/window.hpp"

#include <numeric>

#include "backends/gpu/codegen/packs.hpp"
#include "backends/gpu/lowering/matrices.hpp"
#include "backends/gpu/lowering/product.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "ops/encoding.hpp"
#include "ops/overlap_add.hpp"

namespace plait::gpu {
namespace {

/// Declares and gives the parameters that describe `window` on `input`, such as `kernel_x`, `in_x`, `out_x`
/// and `in_step_x`. What does not change with the size of a picture is compiled in.
void pass_window(Kernel& kernel, const ops::Window& window, const Layout& input, const Layout& result) {
  const auto give = [&](const std::string& name, std::int64_t value, bool is_fixed) {
    kernel.declare("idx " + name);
    if (is_fixed) {
      kernel.fix(name, value);
    } else {
      kernel.pass(name, value);
    }
  };
  const ops::Map3 in(input);
  const ops::Map3 out(result);
  const ops::Slides3 slides = ops::in_3d(window);
  give("in_step_image", in.batch_stride, false);
  give("in_step_channel", in.channel_stride, in.channel_stride == 1);
  for (std::size_t axis = 0; axis < slides.size(); ++axis) {
    const char letter = "zyx"[axis];
    const bool is_absent = axis + window.size() < slides.size();
    const auto name = [&](std::string_view stem) { return fmt::format("{}_{}", stem, letter); };
    give(name("kernel"), slides[axis].kernel, true);
    give(name("dilation"), slides[axis].dilation, true);
    give(name("stride"), slides[axis].stride, is_absent);
    give(name("pad"), slides[axis].pad_before, is_absent);
    give(name("in"), in.extents[axis], is_absent);
    give(name("out"), out.extents[axis], is_absent);
    give(name("in_step"), in.strides[axis], is_absent);
  }
}

/// Views [images, features, spatial...] as [groups, images, spatial..., features of a group].
Placed by_group(const Placed& map, std::int64_t groups) {
  Placed grouped = with_last(map, 1);
  auto& [shape, strides, offset] = grouped.layout;
  shape.back() /= groups;
  const std::int64_t group_stride = shape.back() * strides.back();
  shape.insert(shape.begin(), groups);
  strides.insert(strides.begin(), group_stride);
  return grouped;
}

/// Returns an order for the weights' axes: `before`, then the axes of the taps, then `after`.
std::vector<int> order_round_taps(int rank, const std::vector<int>& before, const std::vector<int>& after) {
  std::vector<int> order = before;
  for (int axis = 2; axis < rank; ++axis) order.push_back(axis);
  order.insert(order.end(), after.begin(), after.end());
  return order;
}

void lower_narrow_conv(const ir::Instr& instr, const ops::Conv& conv, Lowering& gpu) {
  const Placed input = gpu.place(instr.operand(0));
  const Placed weights = gpu.arrange(instr.operand(1), order_round_taps(input.layout.rank(), {}, {1, 0}));
  const Layout& result = instr.result().layout();
  Kernel kernel("window.cl", "narrow_conv");
  Destination::of(instr, conv, gpu, 0, [](const Placed& map) { return with_last(map, 1); }).pass_to(kernel);
  pass_factors(kernel, instr, 0, gpu);
  pass_window(kernel, conv.window(), input.layout, result);
  kernel.pass("input", input)
      .pass("weights", weights)
      .pass("count", result.size())
      .pass("features", result.shape[1]);
  kernel.fix("group_channels", weights.layout.shape[1])
      .fix("group_features", result.shape[1] / conv.groups());
  gpu.add(weights.layout.shape[1] == 1 ? "depthwise conv" : "narrow conv", kernel.launch_over(result.size()));
}

void lower_conv(const ir::Instr& instr, const ops::Conv& conv, Lowering& gpu) {
  // A group with fewer features would leave most of the narrowest tile empty.
  constexpr std::int64_t kLeastFeatures = 8;
  const Shape& shape = instr.operand(1).shape();
  const std::int64_t features = shape[0] / conv.groups();
  if (shape[1] == 0 || (conv.groups() > 1 && features < kLeastFeatures))
    return lower_narrow_conv(instr, conv, gpu);

  const Placed input = gpu.place(instr.operand(0));
  const Placed weights = gpu.arrange(instr.operand(1), order_round_taps(input.layout.rank(), {0}, {1}));
  const std::int64_t depth = weights.layout.size() / shape[0];
  Kernel kernel("product.cl", "product");
  pass_window(kernel, conv.window(), input.layout, instr.result().layout());
  pass_factors(kernel, instr, features, gpu);
  kernel.define("CONVOLVES", 1);
  // A pack must lie within one group's channels.
  const Factor left{input.layout.strides[1] == 1, widest_pack(input, 1, std::gcd(shape[1], kPackBytes))};
  kernel.pass("a", input).declare("idx channels").pass("channels", shape[1]);
  add_product(
      gpu, "conv", std::move(kernel), left,
      weights.with({{conv.groups(), depth, features}, {features * depth, 1, depth}, weights.layout.offset}),
      depth,
      Destination::of(instr, conv, gpu, 1, [&](const Placed& map) { return by_group(map, conv.groups()); }));
}

/// A kernel that makes each element of the result from its window.
Kernel pooling_kernel(std::string name, const ir::Instr& instr, const ops::Window& window, Lowering& gpu) {
  const Placed input = gpu.place(instr.operand(0));
  const Placed result = gpu.place(instr.result());
  Kernel kernel("window.cl", std::move(name));
  pass_window(kernel, window, input.layout, result.layout);
  kernel.type("T", input.dtype).pass("input", input).pass("result", result);
  kernel.walk({{"result", with_last(result, 1).layout}}, true)
      .pass("count", result.layout.size())
      .pass("features", result.layout.shape[1]);
  return kernel;
}

void lower_overlap_add(const ir::Instr& instr, const ops::OverlapAdd& op, Lowering& gpu) {
  const Placed input = gpu.place(instr.operand(0));
  const Placed result = gpu.place(instr.result());
  const int windows = result.layout.rank();
  const ops::Map3 taps = op.taps_and_windows(input.layout).first;
  Kernel kernel("window.cl", "overlap_add");
  pass_window(kernel, op.window(),
              {splice(input.layout.shape, 2, windows, {}), splice(input.layout.strides, 2, windows, {})},
              result.layout);
  kernel.type("T", input.dtype)
      .pass("input", input)
      .pass("result", result)
      .walk({{"result", result.layout}}, true);
  kernel.pass("tap_step_z", taps.strides[0])
      .pass("tap_step_y", taps.strides[1])
      .pass("tap_step_x", taps.strides[2]);
  kernel.pass("count", result.layout.size()).pass("features", result.layout.shape[1]);
  gpu.add(op.name(), kernel.launch_over(result.layout.size()));
}

}  // namespace

bool lower_windows(const ir::Instr& instr, Lowering& gpu) {
  if (const auto* conv = ops::conv_of(instr)) {
    lower_conv(instr, *conv, gpu);
  } else if (const auto* pool = ops::op_of<ops::Pool>(instr)) {
    Kernel kernel = pooling_kernel("pool", instr, pool->window(), gpu);
    kernel.fix("takes_max", pool->kind() == ops::Pool::Kind::max ? 1 : 0);
    gpu.add(pool->name(), kernel.launch_over(instr.result().layout().size()));
  } else if (const auto* peaks = ops::op_of<ops::PeakPositions>(instr)) {
    gpu.add(peaks->name(), pooling_kernel("peak_positions", instr, peaks->window(), gpu)
                               .launch_over(instr.result().layout().size()));
  } else if (const auto* overlap = ops::op_of<ops::OverlapAdd>(instr)) {
    lower_overlap_add(instr, *overlap, gpu);
  } else {
    return false;
  }
  return true;
}

}  // namespace plait::gpu
