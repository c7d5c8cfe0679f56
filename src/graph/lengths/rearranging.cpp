// Views of tensors with lengths, and the copies that stand in where a capacity is in the way.
#include <algorithm>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "graph/front_end.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/state.hpp"
#include "ops/lengths.hpp"

namespace plait::graph {
namespace {

bool is_broadcast(const Tensor& x, int axis) {
  return x.dim(axis) == 1 || Access::view(x).layout.strides[axis] == 0;
}

/// An axis that is broadcast may take any capacity, and another only a smaller one.
Tensor resized(const Tensor& x, int axis, std::int64_t capacity, const Extent& extent) {
  View view{Access::view(x).source, Access::view(x).layout};
  if (is_broadcast(x, axis)) view.layout.strides[axis] = 0;
  view.layout.shape[axis] = capacity;
  Extents extents = extents_of(x);
  extents[axis] = extent;
  return with_extents(Access::tensor(Access::state(x), std::move(view)), extents);
}

Tensor without_lengths(const Tensor& x) { return with_extents(x, to_extents(x.shape())); }

std::vector<int> open_axes_in(const Extents& extents) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (!extents[axis].is_fixed()) axes.push_back(axis);
  }
  return axes;
}

Tensor repack(ops::Repack::Direction direction, const Tensor& x, const Extents& extents,
              const Shape& capacities) {
  const std::vector<int> axes = open_axes_in(extents);
  std::vector operands = {x};
  for (const int axis : axes) operands.push_back(scalar_beside(x, extents[axis]));
  return add_computed(Source::Kind::deferred, std::make_shared<ops::Repack>(direction, capacities, axes),
                      operands);
}

/// The capacities with which `to` views the same memory as `x`, if there are any. Each open axis, with the
/// fixed ones inside it, is a block whose elements lie at its front. Those blocks must match.
std::optional<Shape> capacities_in_place(const Tensor& x, const Extents& to) {
  const Extents from = extents_of(x);
  std::vector<int> own = open_axes_in(from);
  std::vector<int> new_axes = open_axes_in(to);
  if (own.size() != new_axes.size()) return std::nullopt;
  own.push_back(x.rank());
  new_axes.push_back(static_cast<int>(to.size()));
  const auto between = [](const Extents& extents, int first, int last) {
    return product(std::span(extents).subspan(first, last - first));
  };
  if (between(from, 0, own[0]) != between(to, 0, new_axes[0])) return std::nullopt;

  Shape capacities(to.size());
  std::ranges::transform(to, capacities.begin(), &Extent::constant);
  for (std::size_t i = 0; i + 1 < own.size(); ++i) {
    const std::int64_t room = x.dim(own[i]) * between(from, own[i] + 1, own[i + 1]).constant();
    const std::int64_t inner = between(to, new_axes[i] + 1, new_axes[i + 1]).constant();
    if (inner == 0 || room % inner != 0 ||
        are_equal(between(from, own[i], own[i + 1]), between(to, new_axes[i], new_axes[i + 1])) != true)
      return std::nullopt;
    capacities[new_axes[i]] = room / inner;
  }
  return capacities;
}

/// `capacities` are for a copy, if one is needed.
Tensor reshape_or_copy(const Tensor& x, const Extents& extents, const Shape& capacities) {
  if (const auto in_place = capacities_in_place(x, extents))
    return with_extents(without_lengths(x).reshape(*in_place), extents);
  if (x.size() == 0 || element_count(capacities) == 0)
    return with_extents(to_tensor(0, x).broadcast_to(capacities), extents);
  const Extent size = product(extents);
  const bool is_packed = !has_lengths(x) || capacities_in_place(x, {size}).has_value();
  const Tensor vector =
      with_extents(is_packed ? without_lengths(x).flatten()
                             : repack(ops::Repack::Direction::pack, x, extents_of(x), x.shape()),
                   {size});
  if (const auto in_place = capacities_in_place(vector, extents))
    return with_extents(without_lengths(vector).reshape(*in_place), extents);
  return unpack(at_capacity(vector), extents, capacities);
}

