#include "nn/indexing.hpp"

#include "base/fail.hpp"
#include "graph/indexing.hpp"
#include "nn/layers.hpp"

namespace plait::nn {
namespace {

void check_elements(const Tensor& x, const Tensor& indices, int axis) {
  expect_rank("the indices", indices, x.rank());
  for (int other = 0; other < indices.rank(); ++other) {
    if (other != axis && !graph::expect_at_most(extent_of(indices, other), extent_of(x, other)))
      fail("the indices {} are longer than the data {} along axis {}", indices.shape(), x.shape(), other);
  }
}

/// `x` with its first `axes` axes at their capacities.
Tensor with_whole_front(Tensor x, int axes) {
  for (int axis = 0; axis < axes; ++axis) x = graph::masked(x, axis);
  return x;
}

/// `x` with the capacities of its first `axes` axes merged into one.
Tensor merge_leading(const Tensor& x, int axes) {
  return with_whole_front(x, axes).reshape(
      splice(x.shape(), 0, axes, {element_count({x.shape().begin(), x.shape().begin() + axes})}));
}

struct Parts {
  int axes;     ///< How many leading axes of the data the indices fix.
  Tensor rows;  ///< The position of each part, once those axes are merged.
};

Parts find_parts(Graph& graph, Program& program, const Tensor& x, const Tensor& indices, int batch_axes) {
  const Shape& shape = x.shape();
  const int last = indices.rank() - 1;
  if (batch_axes < 0 || batch_axes > last || indices.dim(last) > std::ssize(shape) - batch_axes ||
      !std::equal(shape.begin(), shape.begin() + batch_axes, indices.shape().begin())) {
    fail("the indices {} do not suit the data {} with {} batch axes", indices.shape(), shape, batch_axes);
  }
  expect_fixed(extent_of(indices, last), "the indices must have a fixed number of coordinates");
  const int axes = batch_axes + static_cast<int>(indices.dim(last));
  const Shape list = splice(indices.shape(), last, last + 1, {});
  Extents extents = extents_of(indices);
  extents.pop_back();
  Tensor rows = graph::with_extents(filled(graph, DType::int64, list, 0), extents);
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t stride = element_count({shape.begin() + axis + 1, shape.begin() + axes});
    if (const int column = axis - batch_axes; column >= 0) {
      const Tensor coordinates = indices.slice(last, column, column + 1).reshape(list);
      rows = add(program, rows, graph::checked_offsets(program, coordinates, extent_of(x, axis), stride));
    } else {
      for (const Tensor& each : {x, indices})
        expect_fixed(extent_of(each, axis), "a batch axis must be whole");
      rows = add(program, rows, on_axis(mul(program, graph.arange(shape[axis]), stride), axis, last));
    }
  }
  return {axes, rows};
}

void expect_updates(const Tensor& updates, const Extents& extents) {
  const auto are_same = [](const Extent& a, const Extent& b) {
    return graph::expect_at_most(a, b) && graph::expect_at_most(b, a);
  };
  if (!std::ranges::equal(extents_of(updates), extents, are_same))
    fail("the updates must have the shape {}, not {}", to_string(extents), to_string(extents_of(updates)));
}

}  // namespace

Tensor gather_elements(Program& program, const Tensor& x, const Tensor& indices, int axis) {
  check_elements(x, indices, axis);
  Tensor used = x;
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis)
      used = graph::with_capacity(graph::with_extent(used, other, extent_of(indices, other)), other,
                                  indices.dim(other));
  }
  return graph::gather_each(program, used, indices, axis);
}

Tensor gather_parts(Graph& graph, Program& program, const Tensor& x, const Tensor& indices, int batch_axes) {
  const Parts parts = find_parts(graph, program, x, indices, batch_axes);
  return gather(program, merge_leading(x, parts.axes), parts.rows);
}

Tensor scatter_elements(Program& program, const Tensor& x, const Tensor& indices, const Tensor& updates,
                        int axis, std::optional<Reduction> reduction) {
  expect_updates(updates, extents_of(indices));
  check_elements(x, indices, axis);
  const Tensor offsets = graph::element_offsets(program, x.shape(), indices, axis, indices.shape());
  return scatter(program, x.flatten(), offsets, updates, 0, reduction).reshape(x.shape());
}

Tensor scatter_parts(Graph& graph, Program& program, const Tensor& x, const Tensor& indices,
                     const Tensor& updates, std::optional<Reduction> reduction) {
  const Parts parts = find_parts(graph, program, x, indices, 0);
  const Extents extents = extents_of(x);
  Extents picked = extents_of(parts.rows);
  picked.insert(picked.end(), extents.begin() + parts.axes, extents.end());
  expect_updates(updates, picked);
  const Tensor result = scatter(program, merge_leading(x, parts.axes), parts.rows, updates, 0, reduction);
  return graph::with_extents(result.reshape(x.shape()), extents);
}

Tensor scatter_runs(Graph& graph, Program& program, const Tensor& cache, const Tensor& update, int axis,
                    const Tensor& starts, bool wraps) {
  expect_rank("the update", update, cache.rank());
  if (axis == 0 || splice(update.shape(), axis, axis + 1, {cache.dim(axis)}) != cache.shape()) {
    fail("the update {} does not suit the cache {} along axis {}", update.shape(), cache.shape(), axis);
  }
  // Past the length of the update, its first row is written again, which changes nothing.
  const Tensor steps = graph::at_capacity(positions_along(program, update, axis), 0);
  const Tensor values =
      has_lengths(update) ? gather(program, graph::masked(update, axis), steps, axis) : update;
  const Shape runs(update.shape().begin(), update.shape().begin() + axis + 1);
  const Extent length = extent_of(cache, axis);
  Tensor places = steps.broadcast_to(runs);
  places = add(program, places, along(places, 0, starts));
  if (wraps) places = rem(program, places, graph::scalar_beside(cache, length));
  const Shape lines = splice(runs, axis, axis + 1, {1});
  const Tensor firsts = mul(program, graph.arange(element_count(lines)), cache.dim(axis)).reshape(lines);
  const Tensor rows = add(program, firsts, graph::checked_offsets(program, places, length, 1));
  const Tensor result = scatter(program, merge_leading(cache, axis + 1), rows, values);
  return graph::with_extent(result.reshape(cache.shape()), axis, length);
}

}  // namespace plait::nn
