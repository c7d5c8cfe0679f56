#include "ops/pad.hpp"

#include "base/shape.hpp"
#include "graph/front_end.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/views.hpp"

namespace plait {
namespace {

ops::Pad::Mode op_mode(PadMode mode) {
  switch (mode) {
    case PadMode::edge: return ops::Pad::Mode::edge;
    case PadMode::reflect: return ops::Pad::Mode::reflect;
    case PadMode::wrap: return ops::Pad::Mode::wrap;
    case PadMode::symmetric: return ops::Pad::Mode::symmetric;
    case PadMode::constant: break;
  }
  return ops::Pad::Mode::constant;
}

}  // namespace

Tensor graph::pad_axis(const Tensor& x, int axis, std::int64_t before, std::int64_t after,
                       const Operand& fill) {
  const auto margin = [&](std::int64_t extent) {
    return graph::to_tensor(fill, x).broadcast_to(splice(x.shape(), axis, axis + 1, {extent}));
  };
  std::vector<Tensor> parts;
  if (before > 0) parts.push_back(margin(before));
  parts.push_back(x);
  if (after > 0) parts.push_back(margin(after));
  return concat(parts, axis);
}

Tensor pad(Program& program, const Tensor& x, const Shape& before, const Shape& after, PadMode mode,
           const Operand& value) {
  if (graph::has_lengths(x))
    return graph::pad(program, x, graph::to_extents(before), graph::to_extents(after), mode, value);
  std::vector operands = {x};
  if (mode == PadMode::constant) operands.push_back(graph::to_tensor(value, x));
  return graph::apply(program, std::make_shared<ops::Pad>(op_mode(mode), before, after), operands);
}

}  // namespace plait
