// RNN, GRU and LSTM. The inputs of all time steps are multiplied at once, and the rest is a loop.
#include <algorithm>

#include "base/fail.hpp"
#include "nn/layers.hpp"
#include "nn/loop.hpp"
#include "nn/onnx/operators/activations.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "ops/lengths.hpp"

namespace plait::nn::onnx {
namespace {

using States = std::vector<Tensor>;

/// Hands out the numbers of activation_alpha or activation_beta, to the activations that take one.
class Numbers {
 public:
  Numbers(Node& node, std::string_view name)
      : values_(node.find<std::vector<float>>(name).value_or(std::vector<float>())) {}
  float take(float fallback) { return next_ < values_.size() ? values_[next_++] : fallback; }

 private:
  std::vector<float> values_;
  std::size_t next_ = 0;
};

/// One direction of a layer.
struct Cell {
  std::int64_t size;
  Tensor recurrence;      // [size, gates * size]
  Tensor recurrent_bias;  // [gates * size]
  std::optional<Tensor> peepholes;
  std::span<const Activation> activations;
  std::optional<float> clip;
  bool variant;  // linear_before_reset, or input_forget

  /// Gates `first` to `last`, of any tensor whose last axis runs through them.
  Tensor gates(const Tensor& x, int first, int last) const {
    return x.slice(-1, first * size, (last + 1) * size);
  }
  Tensor gate(const Tensor& x, int index) const { return gates(x, index, index); }

  /// What `h` adds to gates `first` to `last`.
  Tensor recur(Program& program, const Tensor& h, int first, int last) const {
    return add(program, matmul(program, h, gates(recurrence, first, last)),
               gates(recurrent_bias, first, last));
  }

