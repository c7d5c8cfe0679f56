// The ops that read and write elements at positions that are data.
#include "graph/indexing.hpp"

#include <algorithm>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "graph/budget.hpp"
#include "graph/front_end.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/views.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"

namespace plait {
namespace {

using graph::as_type;
using graph::at_capacity;
using graph::extent_of;
using graph::Extents;
using graph::extents_of;
using graph::has_lengths;

template <class Index>
Array index_table(std::int64_t count, const Index& index) {
  graph::check_table(count);
  Array table = Array::uninitialized(DType::int64, {count});
  std::ranges::generate(table.mutable_values<std::int64_t>(),
                        [&, i = std::int64_t{0}]() mutable { return index(i++); });
  return table;
}

Tensor as_indices(Program& program, const Tensor& indices) {
  if (!is_integer(indices.dtype())) fail("the indices must be integers, not {}", indices.dtype());
  return as_type(program, indices, DType::int64);
}

/// Refuses `indices` unless they broadcast with `x` along all axes but `axis`.
void check_along(std::string_view op, const Tensor& x, const Tensor& indices, int axis) {
  bool suits = indices.rank() == x.rank();
  for (int i = 0; suits && i < x.rank(); ++i)
    suits = i == axis || indices.dim(i) == x.dim(i) || indices.dim(i) == 1 || x.dim(i) == 1;
  if (!suits) {
    fail("{} needs indices of the same rank as {} that broadcast with it except along axis {}, not {}", op,
         x.shape(), axis, indices.shape());
  }
}

/// Refuses updates that are of another type than `x`, or do not broadcast to `shape`.
Tensor broadcast_updates(const Operand& updates, const Tensor& x, const Shape& shape) {
  const Tensor tensor = graph::to_tensor(updates, x);
  if (tensor.dtype() != x.dtype()) fail("the updates must be {}, not {}", x.dtype(), tensor.dtype());
  return with_context([] { return "the updates"; }, [&] { return tensor.broadcast_to(shape); });
}

std::optional<ops::Function> combiner_for(std::optional<Reduction> reduction) {
  if (!reduction) return std::nullopt;
  switch (*reduction) {
    case Reduction::product: return ops::Function::mul;
    case Reduction::min: return ops::Function::minimum;
    case Reduction::max: return ops::Function::maximum;
    default: return ops::Function::add;
  }
}

/// `scatter` along the first axis of a matrix, with a vector of int64 indices.
Tensor scatter_rows(Program& program, const Tensor& matrix, const Tensor& indices, const Tensor& rows,
                    std::optional<Reduction> reduction) {
  const auto op = std::make_shared<ops::Scatter>(combiner_for(reduction));
  if (reduction != Reduction::mean) return graph::apply(program, op, {matrix, indices, rows});

  const DType dtype = matrix.dtype();
  if (dtype == DType::boolean) fail("the mean of booleans is not defined");
  DType wide = is_float(dtype) ? DType::float64 : DType::int64;
  if (dtype == DType::uint64) wide = dtype;
  const Tensor sums =
      graph::apply(program, op, {as_type(program, matrix, wide), indices, as_type(program, rows, wide)});
  const Tensor one = graph::to_tensor(1, sums);
  const Tensor counts =
      graph::apply(program, op, {one.broadcast_to(matrix.shape()), indices, one.broadcast_to(rows.shape())});
  Tensor mean = div(program, sums, counts);
  if (is_integer(dtype))  // Division truncates, but the mean rounds down.
    mean = sub(program, mean, cast(program, less(program, rem(program, sums, counts), 0), wide));
  return as_type(program, mean, dtype);
}

/// `indices` into `axis` of `x`, at their capacity, as the op takes them for `x` at its own.
Tensor safe_indices(Program& program, const Tensor& x, const Tensor& indices, int axis) {
  const graph::Extent length = extent_of(x, axis);
  if (length == 0 && indices.size() > 0) graph::expect_fixed(indices, "indices into nothing must be none");
  return at_capacity(length.is_fixed() ? indices : graph::checked_offsets(program, indices, length, 1), 0);
}

/// The extents of what `indices` pick along `axis` of `x`.
Extents picked_extents(const Tensor& x, const Tensor& indices, int axis) {
  Extents extents = extents_of(x);
  const Extents inner = extents_of(indices);
  extents.insert(extents.erase(extents.begin() + axis), inner.begin(), inner.end());
  return extents;
}

/// `scatter` at the capacities. Updates past a length go to a spare slice.
Tensor scatter_with_lengths(Program& program, const Tensor& x, const Tensor& indices, const Tensor& updates,
                            int axis, std::optional<Reduction> reduction) {
  const Extents extents = picked_extents(x, indices, axis);
  Tensor slices = graph::expand(updates, extents);
  if (slices.rank() != std::ssize(extents))
    fail("the updates {} do not broadcast to {}", to_string(extents_of(updates)), to_string(extents));
  for (int i = 0; const std::int64_t capacity : splice(x.shape(), axis, axis + 1, indices.shape()))
    slices = graph::with_capacity(slices, i++, capacity);
  const Tensor places = at_capacity(graph::checked_offsets(program, indices, extent_of(x, axis), 1),
                                    static_cast<double>(x.dim(axis)));
  const Tensor target = graph::pad_axis(at_capacity(x), axis, 0, has_lengths(indices) ? 1 : 0);
  const Tensor result = scatter(program, target, places, at_capacity(slices), axis, reduction);
  return graph::with_extents(result.slice(axis, 0, x.dim(axis)), extents_of(x));
}

}  // namespace

Tensor Graph::arange(std::int64_t stop) { return arange(0, stop); }

Tensor Graph::arange(std::int64_t start, std::int64_t stop, std::int64_t step) {
  if (step == 0) fail("the step of arange cannot be 0");
  // The distance from start to stop may not fit int64, so the arithmetic is unsigned.
  const auto first = static_cast<std::uint64_t>(start);
  const auto end = static_cast<std::uint64_t>(stop);
  const auto stride = static_cast<std::uint64_t>(step);
  std::uint64_t count = 0;
  if (step > 0 && start < stop) count = (end - first - 1) / stride + 1;
  if (step < 0 && start > stop) count = (first - end - 1) / -stride + 1;
  return constant(
      index_table(static_cast<std::int64_t>(std::min<std::uint64_t>(count, INT64_MAX)),
                  [&](std::uint64_t i) { return static_cast<std::int64_t>(first + i * stride); }));
}

Tensor gather(Program& program, const Tensor& x, const Tensor& indices, int axis) {
  if (!is_integer(indices.dtype())) fail("gather needs integer indices, not {}", indices.dtype());
  axis = normalize_axis(axis, x.rank());
  const Tensor list = safe_indices(program, x, as_type(program, indices, DType::int64), axis).flatten();
  const Tensor picked =
      graph::apply(program, std::make_shared<ops::Gather>(axis), {graph::masked(x, axis), list});
  return graph::with_extents(picked.reshape(splice(x.shape(), axis, axis + 1, indices.shape())),
                             picked_extents(x, indices, axis));
}

Tensor scatter(Program& program, const Tensor& x, const Tensor& indices, const Operand& updates, int axis,
               std::optional<Reduction> reduction) {
  axis = normalize_axis(axis, x.rank());
  if (const Tensor values = graph::to_tensor(updates, x);
      has_lengths(x) || has_lengths(indices) || has_lengths(values))
    return scatter_with_lengths(program, x, indices, values, axis, reduction);
  const Tensor slices = broadcast_updates(updates, x, splice(x.shape(), axis, axis + 1, indices.shape()))
                            .reshape(splice(x.shape(), axis, axis + 1, {indices.size()}));
  const Tensor target = graph::move_axis(x, axis, 0);
  const Tensor rows = scatter_rows(program, graph::as_rows(target, 1), as_indices(program, indices).flatten(),
                                   graph::as_rows(graph::move_axis(slices, axis, 0), 1), reduction);
  return graph::move_axis(rows.reshape(target.shape()), 0, axis);
}

Tensor take_along_axis(Program& program, const Tensor& x, const Tensor& indices, int axis) {
  axis = normalize_axis(axis, x.rank());
  Tensor data = x;
  Tensor places = as_indices(program, indices);
  for (int other = 0; other < std::min(x.rank(), indices.rank()); ++other) {
    if (other != axis) graph::unify(data, other, places, other, true);
  }
  check_along("take_along_axis", data, places, axis);
  const Shape shape = broadcast_shapes(splice(data.shape(), axis, axis + 1, {1}), places.shape());
  return graph::gather_each(program, data.broadcast_to(splice(shape, axis, axis + 1, {x.dim(axis)})),
                            places.broadcast_to(shape), axis);
}

Tensor put_along_axis(Program& program, const Tensor& x, const Tensor& indices, const Operand& updates,
                      int axis, std::optional<Reduction> reduction) {
  axis = normalize_axis(axis, x.rank());
  for (const Tensor& each : {x, indices}) graph::expect_fixed(each, "put_along_axis needs whole axes");
  check_along("put_along_axis", x, indices, axis);
  const Tensor offsets = graph::element_offsets(program, x.shape(), indices, axis, x.shape());
  return scatter(program, x.flatten(), offsets, updates, 0, reduction).reshape(x.shape());
}

Tensor graph::iota(Graph& graph, Program& program, std::int64_t count) {
  constexpr std::int64_t kShortestRow = 1 << 12;
  if (count <= kShortestRow) return graph.arange(count);
  const std::int64_t row =
      std::max(kShortestRow, static_cast<std::int64_t>(std::sqrt(element_count({count}))));
  return add(program, on_axis(graph.arange(0, count, row), 0, 2), graph.arange(row))
      .flatten()
      .slice(0, 0, count);
}

Tensor graph::gather_each(Program& program, const Tensor& x, const Tensor& indices, int axis) {
  const Tensor places = safe_indices(program, x, as_indices(program, indices), axis);
  Tensor picked = apply(program, std::make_shared<ops::Gather>(axis), {masked(x, axis), places});
  for (const int open : open_axes(indices)) picked = with_extent(picked, open, extent_of(indices, open));
  return picked;
}

Tensor graph::checked_offsets(Program& program, const Tensor& indices, const Extent& extent,
                              std::int64_t stride) {
  const Tensor positions =
      map(program, ops::Function::position, as_indices(program, indices), scalar_beside(indices, extent));
  return stride == 1 ? positions : mul(program, positions, stride);
}

Tensor graph::element_offsets(Program& program, const Shape& shape, const Tensor& indices, int axis,
                              const Shape& extents) {
  const auto stride_of = [&](int i) { return element_count({shape.begin() + i + 1, shape.end()}); };
  Tensor offsets = checked_offsets(program, indices, shape[axis], stride_of(axis));
  for (int other = 0; other < indices.rank(); ++other) {
    if (other == axis || extents[other] == 1) continue;
    const Array starts =
        index_table(extents[other], [stride = stride_of(other)](std::int64_t i) { return i * stride; });
    offsets = add(program, offsets, on_axis(constant_beside(indices, starts), other, indices.rank()));
  }
  return offsets;
}

}  // namespace plait
