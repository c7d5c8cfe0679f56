// Convolutions and matrix products. A bias is a plain add, which the passes fuse.
#include <algorithm>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "nn/indexing.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/activations.hpp"
#include "nn/onnx/operators/einsum.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "nn/onnx/operators/window.hpp"

namespace plait::nn::onnx {
namespace {

Tensor add_bias(Node& node, Program& program, const Tensor& y) {
  return node.has_input(2) ? add(program, y, along(y, 1, node.input(2))) : y;
}

/// The kernels follow the length of one sequence at a time. With more, exact shapes are quicker.
Tensor read_map(Node& node) {
  const Tensor& x = node.input(0);
  if (x.rank() != 3 || x.dim(0) != 1 || read_auto_pad(node) > AutoPad::valid)
    expect_fixed(x, "only one sequence can be convolved at any length");
  if (x.rank() > 1) expect_fixed(extent_of(x, 1), "the channels of a convolution must be fixed");
  return x;
}

Tensor product_of(Program& program, const Tensor& a, const Tensor& b) {
  expect_whole_batch(a, b.rank() <= 2);
  return matmul(program, a, b);
}

Tensor convolution(Node& node, Program& program) {
  const Tensor x = read_map(node);
  const std::optional<GraphValue::Padding>& padding = node.value(0).zero_padding;
  const Tensor weights = node.input(1);
  ops::Window slides = read_window(node, x, read_kernel(node, weights));
  for (std::size_t i = 0; padding && i < slides.size(); ++i) {
    slides[i].pad_before += padding->before[2 + i];
    slides[i].pad_after += padding->after[2 + i];
  }
  const Tensor y =
      conv(program, padding ? padding->inner : x, weights, to_window(slides), node.integer("group", 1));
  return add_bias(node, program, y);
}

/// Adds a residual, and then applies an activation whose parameters are listed by position.
Tensor fused_convolution(Node& node, Program& program) {
  Tensor y = convolution(node, program);
  if (node.has_input(3)) y = add(program, y, node.input(3).broadcast_to(y.shape()));
  const auto name = node.find<std::string>("activation");
  const auto listed = node.find<std::vector<float>>("activation_params").value_or(std::vector<float>());
  if (!name) return y;
  const auto at = [&](std::size_t index) {
    if (index >= listed.size()) fail("activation_params has too few numbers for {}", *name);
    return listed[index];
  };
  if (*name == "Clip") return clamp(program, y, at(0), at(1));
  const auto read = [&](std::string_view parameter, float /*fallback*/) {
    return at(parameter == "alpha" ? 0 : 1);
  };
  return find_activation(*name, read)(program, y);
}

/// The extents that the node asks for, whether by number or as the input's times the stride.
std::optional<Shape> requested_extents(Node& node, const Tensor& x, const ops::Window& slides, AutoPad mode) {
  if (std::optional<Shape> extents = node.find<Shape>("output_shape")) {
    expect_fixed(x, "output_shape needs the input's");
    if (std::ssize(*extents) == x.rank()) extents = splice(*extents, 0, 2, {});
    if (extents->size() != slides.size())
      fail("output_shape {} does not suit the input {}", *extents, x.shape());
    element_count(*extents);
    return extents;
  }
  if (mode != AutoPad::same_upper && mode != AutoPad::same_lower) return std::nullopt;
  Shape extents;
  for (int i = 0; i < std::ssize(slides); ++i)
    extents.push_back(element_count({x.dim(2 + i), slides[i].stride}));
  return extents;
}

Tensor transposed_convolution(Node& node, Program& program) {
  const Tensor x = read_map(node);
  const Tensor weights = node.input(1);
  ops::Window slides = read_explicit_window(node, x, read_kernel(node, weights));
  Shape extra = read_window_list(node, "output_padding", slides.size(), 0);
  const AutoPad mode = read_auto_pad(node);
  const std::optional<Shape> requested = requested_extents(node, x, slides, mode);

  for (int i = 0; i < std::ssize(slides); ++i) {
    ops::Slide& slide = slides[i];
    if (mode != AutoPad::not_set && slide.pad_before + slide.pad_after > 0)
      fail("pads and auto_pad contradict each other");
    if (!requested) continue;
    const std::int64_t excess = element_count({x.dim(2 + i), slide.stride}) - slide.stride + span_of(slide) +
                                extra[i] - (*requested)[i];
    share_padding(slide, excess, mode);
    if (excess < 0) extra[i] -= excess;
  }
  const Tensor y = conv_transpose(program, x, weights, to_window(slides), node.integer("group", 1), extra);
  return add_bias(node, program, y);
}

Tensor general_matmul(Node& node, Program& program) {
  const auto matrix = [&](std::size_t index, std::string_view name, std::string_view transposed) {
    const Tensor stored = node.input(index);
    if (index > 0 || node.opset() < 29) expect_rank(name, stored, 2);
    return node.flag(transposed) && stored.rank() > 1 ? stored.transpose() : stored;
  };
  const auto scaled = [&](const Tensor& x, float factor) {
    return factor == 1 ? x : mul(program, x, factor);
  };
  if (node.opset() < 7) node.ignore("broadcast");

  const Tensor a = matrix(0, "A", "transA");
  const Tensor y = scaled(matmul(program, a, matrix(1, "B", "transB")), node.real("alpha", 1));
  const std::optional<Tensor> c = node.optional_input(2);
  const float beta = node.real("beta", 1);
  return c && beta != 0 ? add(program, y, scaled(*c, beta).broadcast_to(y.shape())) : y;
}

Tensor fused_general_matmul(Node& node, Program& program) {
  const Tensor y = general_matmul(node, program);
  const auto name = node.find<std::string>("activation");
  const auto read = [&](std::string_view parameter, float fallback) {
    return node.real(fmt::format("activation_{}", parameter), fallback);
  };
  return name ? find_activation(*name, read)(program, y) : y;
}

/// Multiplies every row by every group's weights, and keeps the products that are selected.
Tensor grouped_matmul(Node& node, Program& program) {
  const Tensor weights = node.input(1);
  const Tensor groups = node.input(2);
  expect_rank("the input", node.input(0), 2);
  expect_rank("the weights", weights, 3);
  if (groups.rank() != 2 || groups.dim(0) != node.input(0).dim(0))
    fail("the group indices {} do not suit the input {}", groups.shape(), node.input(0).shape());
  Tensor all = matmul(program, node.input(0), node.integer("transB", 0) != 0 ? weights.transpose() : weights)
                   .transpose(0, 1);
  if (node.has_input(3)) all = add(program, all, node.input(3).broadcast_to(all.shape()));
  return gather_parts(node.graph(), program, all, groups.reshape(splice(groups.shape(), 2, 2, {1})), 1);
}

Tensor plain_matmul(Node& node, Program& program) {
  return product_of(program, node.input(0), node.input(1));
}

Tensor fused_matmul(Node& node, Program& program) {
  const auto read = [&](std::size_t index, std::string_view batch_moved, std::string_view transposed) {
    Tensor x = node.input(index);
    if (node.flag(batch_moved)) x = move_axis(x, 0, x.rank() - 2);
    return node.flag(transposed) && x.rank() > 1 ? x.transpose() : x;
  };
  const Tensor y = product_of(program, read(0, "transBatchA", "transA"), read(1, "transBatchB", "transB"));
  return mul(program, y, node.real("alpha", 1));
}

Tensor summation(Node& node, Program& program) {
  return einsum(program, node.get<std::string>("equation"), node.all_inputs());
}

}  // namespace

Operators product_operators() {
  return {
      {"Conv", convolution, kOpen},
      {"ConvTranspose", transposed_convolution, kOpen},
      {"Einsum", summation},
      {"Gemm", general_matmul, kOpen},
      {"GroupedMatMul", grouped_matmul},
      {"MatMul", plain_matmul, kOpen},
      {"com.microsoft.FusedConv", fused_convolution},
      {"com.microsoft.FusedGemm", fused_general_matmul, kOpen},
      {"com.microsoft.FusedMatMul", fused_matmul, kOpen},
  };
}

}  // namespace plait::nn::onnx