  Tensor activate(Program& program, std::size_t which, const Tensor& x) const {
    return activations[which](program, clip ? clamp(program, x, -*clip, *clip) : x);
  }
};

// Each kind of cell takes the input's share of the gates, and the states.

States rnn_step(Program& program, const Cell& cell, const Tensor& x, const States& states) {
  return {cell.activate(program, 0, add(program, cell.recur(program, states[0], 0, 0), x))};
}

/// The gates are update, reset and hidden.
States gru_step(Program& program, const Cell& cell, const Tensor& x, const States& states) {
  const Tensor& h = states[0];
  const Tensor recurred = cell.recur(program, h, 0, cell.variant ? 2 : 1);
  const Tensor both =
      cell.activate(program, 0, add(program, cell.gates(recurred, 0, 1), cell.gates(x, 0, 1)));
  const Tensor reset = cell.gate(both, 1);
  const Tensor past = cell.variant ? mul(program, reset, cell.gate(recurred, 2))
                                   : cell.recur(program, mul(program, reset, h), 2, 2);
  const Tensor fresh = cell.activate(program, 1, add(program, past, cell.gate(x, 2)));
  return {add(program, fresh, mul(program, cell.gate(both, 0), sub(program, h, fresh)))};
}

/// The gates are input, output, forget and cell.
States lstm_step(Program& program, const Cell& cell, const Tensor& x, const States& states) {
  const Tensor sums = add(program, cell.recur(program, states[0], 0, 3), x);
  const auto open = [&](int gate, const Tensor& c) {
    Tensor sum = cell.gate(sums, gate);
    if (cell.peepholes) sum = add(program, sum, mul(program, cell.gate(*cell.peepholes, gate), c));
    return cell.activate(program, 0, sum);
  };
  const Tensor input = open(0, states[1]);
  const Tensor forget = cell.variant ? sub(program, 1, input) : open(2, states[1]);
  const Tensor c = add(program, mul(program, forget, states[1]),
                       mul(program, input, cell.activate(program, 1, cell.gate(sums, 3))));
  return {mul(program, open(1, c), cell.activations[2](program, c)), c};
}

struct Kind {
  States (*step)(Program&, const Cell&, const Tensor&, const States&);
  std::int64_t gates;
  std::size_t states;
  std::vector<std::string> activations;
  std::string_view variant;
};

/// One time step, whose `items` are the input's share of the gates and, optionally, which sequences of the
/// batch are still active. The others keep their states, and their output is zero.
Scanned time_step(Program& program, const Kind& kind, const Cell& cell, const std::vector<Tensor>& items,
                  const States& states) {
  States next = kind.step(program, cell, items[0], states);
  if (items.size() == 1) return {next[0], next};
  const Tensor output = where(program, items[1], next[0], 0);
  for (std::size_t i = 0; i < next.size(); ++i) next[i] = where(program, items[1], next[i], states[i]);
  return {output, next};
}

std::vector<Activation> read_activations(Node& node, const Kind& kind, std::int64_t directions) {
  std::vector<std::string> names =
      node.find<std::vector<std::string>>("activations").value_or(kind.activations);
  if (names.size() == kind.activations.size() && directions == 2)
    std::ranges::copy(std::vector(names), std::back_inserter(names));
  if (names.size() < directions * kind.activations.size())
    fail("it needs {} activations, not {}", directions * kind.activations.size(), names.size());
  Numbers alphas(node, "activation_alpha");
  Numbers betas(node, "activation_beta");
  const auto take = [&](std::string_view name, float fallback) {
    return (name == "alpha" ? alphas : betas).take(fallback);
  };
  std::vector<Activation> activations;
  activations.reserve(names.size());
  for (const std::string& name : names) activations.push_back(find_activation(name, take));
  return activations;
}

std::vector<Tensor> recurrent(Node& node, Program& program, const Kind& kind) {
  enum class Direction : std::uint8_t { forward, reverse, both };
  const auto direction = node.choice<Direction>("direction", {"forward", "reverse", "bidirectional"});
  const std::int64_t directions = direction == Direction::both ? 2 : 1;
  const bool batch_first = node.flag("layout");
  const auto swap = [&](const Tensor& x) { return batch_first ? x.transpose(0, 1) : x; };
  node.ignore("output_sequence");

  expect_rank("the input", node.input(0), 3);
  expect_rank("the recurrence weights", node.input(2), 3);
  const Tensor x = swap(widen(program, node.input(0)));
  for (const int axis : {1, 2}) expect_fixed(extent_of(x, axis), "only the time steps may be open");
  const std::int64_t size = node.integer("hidden_size", node.input(2).dim(2));
  const std::int64_t width = element_count({kind.gates, size});
  // An optional input that is left out is zero.
  const auto read = [&](std::size_t index, std::string_view name, const Shape& shape) {
    if (index > 2 && !node.has_input(index)) return filled(node.graph(), x.dtype(), shape, 0);
    expect_fixed(node.input(index), "weights and states must be whole");
    if (node.input(index).shape() != shape)
      fail("{} must have the shape {}, not {}", name, shape, node.input(index).shape());
    return as_type(program, node.input(index), x.dtype());
  };
  const Tensor weights = read(1, "W", {directions, width, x.dim(2)});
  const Tensor recurrence = read(2, "R", {directions, width, size});
  const Tensor biases = read(3, "B", {directions, 2 * width});
  const Shape state_shape =
      batch_first ? Shape{x.dim(1), directions, size} : Shape{directions, x.dim(1), size};
  const std::vector<Activation> activations = read_activations(node, kind, directions);
  std::optional<Tensor> active;
  std::optional<Tensor> is_empty;  // as in ONNX Runtime, such a sequence ends with zeros, not as it began
  if (node.has_input(4)) {
    expect_fixed(x, "the sequences' own lengths must be checked against it");
    const Tensor lengths = graph::apply(program, std::make_shared<ops::CheckLengths>(x.dim(0)),
                                        {as_type(program, along(x, 1, node.input(4)), DType::int64)});
    is_empty = equal(program, lengths, 0);
    active = less(program, on_axis(node.graph().arange(x.dim(0)), 0, 3), lengths);
  }

  std::vector<std::vector<Tensor>> results(1 + kind.states);
  for (std::int64_t d = 0; d < directions; ++d) {
    const bool has_peepholes = kind.states == 2 && node.has_input(7);
    const Cell cell{size,
                    recurrence[d].transpose(),
                    biases[d].slice(0, width, 2 * width),
                    has_peepholes ? std::optional(read(7, "P", {directions, 3 * size})[d]) : std::nullopt,
                    std::span(activations).subspan(d * kind.activations.size()),
                    node.find<float>("clip"),
                    !kind.variant.empty() && node.flag(kind.variant)};
    const auto in_order = [&](const Tensor& t) {
      return direction == Direction::reverse || d == 1 ? graph::reverse(program, t, 0) : t;
    };
    const Tensor product = matmul(program, as_rows(x, 2), weights[d].transpose());
    const Tensor shares =
        add(program, product, biases[d].slice(0, 0, width)).reshape({x.dim(0), x.dim(1), width});
    States states;
    for (std::size_t i = 0; i < kind.states; ++i)
      states.push_back(swap(read(5 + i, "an initial state", state_shape))[d]);
    std::vector<Tensor> sequences = {in_order(shares)};
    if (active) sequences.push_back(in_order(*active));
    const Scanned all = scan(node.graph(), program, sequences, states,
                             [&](Program& body, const std::vector<Tensor>& items, const States& now) {
                               return time_step(body, kind, cell, items, now);
                             });
    const Tensor output = in_order(all.output);
    results[0].push_back(output.reshape(splice(output.shape(), 1, 1, {1})));
    for (std::size_t i = 0; i < kind.states; ++i) {
      const Tensor last = is_empty ? where(program, *is_empty, 0, all.states[i]) : all.states[i];
      results[1 + i].push_back(last.reshape({1, x.dim(1), size}));
    }
  }

  std::vector<Tensor> outputs = {concat(results[0], 1)};
  if (batch_first) outputs[0] = move_axis(outputs[0], 2, 0);
  for (std::size_t i = 1; i < results.size(); ++i) outputs.push_back(swap(concat(results[i], 0)));
  for (Tensor& output : outputs) output = as_type(program, output, node.input(0).dtype());
  return outputs;
}

Lowering layer(const Kind& kind) {
  return [kind](Node& node, Program& program) { return recurrent(node, program, kind); };
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", layer({gru_step, 3, 1, {"Sigmoid", "Tanh"}, "linear_before_reset"}), kOpen},
      {"LSTM", layer({lstm_step, 4, 2, {"Sigmoid", "Tanh", "Tanh"}, "input_forget"}), kOpen},
      {"RNN", layer({rnn_step, 1, 1, {"Tanh"}, ""}), kOpen},
  };
}

}  // namespace plait::nn::onnx
