#include <algorithm>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/state.hpp"
#include "graph/views.hpp"
#include "ops/movement.hpp"

namespace plait {
namespace {

using graph::Access;
using graph::Source;

const ir::Layout& layout_of(const Tensor& tensor) { return Access::view(tensor).layout; }

Tensor with_layout(const Tensor& tensor, ir::Layout layout) {
  return Access::tensor(Access::state(tensor), {Access::view(tensor).source, std::move(layout)});
}

/// A view whose axis i has the length, if any, of axis `origin(i)` of `tensor`. That is negative for none.
template <class Origin>
Tensor with_layout(const Tensor& tensor, ir::Layout layout, const Origin& origin) {
  Tensor view = with_layout(tensor, std::move(layout));
  if (!graph::has_lengths(tensor)) return view;
  graph::Extents extents = graph::extents_of(view);
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (origin(axis) < 0) continue;
    if (const graph::Extent length = graph::extent_of(tensor, origin(axis)); !length.is_fixed())
      extents[axis] = length;
  }
  return graph::with_extents(view, extents);
}

/// Refuses positions up to `end` unless they are sure to lie within the length of `axis`.
void expect_within(const Tensor& tensor, int axis, std::int64_t end) {
  if (graph::has_lengths(tensor) && !graph::expect_at_most(end, graph::extent_of(tensor, axis)))
    fail("position {} is past the end of axis {} of {}", end - 1, axis, to_string(graph::extents_of(tensor)));
}

std::vector<Tensor> aligned_across(std::vector<Tensor> parts, int axis) {
  // A second round passes on the capacities that the first has cut.
  for (int round = 0; round < 2; ++round) {
    for (Tensor& part : std::span(parts).subspan(1)) {
      bool suits = part.rank() == parts[0].rank() && part.dtype() == parts[0].dtype();
      for (int other = 0; suits && other < part.rank(); ++other)
        suits = other == axis || graph::unify(parts[0], other, part, other);
      if (!suits) {
        fail("cannot join {} {} and {} {} along axis {}", parts[0].dtype(),
             to_string(graph::extents_of(parts[0])), part.dtype(), to_string(graph::extents_of(part)), axis);
      }
    }
  }
  return parts;
}

}  // namespace

DType Tensor::dtype() const { return Access::view(*this).source->type.dtype; }
const Shape& Tensor::shape() const { return layout_of(*this).shape; }
int Tensor::rank() const { return layout_of(*this).rank(); }
std::int64_t Tensor::dim(int axis) const { return shape()[normalize_axis(axis, rank())]; }
std::int64_t Tensor::size() const { return layout_of(*this).size(); }

Tensor Tensor::operator[](std::int64_t index) const {
  if (rank() == 0 || index < -dim(0) || index >= dim(0))
    fail("index {} is out of range for a tensor of shape {}", index, shape());
  expect_within(*this, 0, (index < 0 ? index + dim(0) : index) + 1);
  const ir::Layout& layout = layout_of(*this);
  return with_layout(*this,
                     {{layout.shape.begin() + 1, layout.shape.end()},
                      {layout.strides.begin() + 1, layout.strides.end()},
                      layout.offset + (index < 0 ? index + dim(0) : index) * layout.strides[0]},
                     [](int axis) { return axis + 1; });
}

Tensor Tensor::flatten() const { return reshape({size()}); }

Tensor Tensor::reshape(Shape shape) const {
  const Shape asked = shape;
  if (std::ranges::count(shape, -1) == 1) {
    std::int64_t& open = *std::ranges::find(shape, -1);
    open = 1;
    const std::int64_t others = element_count(shape);
    if (others == 0) fail("cannot reshape {} to {}: any extent would do for the -1", this->shape(), asked);
    open = size() / others;
  }
  if (element_count(shape) != size()) {
    fail("cannot reshape {}, of {} elements, to {}", this->shape(), size(), asked);
  }
  if (graph::has_lengths(*this)) return graph::reshape_capacity(*this, shape);
  if (auto layout = layout_of(*this).reshape(shape)) return with_layout(*this, std::move(*layout));
  return with_layout(graph::add_computed(Source::Kind::deferred, nullptr, {*this}),
                     ir::Layout::row_major(shape));
}

Tensor Tensor::permute(const Axes& order) const {
  Axes axes = order;
  for (int& axis : axes) axis = normalize_axis(axis, rank());
  if (!std::ranges::is_permutation(axes, graph::axis_range(0, rank()))) {
    fail("{} is not an order of the axes of {}", order, shape());
  }
  return with_layout(*this, layout_of(*this).permute(axes), [&](int axis) { return axes[axis]; });
}

Tensor Tensor::transpose(int first, int second) const {
  Axes order = graph::axis_range(0, rank());
  std::swap(order[normalize_axis(first, rank())], order[normalize_axis(second, rank())]);
  return permute(order);
}

Tensor Tensor::slice(int axis, std::int64_t begin, std::int64_t end, std::int64_t step) const {
  if (begin < 0 || begin > end || end > dim(axis) || step < 1) {
    fail("cannot slice [{}, {}) in steps of {} from axis {} of {}", begin, end, step, axis, shape());
  }
  const std::int64_t count = begin == end ? 0 : (end - begin - 1) / step + 1;
  if (count == dim(axis)) return *this;
  axis = normalize_axis(axis, rank());
  expect_within(*this, axis, end);
  return with_layout(*this, layout_of(*this).slice(axis, begin, count, step),
                     [&](int other) { return other == axis ? -1 : other; });
}

Tensor Tensor::flip(int axis) const {
  graph::expect_fixed(graph::extent_of(*this, axis), "flip needs the end of the axis");
  return with_layout(*this,
                     layout_of(*this).slice(normalize_axis(axis, rank()), dim(axis) - 1, dim(axis), -1),
                     std::identity());
}

Tensor Tensor::broadcast_to(const Shape& shape) const {
  if (broadcast_shapes(this->shape(), shape) != shape)
    fail("cannot broadcast {} to {}", this->shape(), shape);
  return with_layout(*this, layout_of(*this).broadcast_to(shape),
                     [&](int axis) { return axis + rank() - static_cast<int>(shape.size()); });
}

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) fail("concat needs at least one tensor");
  axis = normalize_axis(axis, parts[0].rank());
  if (parts.size() == 1) return parts[0];
  const bool has_lengths = std::ranges::any_of(parts, graph::has_lengths);
  const std::vector<Tensor> aligned = has_lengths ? aligned_across(parts, axis) : std::vector<Tensor>();
  if (std::ranges::any_of(aligned,
                          [&](const Tensor& part) { return !graph::extent_of(part, axis).is_fixed(); }))
    return graph::append_parts(aligned, axis);
  Tensor whole = graph::add_computed(Source::Kind::deferred, std::make_shared<ops::Concat>(axis),
                                     has_lengths ? aligned : parts);
  Shape& starts = Access::view(whole).source->starts = {0};
  for (const Tensor& part : parts) starts.push_back(starts.back() + part.dim(axis));
  return whole;
}

}  // namespace plait
