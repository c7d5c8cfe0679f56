#include "nn/indexing.hpp"

#include "base/fail.hpp"
#include "graph/indexing.hpp"
#include "nn/layers.hpp"

namespace plait::nn {
namespace {

void check_elements(const Shape& shape, const Tensor& indices, int axis) {
  expect_rank("the indices", indices, static_cast<int>(shape.size()));
  for (int other = 0; other < indices.rank(); ++other) {
    if (other != axis && indices.dim(other) > shape[other])
      fail("the indices {} are longer than the data {} along axis {}", indices.shape(), shape, other);
  }
}

/// `x` with its first `axes` axes merged into one.
Tensor merge_leading(const Tensor& x, int axes) {
  return x.reshape(
      splice(x.shape(), 0, axes, {element_count({x.shape().begin(), x.shape().begin() + axes})}));
}

struct Parts {
  int axes;     ///< How many leading axes of the data the indices fix.
  Tensor rows;  ///< The position of each part, once those axes are merged.
};

Parts find_parts(Graph& graph, Program& program, const Shape& shape, const Tensor& indices, int batch_axes) {
  const int last = indices.rank() - 1;
  if (batch_axes < 0 || batch_axes > last || indices.dim(last) > std::ssize(shape) - batch_axes ||
      !std::equal(shape.begin(), shape.begin() + batch_axes, indices.shape().begin())) {
    fail("the indices {} do not suit the data {} with {} batch axes", indices.shape(), shape, batch_axes);
  }
  const int axes = batch_axes + static_cast<int>(indices.dim(last));
  const Shape list = splice(indices.shape(), last, last + 1, {});
  Tensor rows = filled(graph, DType::int64, list, 0);
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t stride = element_count({shape.begin() + axis + 1, shape.begin() + axes});
    if (const int column = axis - batch_axes; column >= 0) {
      const Tensor coordinates = indices.slice(last, column, column + 1).reshape(list);
      rows = add(program, rows, graph::checked_offsets(program, coordinates, shape[axis], stride));
    } else {
      rows = add(program, rows, on_axis(mul(program, graph.arange(shape[axis]), stride), axis, last));
    }
  }
  return {axes, rows};
}

void expect_updates(const Tensor& updates, const Shape& shape) {
  if (updates.shape() != shape) fail("the updates must have the shape {}, not {}", shape, updates.shape());
}

}  // namespace

Tensor gather_elements(Program& program, const Tensor& x, const Tensor& indices, int axis) {
  check_elements(x.shape(), indices, axis);
  Tensor used = x;
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) used = used.slice(other, 0, indices.dim(other));
  }
  return graph::gather_each(program, used, indices, axis);
}

Tensor gather_parts(Graph& graph, Program& program, const Tensor& x, const Tensor& indices, int batch_axes) {
  const Parts parts = find_parts(graph, program, x.shape(), indices, batch_axes);
  return gather(program, as_rows(x, parts.axes), parts.rows)
      .reshape(splice(x.shape(), 0, parts.axes, parts.rows.shape()));
}

Tensor scatter_elements(Program& program, const Tensor& x, const Tensor& indices, const Tensor& updates,
                        int axis, std::optional<Reduction> reduction) {
  expect_updates(updates, indices.shape());
  check_elements(x.shape(), indices, axis);
  const Tensor offsets = graph::element_offsets(program, x.shape(), indices, axis, indices.shape());
  return scatter(program, x.flatten(), offsets, updates, 0, reduction).reshape(x.shape());
}

Tensor scatter_parts(Graph& graph, Program& program, const Tensor& x, const Tensor& indices,
                     const Tensor& updates, std::optional<Reduction> reduction) {
  const Parts parts = find_parts(graph, program, x.shape(), indices, 0);
  expect_updates(updates, splice(x.shape(), 0, parts.axes, parts.rows.shape()));
  return scatter(program, merge_leading(x, parts.axes), parts.rows, updates, 0, reduction).reshape(x.shape());
}

Tensor scatter_runs(Graph& graph, Program& program, const Tensor& cache, const Tensor& update, int axis,
                    const Tensor& starts, bool wraps) {
  expect_rank("the update", update, cache.rank());
  if (axis == 0 || splice(update.shape(), axis, axis + 1, {cache.dim(axis)}) != cache.shape()) {
    fail("the update {} does not suit the cache {} along axis {}", update.shape(), cache.shape(), axis);
  }
  const Shape runs(update.shape().begin(), update.shape().begin() + axis + 1);
  Tensor places = graph.arange(update.dim(axis)).broadcast_to(runs);
  places = add(program, places, along(places, 0, starts));
  if (wraps) places = rem(program, places, cache.dim(axis));
  const Shape lines = splice(runs, axis, axis + 1, {1});
  const Tensor firsts = mul(program, graph.arange(element_count(lines)), cache.dim(axis)).reshape(lines);
  const Tensor rows = add(program, firsts, graph::checked_offsets(program, places, cache.dim(axis), 1));
  return scatter(program, merge_leading(cache, axis + 1), rows, update).reshape(cache.shape());
}

}  // namespace plait::nn
