// Layers over sequences [steps, streams, ...]. The second bottom, [steps, streams], is 0
// where a sequence begins and 1 where it goes on.
#include "nn/caffe/layer_types.hpp"
#include "nn/loop.hpp"

namespace plait::nn::caffe {
namespace {

void expect_shape(std::string_view what, const Tensor& x, const Shape& shape) {
  if (x.shape() != shape) fail("{} must be {}, not {}", what, shape, x.shape());
}

/// What LSTM and RNN have in common. Their bottoms are x, the markers, an optional input that is the same at
/// every step, and with `expose_hidden` the first states.
struct Recurrence {
  std::int64_t width;
  bool exposes_states;
  Tensor drive;    ///< [steps, streams, gates * width]: all that does not depend on the state.
  Tensor markers;  ///< [steps, streams, 1].
  Tensor feedback;
  std::vector<Tensor> states;  ///< Each is [streams, width]. The first is fed back.

  Recurrence(Layer& layer, Program& program, std::int64_t gates, std::size_t state_count)
      : width(read_count(layer.params(), "num_output")),
        exposes_states(layer.params().flag("expose_hidden")) {
    layer.params().ignore({"debug_info"});
    const Tensor& x = layer.bottom();
    expect_least_rank("the first bottom", x, 3);
    const std::int64_t steps = x.dim(0);
    const std::int64_t streams = x.dim(1);
    if (steps < 1 || streams < 1) fail("the first bottom {} has no steps or no streams", x.shape());
    expect_shape("the second bottom", layer.bottom(1), {steps, streams});
    markers = layer.bottom(1).reshape({steps, streams, 1});

    const auto project = [&](const Tensor& input, int axis) {
      const std::int64_t depth = count(input, axis, input.rank());
      return matmul(program, input.reshape({count(input, 0, axis), depth}),
                    layer.next_blob({gates * width, depth}, "weight_filler").transpose());
    };
    drive = project(x, 2);
    drive = add(program, drive, layer.next_blob({gates * width}, "bias_filler"));
    drive = drive.reshape({steps, streams, gates * width});
    std::size_t next = 2;
    if (layer.bottom_count() > next + (exposes_states ? state_count : 0)) {
      const Tensor& fixed = layer.bottom(next++);
      if (fixed.rank() < 2 || fixed.dim(0) != streams) {
        fail("the third bottom must be [{}, ...], not {}", streams, fixed.shape());
      }
      drive = add(program, drive, project(fixed, 1));
    }
    feedback = layer.next_blob({gates * width, width}, "weight_filler").transpose();

    states.assign(state_count, zero_like(layer.graph(), x).broadcast_to({streams, width}));
    for (std::size_t i = 0; exposes_states && i < state_count; ++i) {
      expect_shape("a first state", layer.bottom(next + i), {1, streams, width});
      states[i] = layer.bottom(next + i)[0];
    }
  }

  /// `update(body, states, gates, marker)` gives the next states. Returns the first state after every step,
  /// as rows, and leaves the last states in `states`.
  template <class Update>
  Tensor run(Graph& graph, Program& program, const Update& update) {
    const auto time_step = [&](Program& body, const std::vector<Tensor>& items,
                               const std::vector<Tensor>& now) {
      const Tensor& marker = items[1];
      const Tensor gates = add(body, matmul(body, mul(body, now[0], marker), feedback), items[0]);
      const std::vector<Tensor> next = update(body, now, gates, marker);
      return Scanned{next[0], next};
    };
    const Scanned all = scan(graph, program, {drive, markers}, states, time_step);
    states = all.states;
    return as_rows(all.output, 2);
  }

  std::vector<Tensor> tops(const Tensor& rows) const {
    std::vector<Tensor> all = {rows.reshape({drive.dim(0), drive.dim(1), width})};
    for (std::size_t i = 0; exposes_states && i < states.size(); ++i) {
      all.push_back(states[i].reshape({1, drive.dim(1), width}));
    }
    return all;
  }
};

/// The new hidden state and cell. The gates lie side by side: input, forget, output and candidate.
std::vector<Tensor> lstm_step(Program& program, const Tensor& cell, const Tensor& gates,
                              const Tensor& marker) {
  const auto gate = [&](int i) { return gates.slice(-1, i * cell.dim(-1), (i + 1) * cell.dim(-1)); };
  const Tensor kept = mul(program, mul(program, sigmoid(program, gate(1)), marker), cell);
  const Tensor next = add(program, kept, mul(program, sigmoid(program, gate(0)), tanh(program, gate(3))));
  return {mul(program, sigmoid(program, gate(2)), tanh(program, next)), next};
}

std::vector<Tensor> lstm(Layer& layer, Program& program) {
  Recurrence net(layer, program, 4, 2);
  const auto update = [](Program& body, const std::vector<Tensor>& states, const Tensor& gates,
                         const Tensor& marker) { return lstm_step(body, states[1], gates, marker); };
  return net.tops(net.run(layer.graph(), program, update));
}

std::vector<Tensor> lstm_unit(Layer& layer, Program& program) {
  const Tensor& cell = layer.bottom();
  expect_rank("the first bottom", cell, 3);
  expect_shape("the second bottom", layer.bottom(1), {cell.dim(0), cell.dim(1), 4 * cell.dim(2)});
  expect_shape("the third bottom", layer.bottom(2), {cell.dim(0), cell.dim(1)});
  const std::vector<Tensor> states =
      lstm_step(program, cell, layer.bottom(1), layer.bottom(2).reshape({cell.dim(0), cell.dim(1), 1}));
  return {states[1], states[0]};
}

std::vector<Tensor> rnn(Layer& layer, Program& program) {
  Recurrence net(layer, program, 1, 1);
  const auto update = [](Program& body, const std::vector<Tensor>& /*states*/, const Tensor& gates,
                         const Tensor& /*marker*/) { return std::vector{tanh(body, gates)}; };
  const Tensor hidden = net.run(layer.graph(), program, update);
  const Tensor y =
      matmul(program, hidden, layer.next_blob({net.width, net.width}, "weight_filler").transpose());
  return net.tops(tanh(program, add(program, y, layer.next_blob({net.width}, "bias_filler"))));
}

}  // namespace

LayerTypes recurrent_layers() {
  return {
      {"LSTM", "recurrent_param", lstm, Learns::always},
      {"LSTMUnit", "", lstm_unit},
      {"RNN", "recurrent_param", rnn, Learns::always},
  };
}

}  // namespace plait::nn::caffe