/// Whether the elements past the length are free to be written, as those of a cache are.
bool has_room(const Tensor& x) {
  const Source& source = *Access::view(x).source;
  return source.is_external || dynamic_cast<const ops::Repack*>(source.op.get()) != nullptr;
}

}  // namespace

bool unify(Tensor& a, int a_axis, Tensor& b, int b_axis, bool broadcasts) {
  const Extent first = extent_of(a, a_axis);
  const Extent second = extent_of(b, b_axis);
  if (broadcasts && (first == 1 || second == 1)) return true;
  if (first.is_fixed() && second.is_fixed()) return first == second;

  // Code that broadcasts to the shape of a tensor with a length means that length.
  const bool is_stretched =
      first.is_fixed() ? is_broadcast(a, a_axis) : second.is_fixed() && is_broadcast(b, b_axis);
  if (!is_stretched || a.dim(a_axis) != b.dim(b_axis)) {
    const std::optional<bool> equal = are_equal(first, second);
    if (!equal) give_up(first - second, "two extents must be equal");
    if (equal == false) return false;
  }
  std::int64_t capacity = std::min(a.dim(a_axis), b.dim(b_axis));
  if (is_broadcast(a, a_axis) != is_broadcast(b, b_axis))
    capacity = is_broadcast(a, a_axis) ? b.dim(b_axis) : a.dim(a_axis);
  const Extent& extent = first.is_fixed() ? second : first;
  a = resized(a, a_axis, capacity, extent);
  b = resized(b, b_axis, capacity, extent);
  return true;
}

void unify_all(std::span<Tensor> tensors, int skipped) {
  if (std::ranges::none_of(tensors, has_lengths)) return;
  // A second round passes on the capacities that the first has cut.
  for (int round = 0; round < (tensors.size() > 2 ? 2 : 1); ++round) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      for (Tensor& a = tensors[i]; Tensor & b : tensors.subspan(i + 1)) {
        for (int back = 1 + skipped; back <= std::min(a.rank(), b.rank()); ++back) {
          if (!unify(a, a.rank() - back, b, b.rank() - back, true))
            fail("the shapes {} and {} do not broadcast", to_string(extents_of(a)), to_string(extents_of(b)));
        }
      }
    }
  }
}

Tensor expand(const Tensor& x, const Extents& extents) {
  Shape capacities;
  for (const Extent& extent : extents) {
    if (!extent.is_fixed() && !expect_at_most(0, extent))
      fail("the shape {} has a negative extent", to_string(extents));
    capacities.push_back(extent.most());
  }
  if (!has_lengths(x) && std::ranges::all_of(extents, &Extent::is_fixed))
    return x.broadcast_to(broadcast_shapes(x.shape(), capacities));
  std::array both = {x, with_extents(to_tensor(0, x).broadcast_to(capacities), extents)};
  unify_all(both);
  const Tensor result = both[0].broadcast_to(broadcast_shapes(both[0].shape(), both[1].shape()));
  Extents wanted = extents_of(result);
  for (int back = 1; back <= both[1].rank(); ++back) {
    if (const Extent extent = extent_of(both[1], -back); !extent.is_fixed()) wanted.end()[-back] = extent;
  }
  return with_extents(result, wanted);
}

Tensor reshape(const Tensor& x, const Extents& extents) {
  Shape capacities(extents.size());
  std::ranges::transform(extents, capacities.begin(), &Extent::most);
  if (!has_lengths(x) && std::ranges::all_of(extents, &Extent::is_fixed)) return x.reshape(capacities);

  const Extent size = product(extents_of(x));
  Extents to = extents;
  if (std::ranges::count(to, Extent(-1)) == 1) {
    const auto open = std::ranges::find(to, Extent(-1));
    *open = 1;
    const Extent others = product(to);
    const std::optional<Extent> rest = exact_quotient(size, others);
    const std::int64_t divisor = rest ? 1 : expect_fixed(others, "reshape must divide by a length");
    *open = rest ? *rest : floor_quotient(size, std::max<std::int64_t>(divisor, 1));
    capacities[open - to.begin()] = open->most();
  }
  const std::optional<bool> fits = are_equal(size, product(to));
  if (!fits) give_up(size - product(to), "reshape needs two sizes to be equal");
  if (fits == false || !std::ranges::all_of(to, std::bind_front(expect_at_most, 0)))
    fail("cannot reshape {} to {}", to_string(extents_of(x)), to_string(extents));
  return reshape_or_copy(x, to, capacities);
}

