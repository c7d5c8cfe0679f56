// Padding with a constant is a concatenation, and padding with a tensor's own elements is a gather.
#include <algorithm>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/shape.hpp"
#include "graph/front_end.hpp"
#include "graph/indexing.hpp"
#include "graph/views.hpp"
#include "ops/movement.hpp"

namespace plait {
namespace {

/// `x` between those of its margins along `axis` that are not empty.
std::vector<Tensor> between_margins(const Tensor& x, int axis, std::int64_t before, std::int64_t after,
                                    const Operand& fill) {
  const auto margin = [&](std::int64_t extent) {
    return graph::to_tensor(fill, x).broadcast_to(splice(x.shape(), axis, axis + 1, {extent}));
  };
  std::vector<Tensor> parts;
  if (before > 0) parts.push_back(margin(before));
  parts.push_back(x);
  if (after > 0) parts.push_back(margin(after));
  return parts;
}

/// The position inside an axis whose element goes to `position`, which may lie outside it.
std::int64_t pad_source(PadMode mode, std::int64_t position, std::int64_t extent) {
  if (mode == PadMode::edge || extent == 1) return std::clamp<std::int64_t>(position, 0, extent - 1);
  const auto modulo = [&](std::int64_t period) { return (position % period + period) % period; };
  if (mode == PadMode::wrap) return modulo(extent);
  if (mode == PadMode::symmetric) return std::min(modulo(2 * extent), 2 * extent - 1 - modulo(2 * extent));
  return std::min(modulo(2 * extent - 2), 2 * extent - 2 - modulo(2 * extent - 2));
}

void check_widths(std::string_view side, const Shape& widths, const Tensor& x) {
  const auto in_range = [](std::int64_t width) { return width >= 0 && width <= limits::kElements; };
  if (std::ssize(widths) != x.rank() || !std::ranges::all_of(widths, in_range)) {
    fail("pad needs a width from 0 to {} {} each axis of {}, not {}", limits::kElements, side, x.shape(),
         widths);
  }
}

}  // namespace

Tensor graph::pad_axis(const Tensor& x, int axis, std::int64_t before, std::int64_t after,
                       const Operand& fill) {
  return concat(between_margins(x, axis, before, after, fill), axis);
}

Tensor pad(Program& program, const Tensor& x, const Shape& before, const Shape& after, PadMode mode,
           const Operand& value) {
  check_widths("before", before, x);
  check_widths("after", after, x);
  const Tensor fill = graph::to_tensor(value, x);
  if (mode == PadMode::constant && (fill.dtype() != x.dtype() || fill.rank() != 0))
    fail("pad needs a {} scalar to fill with, not {} {}", x.dtype(), fill.dtype(), fill.shape());

  Tensor y = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] + after[axis] == 0) continue;
    if (mode == PadMode::constant) {
      y = graph::apply(program, std::make_shared<ops::Concat>(axis),
                       between_margins(y, axis, before[axis], after[axis], fill));
      continue;
    }
    const std::int64_t extent = x.dim(axis);
    if (extent == 0) fail("axis {} of {} has no elements to pad with", axis, x.shape());
    y = graph::pick(program, y, axis, before[axis] + extent + after[axis],
                    [&](std::int64_t i) { return pad_source(mode, i - before[axis], extent); });
  }
  return y.shape() == x.shape() ? cast(program, x, x.dtype()) : y;  // a result is never the operand itself
}

}  // namespace plait
