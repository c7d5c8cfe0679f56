// Layers of language models that carry a state of fixed size from one call to the next.
#include <cmath>

#include "base/fail.hpp"
#include "nn/layers.hpp"
#include "nn/loop.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {
namespace {

/// Input `index`, or else zeros.
Tensor past_state(Node& node, std::size_t index, const Shape& shape) {
  if (!node.has_input(index)) return filled(node.graph(), node.input(0).dtype(), shape, 0);
  if (node.input(index).shape() != shape)
    fail("past_state must have the shape {}, not {}", shape, node.input(index).shape());
  return node.input(index);
}

std::vector<Tensor> causal_convolution(Node& node, Program& program) {
  const Tensor x = node.input(0);
  const Tensor weights = node.input(1);
  expect_rank("the input", x, 3);
  expect_rank("the weights", weights, 3);
  const std::int64_t dilation = node.integer("dilation", 1);
  if (dilation < 1 || weights.dim(2) < 1) fail("the dilation and the kernel's length must be at least 1");
  const std::int64_t history = element_count({weights.dim(2) - 1, dilation});
  const Tensor samples = concat({past_state(node, 3, {x.dim(0), x.dim(1), history}), x}, 2);

  Tensor y = widen(program, x);
  if (x.size() > 0)
    y = conv(program, widen(program, samples), widen(program, weights), {.dilations = {dilation}}, x.dim(1));
  if (node.has_input(2)) y = add(program, y, along(y, 1, widen(program, node.input(2))));
  if (node.choice<int>("activation", {"none", "silu", "swish"}) > 0) y = mul(program, y, sigmoid(program, y));
  return {as_type(program, y, x.dtype()), samples.slice(2, x.dim(2), samples.dim(2))};
}

/// The heads of linear attention. Each key head serves some states, or else its state serves some queries.
struct HeadGroups {
  explicit HeadGroups(Node& node) : keys(node.get<std::int64_t>("kv_num_heads")) {
    const auto query_heads = node.get<std::int64_t>("q_num_heads");
    const std::int64_t value_heads = node.integer("v_num_heads", 0);
    if (keys < 1 || query_heads < 1 || value_heads < 0 || query_heads % keys != 0 || value_heads % keys != 0)
      fail("q_num_heads and v_num_heads must be multiples of kv_num_heads, which must be at least 1");
    if (value_heads > 0 && query_heads != keys) fail("with v_num_heads, q_num_heads must equal kv_num_heads");
    states_per_key = value_heads > 0 ? value_heads / keys : 1;
    queries_per_key = query_heads / keys;
  }

  std::int64_t keys;
  std::int64_t states_per_key;
  std::int64_t queries_per_key;
};

/// The state is [batch, key heads, states for each, key depth, value depth]. Each token decays it, adds the
/// outer product of its key and value, and reads it with its queries.
std::vector<Tensor> linear_attention(Node& node, Program& program) {
  enum class Rule : std::uint8_t { gated_delta, gated, delta, linear };
  const auto rule = node.choice<Rule>("update_rule", {"gated_delta", "gated", "delta", "linear"});
  node.ignore("chunk_size");  // it is only a hint for speed
  const auto [heads, states, queries] = HeadGroups(node);
  expect_rank("the queries", node.input(0), 3);
  const std::int64_t batch = node.input(0).dim(0);
  const std::int64_t length = node.input(0).dim(1);
  const std::int64_t key_depth = node.input(1).dim(-1) / heads;
  const std::int64_t value_depth = node.input(2).dim(-1) / (heads * states);
  const Tensor past = past_state(node, 3, {batch, heads * states, key_depth, value_depth});

  Loop loop(node.graph(), program);
  Program& body = loop.body();
  // This token's part of an input [batch, length, features], with the features in four axes.
  const auto token = [&](std::size_t index, const Shape& features) {
    const Shape packed = {batch, length, element_count(features)};
    if (node.input(index).shape() != packed)
      fail("its input {} must have the shape {}, not {}", index, packed, node.input(index).shape());
    return loop.item_of(widen(program, node.input(index)).transpose(0, 1))
        .reshape(splice(features, 0, 0, {batch}));
  };
  const Tensor state =
      loop.carry(widen(program, past).reshape({batch, heads, states, key_depth, value_depth}));
  const Tensor key = token(1, {heads, 1, 1, key_depth});
  Tensor value = token(2, {heads, states, 1, value_depth});
  Tensor next = state;
  if (rule == Rule::gated || rule == Rule::gated_delta) {
    const std::int64_t rates = node.input(4).dim(-1) == heads * states ? 1 : key_depth;
    next = mul(body, next, exp(body, token(4, {heads, states, rates, 1})));
  }
  if (rule == Rule::delta || rule == Rule::gated_delta) {
    const Tensor rate = token(5, node.input(5).dim(-1) == 1 ? Shape{1, 1, 1, 1} : Shape{heads, states, 1, 1});
    value = mul(body, rate, sub(body, value, matmul(body, key, next)));
  }
  next = add(body, next, mul(body, key.transpose(), value));
  const Tensor reads = loop.stack(matmul(body, token(0, {heads, 1, queries, key_depth}), next), length);
  const std::optional<Tensor> trail =
      node.is_wanted(2) ? std::optional(loop.stack(next.reshape(past.shape()), length)) : std::nullopt;
  loop.set_next(next, state);
  loop.repeat(length);

  const float scale = node.real("scale", 0);
  const Tensor y = mul(program, reads, scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(key_depth)));
  const Shape packed = {batch, length, heads * states * queries * value_depth};
  std::vector<Tensor> results = {as_type(program, y.transpose(0, 1).reshape(packed), node.input(0).dtype()),
                                 as_type(program, state.reshape(past.shape()), past.dtype())};
  if (trail) results.push_back(as_type(program, trail->transpose(0, 1), past.dtype()));
  return results;
}

}  // namespace

Operators streaming_operators() {
  return {{"CausalConvWithState", causal_convolution}, {"LinearAttention", linear_attention}};
}

}  // namespace plait::nn::onnx
