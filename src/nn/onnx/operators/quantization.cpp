// Quantised operators. Products are of integers, and the rest dequantise their inputs and quantise their
// results.
#include "base/element.hpp"
#include "base/fail.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "nn/onnx/operators/window.hpp"
#include "ops/encoding.hpp"

namespace plait::nn::onnx {
namespace {

using ops::Encoding;

/// Views a scale or zero point so that it broadcasts over `x`: one number, or one for each position of
/// `axis`.
Tensor spread_parameter(const Tensor& x, const Tensor& parameter, std::int64_t axis) {
  if (parameter.size() == 1) return parameter.reshape({});
  return parameter.rank() > 1 ? parameter : along(x, normalize_axis(axis, x.rank()), parameter);
}

/// Where a quantised tensor is among a node's inputs.
struct Quantized {
  std::size_t values;
  std::size_t scale = values + 1;
  std::size_t zero_point = values + 2;
};

/// Input `index`, or else zero of the type `fallback`.
Tensor zero_point_of(Node& node, std::size_t index, DType fallback) {
  return node.has_input(index) ? node.input(index) : filled(node.graph(), fallback, {}, 0);
}

const Tensor& integer_input(Node& node, std::size_t index) {
  const Tensor& x = node.input(index);
  if (!is_integer(x.dtype())) fail("its input {} must hold integers, not {}", index, x.dtype());
  return x;
}

/// A `block` of 0 means one scale, or one for each position of `axis`.
Tensor decoded(Program& program, const Tensor& codes, const Tensor& scale, const Tensor& zero,
               std::int64_t axis, std::int64_t block, int bits = 8) {
  if (block < 0) fail("block_size must not be negative");
  Shape shape = codes.shape();
  if (block > 0) {
    axis = normalize_axis(axis, codes.rank());
    block = std::min(block, std::max<std::int64_t>(shape[axis], 1));
    shape[axis] = ceil_div(shape[axis], block);
    if (scale.shape() != shape)
      fail("{} does not suit blocks of {} along axis {} of {}", scale.shape(), block, axis, codes.shape());
  }
  const auto parameter = [&](const Tensor& x, DType dtype) {
    const Tensor typed = as_type(program, x, dtype);
    return (block > 0 ? typed : spread_parameter(codes, typed, axis)).broadcast_to(shape);
  };
  const auto op = std::make_shared<ops::Dequantize>(
      Encoding{.block = std::max<std::int64_t>(block, 1), .bits = bits}, block > 1 ? axis : 0);
  return graph::apply(program, op,
                      {codes, parameter(scale, DType::float32),
                       parameter(zero, zero.dtype() == codes.dtype() ? codes.dtype() : DType::float32)});
}

Tensor dequantized(Node& node, Program& program, Quantized at, std::int64_t axis = 0,
                   std::int64_t block = 0) {
  const Tensor codes = integer_input(node, at.values);
  return decoded(program, codes, node.input(at.scale), zero_point_of(node, at.zero_point, codes.dtype()),
                 axis, block, node.value(at.values).bits);
}

/// Rounds a number of steps, counted from `zero_point`, to that one's type. The cast saturates. `spread`
/// broadcasts the zero point, which comes last so that no constant is folded at that size.
Tensor from_steps(Program& program, const Tensor& steps, const Tensor& zero_point,
                  const std::function<Tensor(const Tensor&)>& spread = std::identity()) {
  if (!is_integer(zero_point.dtype())) fail("cannot quantise to {}", zero_point.dtype());
  const Tensor whole = round(program, widen(program, steps));
  return cast(program, add(program, whole, spread(cast(program, zero_point, whole.dtype()))),
              zero_point.dtype());
}

/// A scale or zero point for each element of `x`.
Tensor spread_blocks(const Tensor& x, const Tensor& parameter, std::int64_t axis, std::int64_t block) {
  if (block == 0) return spread_parameter(x, parameter, axis).broadcast_to(x.shape());
  expect_fixed(x, "blocks need a whole axis");
  const int index = normalize_axis(axis, x.rank());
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
  const auto over_x = [&](const Tensor& parameter) { return spread_blocks(x, parameter, axis, block); };
  const DType dtype = node.element_type("output_dtype", DType::uint8);
  const Tensor steps = rounded(div(program, x, over_x(rounded(node.input(1)))));
  return node.has_input(2) ? from_steps(program, steps, node.input(2), over_x)
                           : from_steps(program, steps, filled(node.graph(), dtype, {}, 0));
}

Tensor dequantize(Node& node, Program& program) {
  const Tensor y = dequantized(node, program, {0}, node.integer("axis", 1), node.integer("block_size", 0));
  return as_type(program, y, node.element_type("output_dtype", node.input(1).dtype()));
}

/// Returns the bytes, their scale and their zero point.
std::vector<Tensor> quantize_dynamically(Node& node, Program& program) {
  const Tensor x = node.input(0);
  // Reducing all of a picture at once would tie it to one order in memory, and convolutions want another.
  const auto extreme = [&](Reduction kind) {
    const Tensor lines = x.rank() == 4 ? reduce(program, kind, x, {2}) : x;
    return reduce(program, kind, lines, graph::axis_range(0, lines.rank()));
  };
  const Tensor low = minimum(program, extreme(Reduction::min), 0);
  const Tensor range = sub(program, maximum(program, extreme(Reduction::max), 0), low);
  const Tensor scale = where(program, equal(program, range, 0), 1, div(program, range, 255));
  const Tensor zero_point =
      cast(program, round(program, div(program, neg(program, low), scale)), DType::uint8);
  return {from_steps(program, div(program, x, scale), zero_point), scale, zero_point};
}

/// A factor of an integer product.
struct Bytes {
  Bytes(Node& node, std::size_t index, std::size_t zero_index)
      : values(integer_input(node, index)), zero(zero_point_of(node, zero_index, values.dtype())) {}
  Bytes(Tensor codes, Tensor zero_point) : values(std::move(codes)), zero(std::move(zero_point)) {}

