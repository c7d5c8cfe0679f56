// Quantised operators, computed in floating point. Sums of integer products are taken in float64, which holds
// them exactly.
#include "base/element.hpp"
#include "base/fail.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {
namespace {

/// Views a scale or zero point so that it broadcasts over `x`: one number, or one for each position of
/// `axis`, or for each block of them.
Tensor spread_parameter(const Tensor& x, const Tensor& parameter, std::int64_t axis, std::int64_t block = 0) {
  if (parameter.size() == 1 && block == 0) return parameter.reshape({});
  if (block == 0 && parameter.rank() > 1) return parameter;
  const int index = normalize_axis(axis, x.rank());
  if (block == 0) return along(x, index, parameter);
  block = std::min(block, std::max<std::int64_t>(x.dim(index), 1));
  const std::int64_t blocks = block > 0 ? ceil_div(x.dim(index), block) : -1;
  const auto with = [&](const Shape& extents) { return splice(x.shape(), index, index + 1, extents); };
  if (parameter.shape() != with({blocks}))
    fail("{} does not suit blocks of {} along axis {} of {}", parameter.shape(), block, index, x.shape());
  return parameter.reshape(with({blocks, 1}))
      .broadcast_to(with({blocks, block}))
      .reshape(with({blocks * block}))
      .slice(index, 0, x.dim(index));
}

/// Input `index` less its zero point, which is input `zero`, as `dtype`.
Tensor centred(Node& node, Program& program, std::size_t index, std::size_t zero, DType dtype,
               std::int64_t axis = 0, std::int64_t block = 0) {
  const Tensor x = node.input(index);
  if (!is_integer(x.dtype())) fail("its input {} must hold integers, not {}", index, x.dtype());
  Tensor wide = cast(program, x, dtype);
  if (!node.has_input(zero)) return wide;
  return sub(
      program, wide,
      spread_parameter(x, cast(program, node.input(zero), dtype), axis, block).broadcast_to(x.shape()));
}

Tensor scale_of(Node& node, Program& program, std::size_t index) {
  return as_type(program, node.input(index), DType::float32);
}

/// Where a quantised tensor is among a node's inputs.
struct Quantized {
  std::size_t values;
  std::size_t scale = values + 1;
  std::size_t zero_point = values + 2;
};

Tensor dequantized(Node& node, Program& program, Quantized at, std::int64_t axis = 0,
                   std::int64_t block = 0) {
  const Tensor x = centred(node, program, at.values, at.zero_point, DType::float32, axis, block);
  return mul(program, x,
             spread_parameter(x, scale_of(node, program, at.scale), axis, block).broadcast_to(x.shape()));
}

/// Rounds a number of steps, counted from `zero_point`, to that one's type. The cast saturates.
Tensor from_steps(Program& program, const Tensor& steps, const Tensor& zero_point) {
  if (!is_integer(zero_point.dtype())) fail("cannot quantise to {}", zero_point.dtype());
  const Tensor whole = round(program, widen(program, steps));
  return cast(program, add(program, whole, cast(program, zero_point, whole.dtype())), zero_point.dtype());
}

/// One number: input `index`, or else zero of the type `fallback`.
Tensor zero_point_of(Node& node, std::size_t index, DType fallback) {
  return node.has_input(index) ? node.input(index).reshape({}) : filled(node.graph(), fallback, {}, 0);
}

Tensor quantize(Node& node, Program& program) {
  node.ignore("saturate");  // it concerns only 8-bit floats
  // Only from opset 23 does the standard say that the scale's type is that of the division.
  const DType precision =
      node.element_type("precision", node.opset() < 23 ? DType::float32 : node.input(1).dtype());
  // Arithmetic on float16 is rounded only by a cast.
  const auto rounded = [&](const Tensor& value) {
    return precision == DType::float16 ? cast(program, value, precision) : as_type(program, value, precision);
  };
  const Tensor x = rounded(node.input(0));
  const std::int64_t axis = node.integer("axis", 1);
  const std::int64_t block = node.integer("block_size", 0);
  const auto over_x = [&](const Tensor& parameter) {
    return spread_parameter(x, parameter, axis, block).broadcast_to(x.shape());
  };
  const DType dtype = node.element_type("output_dtype", DType::uint8);
  return from_steps(program, rounded(div(program, x, over_x(rounded(node.input(1))))),
                    node.has_input(2) ? over_x(node.input(2)) : filled(node.graph(), dtype, {}, 0));
}

Tensor dequantize(Node& node, Program& program) {
  const Tensor y = dequantized(node, program, {0}, node.integer("axis", 1), node.integer("block_size", 0));
  return as_type(program, y, node.element_type("output_dtype", node.input(1).dtype()));
}

/// Returns the bytes, their scale and their zero point.
std::vector<Tensor> quantize_dynamically(Node& node, Program& program) {
  const Tensor x = node.input(0);
  const Tensor low = minimum(program, reduce(program, Reduction::min, x.flatten(), {0}), 0);
  const Tensor range =
      sub(program, maximum(program, reduce(program, Reduction::max, x.flatten(), {0}), 0), low);
  const Tensor scale = where(program, equal(program, range, 0), 1, div(program, range, 255));
  const Tensor zero_point =
      cast(program, round(program, div(program, neg(program, low), scale)), DType::uint8);
  return {from_steps(program, div(program, x, scale), zero_point), scale, zero_point};
}

/// Applies a product to two inputs less their zero points. Each is given by its index, and that of its zero
/// point.
Tensor exact_product(Node& node, Program& program, std::string_view op, std::array<std::size_t, 4> inputs,
                     std::int64_t feature_axis) {
  const Tensor a = centred(node, program, inputs[0], inputs[1], DType::float64, op == "Conv" ? 1 : -2);
  const Tensor b = centred(node, program, inputs[2], inputs[3], DType::float64, feature_axis);
  return round(program,
               node.lower_as(op, program, {a, b}).front());  // fast algorithms leave a trace of error
}

Lowering integer_product(std::string_view op, std::int64_t feature_axis) {
  return [=](Node& node, Program& program) {
    return cast(program, exact_product(node, program, op, {0, 2, 1, 3}, feature_axis), DType::int32);
  };
}

/// Sums of products of inputs 0 and 3, in the steps of the output, whose scale and zero point are from
/// `index`.
Tensor requantize(Node& node, Program& program, const Tensor& sums, int feature_axis, std::size_t index) {
  const auto over_sums = [&](std::size_t scale, int axis) {
    return spread_parameter(sums, node.input(scale), axis);
  };
  const Tensor factor =
      div(program, mul(program, over_sums(1, -2), over_sums(4, feature_axis)), over_sums(index, -2));
  const Tensor steps =
      mul(program, cast(program, sums, DType::float32), as_type(program, factor, DType::float32));
  return from_steps(program, steps, spread_parameter(sums, node.input(index + 1), -2));
}

Tensor quantized_matmul(Node& node, Program& program) {
  // The standard has the result saturate, but the first tests that it published for opset 21 wrap round.
  if (node.opset() == 21 && node.input(7).dtype() == DType::int8)
    fail("an int8 result is ambiguous at opset 21; use another opset, uint8, or the QDQ format");
  return requantize(node, program, exact_product(node, program, "MatMul", {0, 2, 3, 5}, -1), -1, 6);
}

Tensor quantized_convolution(Node& node, Program& program) {
  Tensor sums = exact_product(node, program, "Conv", {0, 2, 3, 5}, 0);
  if (node.has_input(8))
    sums = add(program, sums, along(sums, 1, cast(program, node.input(8), sums.dtype())));
  return requantize(node, program, sums, 1, 6);
}

// ---- ONNX Runtime's own operators, which its quantiser writes.

Tensor quantized_gemm(Node& node, Program& program) {
  const auto matrix = [&](std::size_t index, std::string_view transposed) {
    expect_rank("each matrix", node.input(index), 2);
    const Tensor x = centred(node, program, index, index + 2, DType::float64, node.flag(transposed) ? 0 : 1);
    return node.flag(transposed) ? x.transpose() : x;
  };
  Tensor sums = round(program, matmul(program, matrix(0, "transA"), matrix(3, "transB")));
  if (node.has_input(6)) sums = add(program, sums, cast(program, node.input(6), sums.dtype()));
  sums = mul(program, sums, node.real("alpha", 1));  // unlike Gemm's, it scales the bias too
  if (node.has_input(7)) return requantize(node, program, sums, 1, 7);
  return mul(program, cast(program, sums, DType::float32), mul(program, node.input(1), node.input(4)));
}

/// The first result of `op`. With `channels_last`, it and the first input are [batch, spatial..., channels].
Tensor lower_in_layout(Node& node, Program& program, std::string_view op, std::vector<Tensor> inputs,
                       bool channels_last) {
  if (channels_last) inputs[0] = move_axis(inputs[0], inputs[0].rank() - 1, 1);
  const Tensor y = node.lower_as(op, program, {inputs.begin(), inputs.end()}).front();
  return channels_last ? move_axis(y, 1, y.rank() - 1) : y;
}

Tensor convolution_in_layout(Node& node, Program& program) {
  return lower_in_layout(node, program, "QLinearConv", node.all_inputs(), node.flag("channels_last"));
}

Tensor max_pool_channels_last(Node& node, Program& program) {
  return lower_in_layout(node, program, "MaxPool", {node.input(0)}, true);
}

/// `y` in the type of input `like`, by the scale in input `scale` and the zero point after it.
Tensor quantized_like(Node& node, Program& program, const Tensor& y, std::size_t like, std::size_t scale) {
  const Tensor steps = div(program, y, node.input(scale).reshape({}));
  return from_steps(program, steps, zero_point_of(node, scale + 1, node.input(like).dtype()));
}

/// `op` on `count` quantised inputs, which come in threes from `first`. The result's scale is input `scale`.
Tensor through_floats(Node& node, Program& program, std::string_view op, std::size_t first, std::size_t count,
                      std::size_t scale) {
  std::vector<Tensor> operands = {dequantized(node, program, {first})};
  for (std::size_t i = 1; i < count; ++i) operands.push_back(dequantized(node, program, {first + 3 * i}));
  const Tensor y = lower_in_layout(node, program, op, operands, node.flag("channels_last"));
  return quantized_like(node, program, y, first, scale);
}

Lowering quantized(std::string_view op, std::size_t count = 1) {
  return [=](Node& node, Program& program) { return through_floats(node, program, op, 0, count, 3 * count); };
}

/// Its own attribute says which opset's Softmax it is, but the axis is by default the last in either.
Tensor quantized_softmax(Node& node, Program& program) {
  const Tensor x = dequantized(node, program, {0});
  const int axis = normalize_axis(node.integer("axis", -1), x.rank());
  const Tensor y =
      node.get<std::int64_t>("opset") < 13 ? softmax(program, as_rows(x, axis)) : softmax(program, x, axis);
  return quantized_like(node, program, y.reshape(x.shape()), 0, 3);
}

Tensor quantized_concat(Node& node, Program& program) {
  return through_floats(node, program, "Concat", 2, node.input_count() / 3, 0);
}

Tensor quantized_where(Node& node, Program& program) {
  const Tensor y =
      where(program, node.input(0), dequantized(node, program, {1}), dequantized(node, program, {4}));
  return quantized_like(node, program, y, 1, 7);
}

std::vector<Tensor> quantized_attention(Node& node, Program& program) {
  return node.lower_as("com.microsoft.Attention", program,
                       {dequantized(node, program, {0, 3, 6}), dequantized(node, program, {1, 4, 7}, -1),
                        node.input(2), node.optional_input(5), node.optional_input(8)});
}

std::vector<Tensor> quantized_embedding(Node& node, Program& program) {
  Node::Inputs inputs = {node.input(0), node.optional_input(1)};
  for (std::size_t i = 2; i < 7; ++i) {
    inputs.push_back(node.has_input(i) ? std::optional(dequantized(node, program, {i, i + 6, i + 11}))
                                       : std::nullopt);
  }
  inputs.push_back(node.optional_input(7));
  return node.lower_as("com.microsoft.EmbedLayerNormalization", program, inputs);
}

/// ONNX Runtime also rounds the input and the state to bytes before each product, which only adds noise.
std::vector<Tensor> dynamic_quantize_lstm(Node& node, Program& program) {
  // Weights are [directions, depth, gates], with a scale and zero point for each direction or each gate of
  // it.
  const auto weights = [&](Quantized at) {
    expect_rank("the weights", node.input(at.values), 3);
    const auto as_floats = [&](std::size_t index) {
      return as_type(program, node.input(index), DType::float32);
    };
    const Shape by_gate = {node.input(at.values).dim(0), 1, -1};
    const Tensor steps = sub(program, as_floats(at.values), as_floats(at.zero_point).reshape(by_gate));
    return mul(program, steps, as_floats(at.scale).reshape(by_gate)).transpose();
  };
  Node::Inputs inputs = {node.input(0), weights({1, 8, 9}), weights({2, 10, 11})};
  for (std::size_t i = 3; i < 8; ++i) inputs.push_back(node.optional_input(i));
  return node.lower_as("LSTM", program, inputs);
}

Tensor scaled_sums(Node& node, Program& program, const Tensor& sums, const Tensor& scale, std::size_t bias) {
  const Tensor y = mul(program, as_type(program, cast(program, sums, DType::float32), scale.dtype()), scale);
  return node.has_input(bias) ? add(program, y, node.input(bias)) : y;
}

Tensor matmul_integer_to_float(Node& node, Program& program) {
  const Tensor sums = exact_product(node, program, "MatMul", {0, 4, 1, 5}, -1);
  return scaled_sums(node, program, sums, mul(program, node.input(2), node.input(3)), 6);
}

Tensor dynamic_quantize_matmul(Node& node, Program& program) {
  const std::vector<Tensor> a = quantize_dynamically(node, program);
  const Tensor steps = sub(program, cast(program, a[0], DType::float64), cast(program, a[2], DType::float64));
  const Tensor sums = matmul(program, steps, centred(node, program, 1, 3, DType::float64, -1));
  return scaled_sums(node, program, sums, mul(program, a[1], node.input(2)), 4);
}

/// The fields of `bits` in each row of a matrix of bytes, from the lowest.
Tensor unpack(Node& node, Program& program, const Tensor& bytes, std::int64_t bits) {
  const Tensor column = bytes.reshape({bytes.dim(0), bytes.dim(1), 1});
  std::vector<Tensor> fields;
  for (std::int64_t shift = 0; shift < 8; shift += bits) {
    const Tensor shifted = graph::map(program, ops::Function::shift_right, column, shift);
    fields.push_back(graph::map(program, ops::Function::bit_and, shifted, (1 << bits) - 1));
  }
  return as_type(program, concat(fields, 2), node.input(2).dtype()).reshape({bytes.dim(0), -1});
}

Tensor matmul_n_bits(Node& node, Program& program) {
  node.ignore("accuracy_level");  // it only allows less accuracy
  const auto depth = node.get<std::int64_t>("K");
  const auto features = node.get<std::int64_t>("N");
  const auto block = node.get<std::int64_t>("block_size");
  const std::int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("bits must be 2, 4 or 8, not {}", bits);
  if (std::min({depth, features, block}) < 1) fail("K, N and block_size must be at least 1");
  const Tensor steps =
      unpack(node, program, node.input(1).reshape({features, -1}), bits).reshape({features, -1, block});
  const std::int64_t blocks = steps.dim(1);
  Tensor zeros = filled(node.graph(), steps.dtype(), {}, 1 << (bits - 1));
  if (node.has_input(3)) {
    zeros = node.input(3).reshape({features, -1});
    if (zeros.dtype() == DType::uint8) zeros = unpack(node, program, zeros, bits).slice(1, 0, blocks);
    zeros = zeros.reshape({features, blocks, 1});
  }
  const Tensor weights =
      mul(program, sub(program, steps, zeros), node.input(2).reshape({features, blocks, 1}));
  const Tensor y =
      matmul(program, node.input(0), weights.reshape({features, -1}).slice(1, 0, depth).transpose());
  return node.has_input(5) ? add(program, y, node.input(5)) : y;
}

}  // namespace

