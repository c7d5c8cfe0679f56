// Ops that make a length, or take one as an argument.
#include <algorithm>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "graph/front_end.hpp"
#include "graph/indexing.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/state.hpp"
#include "graph/views.hpp"
#include "ops/indexing.hpp"
#include "ops/lengths.hpp"

namespace plait {
namespace graph {
namespace {

Tensor pad_with_value(const Tensor& x, int axis, const Extent& before, const Extent& after,
                      const Operand& value) {
  const auto margin = [&](const Extent& extent) {
    Extents extents = extents_of(x);
    extents[axis] = extent;
    return expand(to_tensor(value, x), extents);
  };
  std::vector parts = {x};
  if (before != 0) parts.insert(parts.begin(), margin(before));
  if (after != 0) parts.push_back(margin(after));
  return concat(parts, axis);
}

/// Margins that are longer than the axis are errors at run time, as indices out of range.
Tensor pad_from_itself(Program& program, const Tensor& x, int axis, const Extent& before, const Extent& after,
                       PadMode mode) {
  const Extent length = extent_of(x, axis);
  if (mode != PadMode::edge && (mode != PadMode::reflect || is_at_most(before + 1, length) == false ||
                                is_at_most(after + 1, length) == false)) {
    for (const Extent& extent : {length, before, after}) expect_fixed(extent, "pad would repeat the axis");
  }
  const Tensor last = scalar_beside(x, length - 1);
  const Tensor places =
      sub(program, iota_beside(program, x, before + length + after), scalar_beside(x, before));
  const Tensor sources = mode == PadMode::edge
                             ? minimum(program, maximum(program, places, 0), last)
                             : sub(program, last, abs(program, sub(program, last, abs(program, places))));
  return gather(program, x, sources, axis);
}

}  // namespace

Tensor iota_beside(Program& program, const Tensor& other, const Extent& count) {
  Graph graph = Access::graph(Access::state(other));
  return with_extents(iota(graph, program, count.most()), {count});
}

Tensor slice(Program& program, const Tensor& x, int axis, const Extent& begin, const Extent& count,
             std::int64_t step) {
  if (!begin.is_fixed()) {
    const Tensor places =
        add(program, mul(program, iota_beside(program, x, count), step), scalar_beside(x, begin));
    return gather(program, masked(x, axis), places, axis);
  }
  const std::int64_t first = begin.constant();
  const std::int64_t stride = std::max<std::int64_t>(std::min(std::abs(step), x.dim(axis)), 1);
  const std::int64_t room = ceil_div(step > 0 ? x.dim(axis) - first : first + 1, stride);
  const std::int64_t capacity = std::clamp<std::int64_t>(room, 0, std::max<std::int64_t>(count.most(), 0));
  Extents extents = extents_of(x);
  extents[axis] = count;
  const View& view = Access::view(x);
  return with_extents(
      Access::tensor(Access::state(x),
                     {view.source, view.layout.slice(axis, first, capacity, step > 0 ? stride : -stride)}),
      extents);
}

Tensor reverse(Program& program, const Tensor& x, int axis) {
  const Extent length = extent_of(x, axis);
  return length.is_fixed() ? x.flip(axis) : slice(program, x, axis, length - 1, length, -1);
}

Tensor pad(Program& program, const Tensor& x, const Extents& before, const Extents& after, PadMode mode,
           const Operand& value) {
  const auto are_fixed = [](const Extents& extents) {
    return std::ranges::all_of(extents, &Extent::is_fixed);
  };
  if (!has_lengths(x) && are_fixed(before) && are_fixed(after)) {
    const auto numbers = [](const Extents& extents) {
      Shape shape(extents.size());
      std::ranges::transform(extents, shape.begin(), &Extent::constant);
      return shape;
    };
    return plait::pad(program, x, numbers(before), numbers(after), mode, value);
  }
  if (std::ssize(before) != x.rank() || std::ssize(after) != x.rank())
    fail("pad needs two margins for each axis of {}", to_string(extents_of(x)));
  Tensor y = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    y = mode == PadMode::constant ? pad_with_value(y, axis, before[axis], after[axis], value)
                                  : pad_from_itself(program, y, axis, before[axis], after[axis], mode);
  }
  return snapshot(program, y);
}

Tensor nonzero(Program& program, const Tensor& x) {
  const Tensor flags = at_capacity(as_type(program, x, DType::boolean), 0).flatten();
  if (flags.size() == 0) return constant_beside(x, Array::zeros(DType::int64, {0}));
  const Tensor listed = apply(program, std::make_shared<ops::NonZero>(), {flags});
  return with_extent(listed.slice(0, 0, flags.size()), 0, add_length(listed[-1], flags.size()));
}

}  // namespace graph

Tensor head(Program& program, const Tensor& x, int axis, const Tensor& length) {
  axis = normalize_axis(axis, x.rank());
  if (length.size() != 1 || !is_integer(length.dtype()))
    fail("a length must be one integer, not {} {}", length.dtype(), length.shape());
  graph::State& state = *graph::Access::state(x);
  const graph::View& view = graph::view_in(graph::Access::state(x), length);
  // The result of `length_of` is a length already, and so is an input that was used as one before.
  const auto known = std::ranges::find_if(state.scalars, [&](const auto& each) {
    return each.second.source == view.source && each.second.layout.offset == view.layout.offset;
  });
  const bool is_known = known != state.scalars.end();
  const graph::Extent own = graph::extent_of(x, axis);
  const Tensor most = graph::scalar_beside(x, is_known ? graph::least(own, known->first.most()) : own);
  const Tensor number = graph::as_type(program, length, DType::int64).reshape({});
  const Tensor within = minimum(program, maximum(program, number, 0), most);
  graph::fail_if(program, logical_not(program, equal(program, within, number)),
                 fmt::format("head: the length is negative, or more than axis {} of {} has", axis,
                             to_string(graph::extents_of(x))));
  if (is_known) return graph::with_extent(x, axis, known->first);
  const bool is_steady = view.source->kind == graph::Source::Kind::input && length.dtype() == DType::int64;
  return graph::with_extent(x, axis, graph::add_length(is_steady ? number : within, x.dim(axis)));
}

Tensor length_of(const Tensor& x, int axis) { return graph::scalar_beside(x, graph::extent_of(x, axis)); }

Axes open_axes(const Tensor& x) {
  Axes axes = graph::axis_range(0, x.rank());
  std::erase_if(axes, [&](int axis) { return graph::extent_of(x, axis).is_fixed(); });
  return axes;
}

Tensor pad_to_capacity(const Tensor& x, double value) { return graph::at_capacity(x, value); }

}  // namespace plait