  Tensor values;
  Tensor zero;
};

Tensor integer_product(Program& program, const ops::Product& form, const Bytes& a, const Bytes& b,
                       std::int64_t features, const std::optional<Tensor>& offsets) {
  const auto by_feature = [&](std::string_view what, const Tensor& x) {
    if (x.size() != 1 && x.size() != features)
      fail("{} {} does not suit {} features", what, x.shape(), features);
    return x.flatten().broadcast_to({features});
  };
  if (a.zero.size() != 1) fail("the input's zero point must be one number, not {}", a.zero.shape());
  const Tensor added = offsets ? as_type(program, *offsets, DType::int32)
                               : graph::constant_beside(a.values, Array::zeros(DType::int32, {}));
  return graph::apply(program, std::make_shared<ops::IntegerProduct>(form),
                      {a.values, b.values, a.zero.reshape({}), by_feature("the zero point", b.zero),
                       by_feature("the bias", added)});
}

/// The int32 sums of NumPy's `matmul`, plus any `offsets`.
Tensor integer_matmul(Program& program, const Bytes& a, const Bytes& b,
                      const std::optional<Tensor>& offsets = {}) {
  expect_whole_batch(a.values, b.values.rank() <= 2);
  expect_fixed(b.values, "an integer product needs its whole right-hand side");
  if (a.zero.size() > 1 || (b.zero.size() > 1 && b.zero.size() != b.zero.dim(-1))) {
    // The standard allows a zero point for each row, or for each matrix. No tool writes those.
    const auto centred = [&](const Bytes& x, int axis) {
      return sub(program, cast(program, x.values, DType::int32),
                 spread_parameter(x.values, cast(program, x.zero, DType::int32), axis));
    };
    const Tensor sums = matmul(program, centred(a, -2), centred(b, -1));
    return offsets ? add(program, sums, *offsets) : sums;
  }
  return graph::batched_product(a.values, b.values, [&](const Tensor& left, const Tensor& right) {
    return integer_product(program, ops::MatMul(), {left, a.zero}, {right, b.zero}, right.dim(-1), offsets);
  });
}

Tensor integer_conv(Node& node, Program& program, const Bytes& x, const Bytes& weights,
                    const std::optional<Tensor>& offsets = {}) {
  const ops::Conv form(read_window(node, x.values, read_kernel(node, weights.values)),
                       node.integer("group", 1));
  return integer_product(program, form, x, weights, weights.values.dim(0), offsets);
}

Tensor matmul_integer(Node& node, Program& program) {
  return integer_matmul(program, {node, 0, 2}, {node, 1, 3});
}
Tensor conv_integer(Node& node, Program& program) {
  return integer_conv(node, program, {node, 0, 2}, {node, 1, 3});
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
  return requantize(node, program, integer_matmul(program, {node, 0, 2}, {node, 3, 5}), -1, 6);
}

Tensor quantized_convolution(Node& node, Program& program) {
  return requantize(node, program,
                    integer_conv(node, program, {node, 0, 2}, {node, 3, 5}, node.optional_input(8)), 1, 6);
}

// ---- ONNX Runtime's own operators, which its quantiser writes.

Tensor quantized_gemm(Node& node, Program& program) {
  const auto matrix = [&](std::size_t index, std::string_view transposed) {
    expect_rank("each matrix", node.input(index), 2);
    Bytes x(node, index, index + 2);
    if (node.flag(transposed)) x.values = x.values.transpose();
    return x;
  };
  const std::optional<Tensor> bias = node.optional_input(6);
  const bool is_by_feature = !bias || bias->size() == 1 || bias->size() == bias->dim(-1);
  Tensor sums =
      integer_matmul(program, matrix(0, "transA"), matrix(3, "transB"), is_by_feature ? bias : std::nullopt);
  if (!is_by_feature) sums = add(program, sums, *bias);
  // Unlike Gemm's, alpha scales the bias too.
  if (const float alpha = node.real("alpha", 1); alpha != 1)
    sums = mul(program, cast(program, sums, DType::float32), alpha);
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
  return from_steps(program, steps, zero_point_of(node, scale + 1, node.input(like).dtype()).reshape({}));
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
    const Tensor& codes = integer_input(node, at.values);
    const auto by_gate = [&](std::size_t index) { return node.input(index).reshape({codes.dim(0), 1, -1}); };
    return decoded(program, codes, by_gate(at.scale), by_gate(at.zero_point), 0, 0).transpose();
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
  const Tensor sums = integer_matmul(program, {node, 0, 4}, {node, 1, 5});
  return scaled_sums(node, program, sums, mul(program, node.input(2), node.input(3)), 6);
}

Tensor dynamic_quantize_matmul(Node& node, Program& program) {
  const std::vector<Tensor> a = quantize_dynamically(node, program);
  const Tensor sums = integer_matmul(program, {a[0], a[2]}, {node, 1, 3});
  return scaled_sums(node, program, sums, mul(program, a[1], node.input(2)), 4);
}

/// The fields of `bits` in each byte, from the lowest, along the last axis.
Tensor unpack(Program& program, const Tensor& bytes, std::int64_t bits) {
  const Tensor column = bytes.reshape(splice(bytes.shape(), bytes.rank(), bytes.rank(), {1}));
  std::vector<Tensor> fields;
  for (std::int64_t shift = 0; shift < 8; shift += bits) {
    const Tensor shifted = graph::map(program, ops::Function::shift_right, column, shift);
    fields.push_back(graph::map(program, ops::Function::bit_and, shifted, (1 << bits) - 1));
  }
  return concat(fields, bytes.rank())
      .reshape(splice(bytes.shape(), bytes.rank() - 1, bytes.rank(), {bytes.dim(-1) * 8 / bits}));
}

int read_bits(Node& node) {
  const std::int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("bits must be 2, 4 or 8, not {}", bits);
  return static_cast<int>(bits);
}

Tensor matmul_n_bits(Node& node, Program& program) {
  const auto depth = node.get<std::int64_t>("K");
  const auto features = node.get<std::int64_t>("N");
  const auto block = node.get<std::int64_t>("block_size");
  const int bits = read_bits(node);
  if (std::min({depth, features, block}) < 1) fail("K, N and block_size must be at least 1");
  const Encoding encoding{.block = block, .bits = bits, .is_packed = bits < 8};
  const std::int64_t blocks = ceil_div(depth, block);
  // A row for each feature, with `count` numbers in it, which are packed if they are bytes.
  const auto rows_in = [&](std::size_t index, std::int64_t count) {
    const Tensor& stored = node.input(index);
    if (stored.dtype() == DType::uint8) count = ceil_div(count, encoding.per_element());
    if (stored.size() != element_count({features, count}) || (index == 1 && stored.dtype() != DType::uint8)) {
      fail("its input {}, {} {}, does not suit {} features of {} blocks of {} in {} bits", index,
           stored.dtype(), stored.shape(), features, blocks, block, bits);
    }
    return stored.reshape({features, count});
  };

  Tensor zeros = filled(node.graph(), DType::uint8, {features, blocks}, 1 << (bits - 1));
  if (node.has_input(3)) {
    zeros = rows_in(3, blocks);
    zeros = zeros.dtype() == DType::uint8 ? unpack(program, zeros, bits).slice(1, 0, blocks)
                                          : as_type(program, zeros, DType::float32);
  }
  const Tensor codes =
      rows_in(1, element_count({blocks, block})).slice(1, 0, ceil_div(depth, encoding.per_element()));
  const Tensor x = node.input(0);
  if (x.rank() == 0 || extent_of(x, -1) != depth)
    fail("the input {} does not end in K, which is {}", x.shape(), depth);
  expect_whole_batch(x, true);
  const auto op = std::make_shared<ops::EncodedMatMul>(encoding, node.integer("accuracy_level", 0) == 4);
  const Tensor y = graph::apply(
      program, op,
      {as_type(program, x.rank() == 1 ? x.reshape({1, depth}) : x, DType::float32), codes.transpose(),
       as_type(program, rows_in(2, blocks), DType::float32).transpose(), zeros.transpose()});
  const Tensor result = as_type(program, x.rank() == 1 ? y[0] : y, x.dtype());
  return node.has_input(5) ? add(program, result, node.input(5)) : result;
}

/// A table of uint8 is packed along its last axis, and has its zero in the middle. Those of 4 bits are not.
Tensor gather_block_quantized(Node& node, Program& program) {
  const Tensor table = integer_input(node, 0);
  const int axis = normalize_axis(node.integer("gather_axis", 0), table.rank());
  const int blocked = normalize_axis(node.integer("quantize_axis", 1), table.rank());
  const int bits = read_bits(node);
  const bool is_packed = node.value(0).bits == 8;
  const std::int64_t block = node.integer("block_size", 128);
  if (block < 1 || axis == blocked || (is_packed && blocked != table.rank() - 1))
    fail("blocks of {} along axis {} cannot be gathered along axis {} of {}", block, blocked, axis,
         table.shape());
  const auto look_up = [&](std::size_t index, bool has_codes) {
    const Tensor found = gather(program, node.input(index), node.input(1), axis);
    return has_codes && is_packed && bits < 8 ? unpack(program, found, bits) : found;
  };
  const Tensor scales = look_up(2, false);
  Tensor zeros = filled(node.graph(), table.dtype(), {}, is_packed ? 1 << (bits - 1) : 0);
  if (node.has_input(3)) zeros = look_up(3, true).slice(-1, 0, scales.dim(-1));
  const int shifted = blocked > axis ? blocked + node.input(1).rank() - 1 : blocked;
  return as_type(program, decoded(program, look_up(0, true), scales, zeros, shifted, block), scales.dtype());
}

}  // namespace

Operators quantization_operators() {
  return {
      {"ConvInteger", conv_integer},
      {"DequantizeLinear", dequantize, kOpen},
      {"DynamicQuantizeLinear", quantize_dynamically, kOpen},
      {"MatMulInteger", matmul_integer, kOpen},
      {"QLinearConv", quantized_convolution},
      {"QLinearMatMul", quantized_matmul, kOpen},
      {"QuantizeLinear", quantize, kOpen},
      {"com.microsoft.DequantizeLinear", dequantize, kOpen},
      {"com.microsoft.DynamicQuantizeLSTM", dynamic_quantize_lstm},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul, kOpen},
      {"com.microsoft.GatherBlockQuantized", gather_block_quantized, kOpen},
      {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float, kOpen},
      {"com.microsoft.MatMulNBits", matmul_n_bits, kOpen},
      {"com.microsoft.NhwcMaxPool", max_pool_channels_last},
      {"com.microsoft.QAttention", quantized_attention},
      {"com.microsoft.QEmbedLayerNormalization", quantized_embedding},
      {"com.microsoft.QGemm", quantized_gemm},
      {"com.microsoft.QLinearAdd", quantized("Add", 2), kOpen},
      {"com.microsoft.QLinearAveragePool", quantized("AveragePool")},
      {"com.microsoft.QLinearConcat", quantized_concat},
      {"com.microsoft.QLinearConv", convolution_in_layout},
      {"com.microsoft.QLinearGlobalAveragePool", quantized("GlobalAveragePool")},
      {"com.microsoft.QLinearLeakyRelu", quantized("LeakyRelu"), kOpen},
      {"com.microsoft.QLinearMul", quantized("Mul", 2), kOpen},
      {"com.microsoft.QLinearSigmoid", quantized("Sigmoid"), kOpen},
      {"com.microsoft.QLinearSoftmax", quantized_softmax},
      {"com.microsoft.QLinearWhere", quantized_where},
      {"com.microsoft.QuantizeLinear", quantize, kOpen},
  };
}

}  // namespace plait::nn::onnx
