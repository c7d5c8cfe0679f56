#include "graph/views.hpp"

#include <algorithm>
#include <numeric>

#include "base/shape.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/state.hpp"

namespace plait::graph {

Axes axis_range(int first, int last) {
  Axes axes(std::max(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Tensor move_axis(const Tensor& x, std::int64_t from, std::int64_t to) {
  Axes order = axis_range(0, x.rank());
  const int axis = normalize_axis(from, x.rank());
  order.erase(order.begin() + axis);
  order.insert(order.begin() + normalize_axis(to, x.rank()), axis);
  return x.permute(order);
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

Tensor sliding_windows(const Tensor& x, int axis, std::int64_t length, std::int64_t step) {
  Extents extents = extents_of(x);
  extents[axis] = greatest(floor_quotient(extents[axis] - length, step) + 1, 0);
  extents.insert(extents.begin() + axis + 1, length);
  View view =
      Access::view(with_extents(x, to_extents(x.shape())).slice(axis, 0, x.dim(axis) - length + 1, step));
  view.layout.shape.insert(view.layout.shape.begin() + axis + 1, length);
  view.layout.strides.insert(view.layout.strides.begin() + axis + 1, Access::view(x).layout.strides[axis]);
  element_count(view.layout.shape);
  return with_extents(Access::tensor(Access::state(x), std::move(view)), extents);
}

}  // namespace plait::graph
