#include "nn/loop.hpp"

#include "graph/placed_variable.hpp"
#include "nn/layers.hpp"

namespace plait::nn {

Loop::Loop(Graph& graph, Program& program)
    : graph_(&graph), program_(&program), counter_(carry(filled(graph, DType::int64, {}, 0))) {}

Tensor Loop::carry(const Tensor& initial) {
  Tensor carried = graph::placed_variable(*graph_, initial.dtype(), initial.shape());
  copy(*program_, initial, carried);
  return carried;
}

Tensor Loop::item_of(const Tensor& x) { return gather(body_, x, counter_); }

Tensor Loop::stack(const Tensor& item, std::int64_t count) {
  // The passes have the scatter write into the variable itself, so an iteration moves only its own row.
  const Tensor rows = graph::placed_variable(*graph_, item.dtype(), {count, item.size()});
  copy(body_, scatter(body_, rows, counter_, item.flatten()), rows);
  return rows.reshape(splice(item.shape(), 0, 0, {count}));
}

void Loop::repeat(const Extent& count) {
  increment_counter();
  if (count.is_fixed()) return plait::repeat(*program_, count.constant(), body_);
  Program test;
  const Tensor has_more = less(test, counter_, graph::scalar_beside(counter_, count));
  plait::repeat_while(*program_, test, has_more, body_);
}

void Loop::repeat_while(const Tensor& go, const std::optional<Tensor>& most) {
  increment_counter();
  Program test;
  const Tensor predicate = most ? logical_and(test, go, less(test, counter_, *most)) : go;
  plait::repeat_while(*program_, test, predicate, body_);
}

Scanned scan(Graph& graph, Program& program, std::vector<Tensor> sequences, std::vector<Tensor> states,
             const ScanBody& body) {
  const std::int64_t count = sequences[0].dim(0);
  if (count == 1) {  // A stream that is fed a step at a time needs no loop.
    for (Tensor& sequence : sequences) sequence = sequence[0];
    const Scanned next = body(program, sequences, states);
    return {next.output.reshape(splice(next.output.shape(), 0, 0, {1})), next.states};
  }
  Loop loop(graph, program);
  for (Tensor& state : states) state = loop.carry(state);
  const Extent length = extent_of(sequences[0], 0);
  for (Tensor& sequence : sequences)
    sequence = loop.item_of(graph::computed(program, graph::masked(sequence, 0)));
  const Scanned next = body(loop.body(), sequences, states);
  const Tensor outputs = loop.stack(next.output, count);
  for (std::size_t i = 0; i < states.size(); ++i) loop.set_next(next.states[i], states[i]);
  loop.repeat(length);
  return {graph::with_extent(outputs, 0, length), states};
}

}  // namespace plait::nn