Tensor reshape_capacity(const Tensor& x, const Shape& shape) {
  const Extents from = extents_of(x);
  Extents to = to_extents(shape);
  if (x.size() == 0) {  // with no elements to go by, each length goes to the next axis of its capacity
    auto next = shape.begin();
    for (int axis = 0; axis < x.rank(); ++axis) {
      const auto match = std::find(next, shape.end(), x.dim(axis));
      if (match == shape.end() || *match <= 1) continue;
      to[match - shape.begin()] = from[axis];
      next = match + 1;
    }
    const auto is_open = [](const Extent& extent) { return !extent.is_fixed(); };
    if (std::ranges::any_of(shape, [](std::int64_t n) { return n > 1; }) &&
        std::ranges::count_if(to, is_open) < std::ranges::count_if(from, is_open))
      expect_fixed(x, "an empty tensor would merge a length with another axis");
    return with_extents(without_lengths(x).reshape(shape), to);
  }
  // Each step takes the fewest axes of both shapes that hold the same number of elements.
  for (int i = 0, j = 0;;) {
    while (i < x.rank() && x.dim(i) == 1) ++i;
    while (j < std::ssize(shape) && shape[j] == 1) ++j;
    if (i == x.rank()) break;
    const int first = i;
    const int outer = j;
    for (std::int64_t own = x.dim(i++), wanted = shape[j++]; own != wanted;) {
      if (own < wanted) {
        own *= x.dim(i++);
      } else {
        wanted *= shape[j++];
      }
    }
    const Extent size = product(std::span(from).subspan(first, i - first));
    const std::optional<Extent> length =
        exact_quotient(size, product(std::span(to).subspan(outer + 1, j - outer - 1)));
    const bool is_outermost =
        std::ranges::all_of(std::span(from).subspan(first + 1, i - first - 1), &Extent::is_fixed);
    if (length && (is_outermost || j == outer + 1)) {
      to[outer] = *length;
    } else {
      give_up(size, "reshape would split an axis");
    }
  }
  Tensor result = reshape_or_copy(x, to, shape);
  for (int axis = 0; axis < result.rank(); ++axis) result = with_capacity(result, axis, shape[axis]);
  return result;
}

Tensor append_parts(const std::vector<Tensor>& parts, int axis) {
  std::vector<Tensor> operands;
  std::ranges::copy_if(parts, std::back_inserter(operands),
                       [&](const Tensor& part) { return part.dim(axis) > 0; });
  if (operands.size() == 1) return operands[0];
  Extent total;
  std::int64_t capacity = 0;
  for (std::size_t i = 0, count = operands.size(); i < count; ++i) {
    const Extent length = extent_of(operands[i], axis);
    total = total + length;
    capacity += operands[i].dim(axis);
    operands.push_back(scalar_beside(operands[i], length));
  }
  capacity = std::min(capacity, total.most());
  const std::int64_t own = operands[0].dim(axis);
  if (has_room(operands[0]) && total.hint() && is_at_most(total, own) == true) capacity = own;
  return with_extent(
      add_computed(Source::Kind::deferred, std::make_shared<ops::Append>(axis, capacity), operands), axis,
      total);
}

Tensor with_capacity(const Tensor& x, int axis, std::int64_t capacity) {
  if (capacity == x.dim(axis)) return x;
  const Extent length = extent_of(x, axis);
  if (capacity < x.dim(axis) || is_broadcast(x, axis)) return resized(x, axis, capacity, length);
  const auto op = std::make_shared<ops::Append>(axis, capacity);
  return with_extent(add_computed(Source::Kind::deferred, op, {x, scalar_beside(x, length)}), axis, length);
}

Tensor unpack(const Tensor& vector, const Extents& extents, const Shape& capacities) {
  return with_extents(repack(ops::Repack::Direction::unpack, vector, extents, capacities), extents);
}

}  // namespace plait::graph
