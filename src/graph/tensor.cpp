#include <algorithm>

#include "base/fail.hpp"
#include "base/shape.hpp"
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

}  // namespace

DType Tensor::dtype() const { return Access::view(*this).source->type.dtype; }
const Shape& Tensor::shape() const { return layout_of(*this).shape; }
int Tensor::rank() const { return layout_of(*this).rank(); }
std::int64_t Tensor::dim(int axis) const { return shape()[normalize_axis(axis, rank())]; }
std::int64_t Tensor::size() const { return layout_of(*this).size(); }

Tensor Tensor::operator[](std::int64_t index) const {
  if (rank() == 0 || index < -dim(0) || index >= dim(0))
    fail("index {} is out of range for a tensor of shape {}", index, shape());
  const ir::Layout& layout = layout_of(*this);
  return with_layout(*this, {{layout.shape.begin() + 1, layout.shape.end()},
                             {layout.strides.begin() + 1, layout.strides.end()},
                             layout.offset + (index < 0 ? index + dim(0) : index) * layout.strides[0]});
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
  return with_layout(*this, layout_of(*this).permute(axes));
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
  return with_layout(*this, layout_of(*this).slice(normalize_axis(axis, rank()), begin, count, step));
}

Tensor Tensor::flip(int axis) const {
  return with_layout(*this,
                     layout_of(*this).slice(normalize_axis(axis, rank()), dim(axis) - 1, dim(axis), -1));
}

Tensor Tensor::broadcast_to(const Shape& shape) const {
  if (broadcast_shapes(this->shape(), shape) != shape)
    fail("cannot broadcast {} to {}", this->shape(), shape);
  return with_layout(*this, layout_of(*this).broadcast_to(shape));
}

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) fail("concat needs at least one tensor");
  const auto op = std::make_shared<ops::Concat>(normalize_axis(axis, parts[0].rank()));
  if (parts.size() == 1) return parts[0];
  Tensor whole = graph::add_computed(Source::Kind::deferred, op, parts);
  Shape& starts = Access::view(whole).source->starts = {0};
  for (const Tensor& part : parts) starts.push_back(starts.back() + part.dim(axis));
  return whole;
}

}  // namespace plait
