#include "nn/loop.hpp"

#include "graph/placed_variable.hpp"
#include "nn/indexing.hpp"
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
  // The passes have the scatter write into the variable itself, so a turn moves only its own row.
  const Tensor rows = graph::placed_variable(*graph_, item.dtype(), {count, item.size()});
  copy(body_, scatter_rows(body_, rows, 1, counter_, item), rows);
  return rows.reshape(splice(item.shape(), 0, 0, {count}));
}

void Loop::repeat(std::int64_t count) {
  count_turn();
  plait::repeat(*program_, count, body_);
}

void Loop::repeat_while(const Tensor& go, const std::optional<Tensor>& most) {
  count_turn();
  Program test;
  const Tensor predicate = most ? logical_and(test, go, less(test, counter_, *most)) : go;
  plait::repeat_while(*program_, test, predicate, body_);
}

}  // namespace plait::nn
