#include "nn/indexing.hpp"

#include "base/fail.hpp"
#include "graph/private_ops.hpp"
#include "nn/layers.hpp"
#include "ops/indexing.hpp"

namespace plait::nn {
namespace {

Tensor as_indices(Program& program, const Tensor& indices) {
  if (!is_integer(indices.dtype())) fail("the indices must be integers, not {}", indices.dtype());
  return as_type(program, indices, DType::int64);
}

/// Each index is checked against its own axis, since a flat one that is too large would only reach the next
/// row.
Tensor offsets(Program& program, const Tensor& indices, std::int64_t extent, std::int64_t stride) {
  const Tensor positions = graph::map(program, ops::Function::position, as_indices(program, indices), extent);
  return stride == 1 ? positions : mul(program, positions, stride);
}

/// The distance between neighbours along `axis`, in units of the axes from `end` on.
std::int64_t stride_of(const Shape& shape, int axis, int end) {
  return element_count({shape.begin() + axis + 1, shape.begin() + end});
}

Tensor element_offsets(Graph& graph, Program& program, const Shape& shape, const Tensor& indices, int axis) {
  const int rank = static_cast<int>(shape.size());
  expect_rank("the indices", indices, rank);
  Tensor flat = offsets(program, indices, shape[axis], stride_of(shape, axis, rank));
  for (int other = 0; other < rank; ++other) {
    if (other == axis || indices.dim(other) == std::min<std::int64_t>(shape[other], 1)) continue;
    if (indices.dim(other) > shape[other])
      fail("the indices {} are longer than the data {} along axis {}", indices.shape(), shape, other);
    flat = add(program, flat,
               on_axis(iota(graph, indices.dim(other), stride_of(shape, other, rank)), other, rank));
  }
  return flat;
}

struct Parts {
  int axes;     // of the data, that the indices fix
  Tensor rows;  // of the data, if those axes are merged
  Shape shape;  // of all the parts together
};

Parts find_parts(Graph& graph, Program& program, const Shape& shape, const Tensor& indices, int batch_axes) {
  const int last = indices.rank() - 1;
  if (batch_axes < 0 || batch_axes > last || indices.dim(last) > std::ssize(shape) - batch_axes ||
      !std::equal(shape.begin(), shape.begin() + batch_axes, indices.shape().begin())) {
    fail("the indices {} do not suit the data {} with {} batch axes", indices.shape(), shape, batch_axes);
  }
  const int axes = batch_axes + static_cast<int>(indices.dim(last));
  const Shape list = splice(indices.shape(), last, last + 1, {});
  Tensor rows = iota(graph, 1).reshape({}).broadcast_to(list);
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t stride = stride_of(shape, axis, axes);
    const int column = axis - batch_axes;
    rows = add(program, rows,
               column < 0 ? on_axis(iota(graph, shape[axis], stride), axis, last)
                          : offsets(program, indices.slice(last, column, column + 1).reshape(list),
                                    shape[axis], stride));
  }
  return {axes, rows, splice(shape, 0, axes, list)};
}

void expect_updates(const Tensor& updates, const Shape& shape) {
  if (updates.shape() != shape) fail("the updates must have the shape {}, not {}", shape, updates.shape());
}

}  // namespace

Tensor iota(Graph& graph, std::int64_t count, std::int64_t step) {
  check_table(count);
  const Array table = Array::uninitialized(DType::int64, {count});
  std::ranges::generate(table.mutable_values<std::int64_t>(), [&, i = 0]() mutable { return step * i++; });
  return graph.constant(table);
}

Tensor on_axis(const Tensor& vector, int axis, int rank) {
  Shape shape(rank - axis, 1);
  shape[0] = vector.size();
  return vector.reshape(shape);
}

Tensor as_rows(const Tensor& x, int axes) {
  const auto cut = x.shape().begin() + axes;
  return x.reshape({element_count({x.shape().begin(), cut}), element_count({cut, x.shape().end()})});
}

Tensor gather_elements(Graph& graph, Program& program, const Tensor& x, const Tensor& indices, int axis) {
  return gather(program, x.flatten(),
                element_offsets(graph, program, x.shape(), indices, normalize_axis(axis, x.rank())));
}

Tensor gather_parts(Graph& graph, Program& program, const Tensor& x, const Tensor& indices, int batch_axes) {
  const Parts parts = find_parts(graph, program, x.shape(), indices, batch_axes);
  return gather(program, as_rows(x, parts.axes), parts.rows).reshape(parts.shape);
}

Tensor scatter_rows(Program& program, const Tensor& x, int axes, const Tensor& rows, const Tensor& updates,
                    Combine combine) {
  const Tensor matrix = as_rows(x, axes);
  return graph::apply(
             program, std::make_shared<ops::Scatter>(combine),
             {matrix, as_indices(program, rows).flatten(), updates.reshape({rows.size(), matrix.dim(1)})})
      .reshape(x.shape());
}

Tensor scatter_elements(Graph& graph, Program& program, const Tensor& x, const Tensor& indices,
                        const Tensor& updates, int axis, Combine combine) {
  expect_updates(updates, indices.shape());
  const Tensor flat = element_offsets(graph, program, x.shape(), indices, normalize_axis(axis, x.rank()));
  return scatter_rows(program, x, x.rank(), flat, updates, combine);
}

Tensor scatter_parts(Graph& graph, Program& program, const Tensor& x, const Tensor& indices,
                     const Tensor& updates, Combine combine) {
  const Parts parts = find_parts(graph, program, x.shape(), indices, 0);
  expect_updates(updates, parts.shape);
  return scatter_rows(program, x, parts.axes, parts.rows, updates, combine);
}

Tensor scatter_runs(Graph& graph, Program& program, const Tensor& cache, const Tensor& update, int axis,
                    const Tensor& starts, bool wraps) {
  expect_rank("the update", update, cache.rank());
  if (axis == 0 || splice(update.shape(), axis, axis + 1, {cache.dim(axis)}) != cache.shape()) {
    fail("the update {} does not suit the cache {} along axis {}", update.shape(), cache.shape(), axis);
  }
  const Shape runs(update.shape().begin(), update.shape().begin() + axis + 1);
  Tensor places = iota(graph, update.dim(axis)).broadcast_to(runs);
  places = add(program, places, along(places, 0, starts));
  if (wraps) places = rem(program, places, cache.dim(axis));
  const Tensor firsts = iota(graph, as_rows(cache, axis).dim(0), cache.dim(axis));
  const Tensor rows = add(program, firsts.reshape(splice(runs, axis, axis + 1, {1})),
                          offsets(program, places, cache.dim(axis), 1));
  return scatter_rows(program, cache, axis + 1, rows, update);
}

}  // namespace plait::nn