Operators quantization_operators() {
  return {
      {"ConvInteger", integer_product("Conv", 0)},
      {"DequantizeLinear", dequantize},
      {"DynamicQuantizeLinear", quantize_dynamically},
      {"MatMulInteger", integer_product("MatMul", -1)},
      {"QLinearConv", quantized_convolution},
      {"QLinearMatMul", quantized_matmul},
      {"QuantizeLinear", quantize},
      {"com.microsoft.DequantizeLinear", dequantize},
      {"com.microsoft.DynamicQuantizeLSTM", dynamic_quantize_lstm},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul},
      {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float},
      {"com.microsoft.MatMulNBits", matmul_n_bits},
      {"com.microsoft.NhwcMaxPool", max_pool_channels_last},
      {"com.microsoft.QAttention", quantized_attention},
      {"com.microsoft.QEmbedLayerNormalization", quantized_embedding},
      {"com.microsoft.QGemm", quantized_gemm},
      {"com.microsoft.QLinearAdd", quantized("Add", 2)},
      {"com.microsoft.QLinearAveragePool", quantized("AveragePool")},
      {"com.microsoft.QLinearConcat", quantized_concat},
      {"com.microsoft.QLinearConv", convolution_in_layout},
      {"com.microsoft.QLinearGlobalAveragePool", quantized("GlobalAveragePool")},
      {"com.microsoft.QLinearLeakyRelu", quantized("LeakyRelu")},
      {"com.microsoft.QLinearMul", quantized("Mul", 2)},
      {"com.microsoft.QLinearSigmoid", quantized("Sigmoid")},
      {"com.microsoft.QLinearSoftmax", quantized_softmax},
      {"com.microsoft.QLinearWhere", quantized_where},
      {"com.microsoft.QuantizeLinear", quantize},
  };
}

}  // namespace plait::nn::onnx
