// Element-wise ops and reductions.
#include "ops.hpp"
#include "popops/Cast.hpp"
#include "popops/ElementWise.hpp"
#include "popops/Reduce.hpp"
#include "popops/ScaledAdd.hpp"
#include "poputil/Util.hpp"

namespace popops {
namespace {

using expr::BinaryOpType;
using expr::UnaryOpType;
using plait::DType;
using poplar::DebugContext;
using poplar::Graph;
using poplar::OptionFlags;
using poplar::Tensor;
using poplar::Type;
using poplar::detail::Access;
using poplar::detail::append_ops;
using poplar::detail::fail;
using poplar::detail::mapped_result;
using poplar::detail::scaled;
using poplar::detail::TensorOrNumber;
using poplar::detail::view;
using poplar::detail::widen;
using poplar::program::Sequence;
using poputil::poplibs_error;

/// Poplar rounds halves away from zero, and Plait to the even neighbour.
plait::Tensor round_away(plait::Program& program, const plait::Tensor& x) {
  const plait::Tensor is_tie = equal(program, abs(program, rem(program, x, 1)), 0.5);
  const plait::Tensor away = where(program, less(program, x, 0), floor(program, x), ceil(program, x));
  return where(program, is_tie, away, round(program, x));
}

plait::Tensor signum(plait::Program& program, const plait::Tensor& x) {
  const plait::Tensor positive = cast(program, less(program, 0, x), x.dtype());
  return sub(program, positive, cast(program, less(program, x, 0), x.dtype()));
}

plait::Tensor apply(plait::Program& program, UnaryOpType op, const plait::Tensor& x) {
  switch (op) {
    case UnaryOpType::ABSOLUTE: return abs(program, x);
    case UnaryOpType::CEIL: return ceil(program, x);
    case UnaryOpType::COS: return cos(program, x);
    case UnaryOpType::ERF: return erf(program, x);
    case UnaryOpType::EXPONENT: return exp(program, x);
    case UnaryOpType::FLOOR: return floor(program, x);
    case UnaryOpType::INVERSE: return div(program, 1, x);
    case UnaryOpType::IS_FINITE: return less(program, abs(program, x), INFINITY);
    case UnaryOpType::LOGARITHM: return log(program, x);
    case UnaryOpType::LOGICAL_NOT: return logical_not(program, x);
    case UnaryOpType::NEGATE: return neg(program, x);
    case UnaryOpType::ROUND: return round_away(program, x);
    case UnaryOpType::RSQRT: return div(program, 1, sqrt(program, x));
    case UnaryOpType::SIGMOID: return sigmoid(program, x);
    case UnaryOpType::SIGNUM: return signum(program, x);
    case UnaryOpType::SIN: return sin(program, x);
    case UnaryOpType::SQRT: return sqrt(program, x);
    case UnaryOpType::SQUARE: return mul(program, x, x);
    case UnaryOpType::TANH: return tanh(program, x);
  }
  fail<poplibs_error>("there is no unary op ", static_cast<int>(op));
}

const plait::Tensor& logical_operand(const TensorOrNumber& operand) {
  if (operand.tensor == nullptr) fail<poplibs_error>("a logical op takes tensors, not numbers");
  return view(*operand.tensor);
}

plait::Tensor apply(plait::Program& program, BinaryOpType op, const TensorOrNumber& left,
                    const TensorOrNumber& right) {
  const plait::Operand a = to_operand(left);
  const plait::Operand b = to_operand(right);
  switch (op) {
    case BinaryOpType::ADD: return add(program, a, b);
    case BinaryOpType::DIVIDE: return div(program, a, b);
    case BinaryOpType::EQUAL: return equal(program, a, b);
    case BinaryOpType::GREATER_THAN: return less(program, b, a);
    case BinaryOpType::GREATER_THAN_EQUAL: return less_equal(program, b, a);
    case BinaryOpType::LESS_THAN: return less(program, a, b);
    case BinaryOpType::LESS_THAN_EQUAL: return less_equal(program, a, b);
    case BinaryOpType::LOGICAL_AND:
      return logical_and(program, logical_operand(left), logical_operand(right));
    case BinaryOpType::LOGICAL_OR: return logical_or(program, logical_operand(left), logical_operand(right));
    case BinaryOpType::MAXIMUM: return maximum(program, a, b);
    case BinaryOpType::MINIMUM: return minimum(program, a, b);
    case BinaryOpType::MULTIPLY: return mul(program, a, b);
    case BinaryOpType::NOT_EQUAL: return logical_not(program, equal(program, a, b));
    case BinaryOpType::POWER: return pow(program, a, b);
    case BinaryOpType::REMAINDER: return rem(program, a, b);
    case BinaryOpType::SUBTRACT: return sub(program, a, b);
  }
  fail<poplibs_error>("there is no binary op ", static_cast<int>(op));
}

/// The result of an element-wise op is BOOL, or has the type of its operand.
Tensor result_like(Graph& graph, const plait::Tensor& result, const Tensor& operand) {
  return mapped_result(graph, result,
                       result.dtype() == DType::boolean ? poplar::BOOL : operand.elementType());
}

void store(plait::Program& program, const plait::Tensor& value, const Tensor& into) {
  copy(program, cast(program, value, view(into).dtype()), view(into));
}

plait::Tensor reduce_by(plait::Program& program, Operation op, const plait::Tensor& x,
                        const plait::Axes& axes) {
  using plait::Reduction;
  const auto as_bytes = [&] { return cast(program, cast(program, x, DType::boolean), DType::uint8); };
  switch (op) {
    case Operation::ADD: return reduce(program, Reduction::sum, x, axes);
    case Operation::MUL: return reduce(program, Reduction::product, x, axes);
    case Operation::MIN: return reduce(program, Reduction::min, x, axes);
    case Operation::MAX: return reduce(program, Reduction::max, x, axes);
    case Operation::LOGICAL_AND: return reduce(program, Reduction::min, as_bytes(), axes);
    case Operation::LOGICAL_OR: return reduce(program, Reduction::max, as_bytes(), axes);
    case Operation::SQUARE_ADD: return reduce(program, Reduction::sum, mul(program, x, x), axes);
  }
  fail<poplibs_error>("there is no reduction ", static_cast<int>(op));
}

/// The scaled reduction, in a type wide enough for both `in` and `output`.
plait::Tensor reduce_wide(plait::Program& program, const Tensor& in, const Type& output,
                          const std::vector<std::size_t>& dimensions, const ReduceParams& params) {
  const bool sums = params.op == Operation::ADD || params.op == Operation::SQUARE_ADD;
  if (!sums && (params.update || params.scale.valid()))
    fail<poplibs_error>("only a sum can be scaled or updated");
  plait::Axes axes;
  for (const std::size_t dimension : dimensions) axes.push_back(poplar::detail::to_axis(in, dimension));

  DType wide = std::ranges::max(view(in).dtype(), Access::dtype(output), {}, plait::size_of);
  if (in.elementType().isFloatingPoint() || output.isFloatingPoint()) wide = DType::float32;
  const plait::Tensor result = reduce_by(program, params.op, cast(program, view(in), wide), axes);
  return params.scale.valid() ? scaled(program, result, params.scale) : result;
}

}  // namespace

Tensor map(Graph& graph, UnaryOpType op, const Tensor& a, Sequence& prog, const DebugContext&,
           const OptionFlags&) {
  return append_ops(prog, [&](auto& program) { return result_like(graph, apply(program, op, view(a)), a); });
}

Tensor map(Graph& graph, BinaryOpType op, const TensorOrNumber& a, const TensorOrNumber& b, Sequence& prog,
           const DebugContext&, const OptionFlags&) {
  const plait::Tensor result = append_ops(prog, [&](auto& program) { return apply(program, op, a, b); });
  return result_like(graph, result, a.tensor != nullptr ? *a.tensor : *b.tensor);
}

void mapWithOutput(Graph&, UnaryOpType op, const Tensor& a, const Tensor& out, Sequence& prog,
                   const DebugContext&, const OptionFlags&) {
  append_ops(prog, [&](auto& program) { plait::copy(program, apply(program, op, view(a)), view(out)); });
}

void mapWithOutput(Graph&, BinaryOpType op, const TensorOrNumber& a, const TensorOrNumber& b,
                   const Tensor& out, Sequence& prog, const DebugContext&, const OptionFlags&) {
  append_ops(prog, [&](auto& program) { plait::copy(program, apply(program, op, a, b), view(out)); });
}

Tensor select(Graph& graph, const Tensor& a, const Tensor& b, const Tensor& condition, Sequence& prog,
              const DebugContext&, const OptionFlags&) {
  return append_ops(prog, [&](auto& program) {
    return result_like(graph, plait::where(program, view(condition), view(a), view(b)), a);
  });
}

void selectInPlace(Graph& graph, const Tensor& a, const Tensor& b, const Tensor& condition, Sequence& prog,
                   const DebugContext&, const OptionFlags&) {
  prog.add(poplar::program::Copy(select(graph, a, b, condition, prog), a));
}

Tensor clamp(Graph& graph, const Tensor& a, const Tensor& low, const Tensor& high, Sequence& prog,
             const DebugContext&, const OptionFlags&) {
  return append_ops(prog, [&](auto& program) {
    return result_like(graph, plait::clamp(program, view(a), view(low), view(high)), a);
  });
}

void clampInPlace(Graph& graph, const Tensor& a, const Tensor& low, const Tensor& high, Sequence& prog,
                  const DebugContext&, const OptionFlags&) {
  prog.add(poplar::program::Copy(clamp(graph, a, low, high, prog), a));
}

Tensor cast(Graph& graph, const Tensor& from, const Type& type, Sequence& prog, const DebugContext&) {
  return append_ops(prog, [&](auto& program) {
    return mapped_result(graph, plait::cast(program, view(from), Access::dtype(type)), type);
  });
}

poplar::program::Program cast(Graph&, const Tensor& from, const Tensor& into, const DebugContext&) {
  Sequence prog;
  append_ops(prog, [&](auto& program) { store(program, view(from), into); });
  return prog;
}

void scaledAddTo(Graph&, const Tensor& a, const Tensor& b, const TensorOrNumber& scaleB, Sequence& prog,
                 const DebugContext&, const OptionFlags&) {
  append_ops(prog, [&](auto& program) {
    const plait::Tensor term = scaled(program, view(b), scaleB);
    store(program, plait::add(program, widen(program, view(a)), term), a);
  });
}

void scaledAddTo(Graph&, const Tensor& a, const TensorOrNumber& scaleA, const Tensor& b,
                 const TensorOrNumber& scaleB, Sequence& prog, const DebugContext&, const OptionFlags&) {
  append_ops(prog, [&](auto& program) {
    const plait::Tensor term = scaled(program, view(b), scaleB);
    store(program, plait::add(program, scaled(program, view(a), scaleA), term), a);
  });
}

void scaledSubtractFrom(Graph&, const Tensor& a, const Tensor& b, const TensorOrNumber& scaleB,
                        Sequence& prog, const DebugContext&, const OptionFlags&) {
  append_ops(prog, [&](auto& program) {
    const plait::Tensor term = scaled(program, view(b), scaleB);
    store(program, plait::sub(program, widen(program, view(a)), term), a);
  });
}

Tensor reduce(Graph& graph, const Tensor& in, const std::vector<std::size_t>& dimensions,
              const ReduceParams& params, Sequence& prog, const DebugContext& debugContext,
              const OptionFlags&) {
  return reduce(graph, in, in.elementType(), dimensions, params, prog, debugContext);
}

Tensor reduce(Graph& graph, const Tensor& in, const Type& outputType,
              const std::vector<std::size_t>& dimensions, const ReduceParams& params, Sequence& prog,
              const DebugContext& debugContext, const OptionFlags&) {
  if (params.update) fail<poplibs_error>("there is no output to update: use reduceWithOutput");
  // Over no dimensions, Plait would hand back `in` itself.
  const Tensor source = dimensions.empty() ? poputil::duplicate(graph, in, prog, debugContext) : in;
  return append_ops(prog, [&](auto& program) {
    const plait::Tensor result = reduce_wide(program, source, outputType, dimensions, params);
    return mapped_result(graph, plait::cast(program, result, Access::dtype(outputType)), outputType);
  });
}

void reduceWithOutput(Graph&, const Tensor& in, const Tensor& out, const std::vector<std::size_t>& dimensions,
                      const ReduceParams& params, Sequence& prog, const DebugContext&, const OptionFlags&) {
  append_ops(prog, [&](auto& program) {
    plait::Tensor result =
        reduce_wide(program, in, out.elementType(), dimensions, params).reshape(view(out).shape());
    if (params.update) result = plait::add(program, plait::cast(program, view(out), result.dtype()), result);
    store(program, result, out);
  });
}

}  // namespace popops
