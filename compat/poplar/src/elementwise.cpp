// popops' element-wise ops and expressions.
#include <numbers>

#include "libraries.hpp"
#include "popops/ElementWise.hpp"

namespace popops {
namespace {

using expr::BinaryOpType;
using expr::TernaryOpType;
using expr::UnaryOpType;
using plait::DType;
using Node = expr::Expr::Node;
using Kind = expr::Expr::Kind;

/// Poplar rounds halves away from zero, and Plait to the even neighbour.
Tensor round_away(Sequence& prog, const Tensor& x) {
  const Tensor is_tie = op::equal(prog, op::abs(prog, op::rem(prog, x, 1)), 0.5);
  const Tensor away = op::where(prog, op::less(prog, x, 0), op::floor(prog, x), op::ceil(prog, x));
  return op::where(prog, is_tie, away, op::round(prog, x));
}

Tensor sign_of(Sequence& prog, const Tensor& x) {
  const Tensor positive = op::cast(prog, op::less(prog, 0, x), view(x).dtype());
  return op::sub(prog, positive, op::cast(prog, op::less(prog, x, 0), view(x).dtype()));
}

/// A third is too coarse in FLOAT: the cube root of 27 would not be 3.
Tensor cube_root(Sequence& prog, const Tensor& x) {
  const Tensor wide = op::cast(prog, op::abs(prog, x), DType::float64);
  const Tensor root = op::cast(prog, op::pow(prog, wide, 1.0 / 3), view(x).dtype());
  return op::where(prog, op::less(prog, x, 0), op::neg(prog, root), root);
}

Tensor gelu_by_erf(Sequence& prog, const Tensor& x) {
  const Tensor twice_share = op::add(prog, op::erf(prog, op::mul(prog, x, std::numbers::sqrt2 / 2)), 1);
  return op::mul(prog, op::mul(prog, x, 0.5), twice_share);
}

/// Plait shifts only unsigned integers.
Tensor as_unsigned(Sequence& prog, const Tensor& x) {
  if (x.elementType().isFloatingPoint())
    fail<poplibs_error>("only integers have bits, not ", x.elementType());
  constexpr std::array kUnsigned = {DType::uint8, DType::uint16, DType::uint32, DType::uint64};
  return op::cast(prog, x, kUnsigned.at(std::countr_zero(size_of(view(x).dtype()))));
}

/// `x` shifted right by each count that is less than its width, along a new last dimension.
Tensor every_shift(Graph& graph, Sequence& prog, const Tensor& x) {
  const Tensor bits = as_unsigned(prog, x.expand({x.rank()}));
  const DType dtype = view(bits).dtype();
  return op::shift_right(prog, bits, op::cast(prog, counting(graph, CHAR_BIT * size_of(dtype)), dtype));
}

Tensor apply(Graph& graph, Sequence& prog, UnaryOpType type, const Tensor& x) {
  const auto count = [&](const Tensor& ones) {
    return sum(prog, op::cast(prog, ones, view(x).dtype()), {-1});
  };
  switch (type) {
    case UnaryOpType::ABSOLUTE: return op::abs(prog, x);
    case UnaryOpType::ASIN: return op::asin(prog, x);
    case UnaryOpType::BITWISE_NOT: return op::bitwise_xor(prog, x, scalar(graph, x.elementType(), -1));
    case UnaryOpType::CBRT: return cube_root(prog, x);
    case UnaryOpType::CEIL: return op::ceil(prog, x);
    case UnaryOpType::COS: return op::cos(prog, x);
    case UnaryOpType::COUNT_LEADING_ZEROS: return count(op::equal(prog, every_shift(graph, prog, x), 0));
    case UnaryOpType::ERF: return op::erf(prog, x);
    case UnaryOpType::EXPONENT: return op::exp(prog, x);
    case UnaryOpType::EXPONENT2: return op::pow(prog, 2, x);
    case UnaryOpType::EXPONENT_MINUS_ONE: return op::expm1(prog, x);
    case UnaryOpType::FLOOR: return op::floor(prog, x);
    case UnaryOpType::GELU_ERF: return gelu_by_erf(prog, x);
    case UnaryOpType::INVERSE: return op::div(prog, 1, x);
    case UnaryOpType::IS_FINITE: return op::less(prog, op::abs(prog, x), INFINITY);
    case UnaryOpType::IS_INF: return op::equal(prog, op::abs(prog, x), INFINITY);
    case UnaryOpType::IS_NAN: return op::logical_not(prog, op::equal(prog, x, x));
    case UnaryOpType::LOGARITHM: return op::log(prog, x);
    case UnaryOpType::LOGARITHM_ONE_PLUS: return op::log1p(prog, x);
    case UnaryOpType::LOGICAL_NOT: return op::logical_not(prog, x);
    case UnaryOpType::NEARBY_INT: return op::round(prog, x);
    case UnaryOpType::NEGATE: return op::neg(prog, x);
    case UnaryOpType::POPCOUNT: return count(op::bitwise_and(prog, every_shift(graph, prog, x), 1));
    case UnaryOpType::RELU: return op::relu(prog, x);
    case UnaryOpType::ROUND: return round_away(prog, x);
    case UnaryOpType::RSQRT: return op::div(prog, 1, op::sqrt(prog, x));
    case UnaryOpType::SIGMOID: return op::sigmoid(prog, x);
    case UnaryOpType::SIGNUM: return sign_of(prog, x);
    case UnaryOpType::SIN: return op::sin(prog, x);
    case UnaryOpType::SQRT: return op::sqrt(prog, x);
    case UnaryOpType::SQUARE: return op::mul(prog, x, x);
    case UnaryOpType::TAN: return op::tan(prog, x);
    case UnaryOpType::TANH: return op::tanh(prog, x);
    case UnaryOpType::TRUNC:
      return op::where(prog, op::less(prog, x, 0), op::ceil(prog, x), op::floor(prog, x));
  }
  fail<poplibs_error>("there is no unary op ", static_cast<int>(type));
}

const Tensor& the_tensor(const TensorOrNumber& a, const TensorOrNumber& b) {
  if (!a.is_tensor && !b.is_tensor) fail<poplibs_error>("one operand must be a tensor");
  return a.is_tensor ? a.tensor : b.tensor;
}

Tensor apply(Graph& graph, Sequence& prog, BinaryOpType type, const TensorOrNumber& a,
             const TensorOrNumber& b) {
  const Type element = the_tensor(a, b).elementType();
  const auto tensor = [&](const TensorOrNumber& x) {
    return x.is_tensor ? x.tensor : scalar(graph, element, x.number);
  };
  const auto invert = [&](const Tensor& x) { return apply(graph, prog, UnaryOpType::BITWISE_NOT, x); };
  const auto shift = [&](const auto& direction, const Tensor& x) {
    return op::cast(prog, direction(prog, as_unsigned(prog, x), as_unsigned(prog, tensor(b))),
                    view(x).dtype());
  };
  switch (type) {
    case BinaryOpType::ADD: return op::add(prog, a, b);
    case BinaryOpType::ATAN2: return op::atan2(prog, a, b);
    case BinaryOpType::BITWISE_AND: return op::bitwise_and(prog, tensor(a), tensor(b));
    case BinaryOpType::BITWISE_OR: return op::bitwise_or(prog, tensor(a), tensor(b));
    case BinaryOpType::BITWISE_XNOR: return invert(op::bitwise_xor(prog, tensor(a), tensor(b)));
    case BinaryOpType::BITWISE_XOR: return op::bitwise_xor(prog, tensor(a), tensor(b));
    case BinaryOpType::DIVIDE: return op::div(prog, a, b);
    case BinaryOpType::EQUAL: return op::equal(prog, a, b);
    case BinaryOpType::GREATER_THAN: return op::less(prog, b, a);
    case BinaryOpType::GREATER_THAN_EQUAL: return op::less_equal(prog, b, a);
    case BinaryOpType::INV_STD_DEV_TO_VARIANCE:
      return op::sub(prog, op::div(prog, 1, op::mul(prog, tensor(a), a)), b);
    case BinaryOpType::LESS_THAN: return op::less(prog, a, b);
    case BinaryOpType::LESS_THAN_EQUAL: return op::less_equal(prog, a, b);
    case BinaryOpType::LOGICAL_AND: return op::logical_and(prog, tensor(a), tensor(b));
    case BinaryOpType::LOGICAL_OR: return op::logical_or(prog, tensor(a), tensor(b));
    case BinaryOpType::MAXIMUM: return op::maximum(prog, a, b);
    case BinaryOpType::MINIMUM: return op::minimum(prog, a, b);
    case BinaryOpType::MULTIPLY: return op::mul(prog, a, b);
    case BinaryOpType::NOT_EQUAL: return op::logical_not(prog, op::equal(prog, a, b));
    case BinaryOpType::POWER: return op::pow(prog, a, b);
    case BinaryOpType::REMAINDER: return op::rem(prog, a, b);
    case BinaryOpType::SHIFT_LEFT: return shift(op::shift_left, tensor(a));
    case BinaryOpType::SHIFT_RIGHT: return shift(op::shift_right, tensor(a));
    case BinaryOpType::SHIFT_RIGHT_SIGN_EXTEND: {
      const Tensor x = tensor(a);
      return op::where(prog, op::less(prog, x, 0), invert(shift(op::shift_right, invert(x))),
                       shift(op::shift_right, x));
    }
    case BinaryOpType::SUBTRACT: return op::sub(prog, a, b);
    case BinaryOpType::VARIANCE_TO_INV_STD_DEV:
      return apply(graph, prog, UnaryOpType::RSQRT, op::add(prog, a, b));
  }
  fail<poplibs_error>("there is no binary op ", static_cast<int>(type));
}

/// The result of an element-wise op is BOOL, or has the type of its operand.
Tensor typed_like(const Tensor& result, const Tensor& operand) {
  return result.elementType() == BOOL ? result
                                      : Access::tensor(Access::handle(result), operand.elementType());
}

Tensor map_result(Graph& graph, const Tensor& result) { return mapped(graph, result, result.elementType()); }

/// Whether an expression's type is its own, and not taken from the operand beside it.
bool has_type(const Node& node) {
  if (node.kind == Kind::placeholder || node.kind == Kind::cast) return true;
  const bool selects =
      node.kind == Kind::ternary && static_cast<TernaryOpType>(node.code) == TernaryOpType::SELECT;
  return std::ranges::any_of(std::span(node.operands).first(selects ? 2 : node.operands.size()),
                             [](const auto& operand) { return has_type(*operand); });
}

struct Evaluation {
  /// Constants take the type `beside`, if there is one. BOOL says nothing of them, since they may be
  /// compared.
  Tensor of(const Node& node, std::optional<Type> beside = {}) {
    switch (node.kind) {
      case Kind::constant: return scalar(graph, beside.value_or(node.type), node.number);
      case Kind::placeholder:
        if (node.code < 1 || node.code > tensors.size())
          fail<poplibs_error>("the expression uses _", node.code, ", but there are ", tensors.size(),
                              " tensors");
        return tensors[node.code - 1];
      case Kind::cast:
        return Access::tensor(Access::handle(op::cast(prog, of(*node.operands[0]), Access::dtype(node.type))),
                              node.type);
      default: break;
    }
    if (beside == BOOL) beside.reset();
    const auto ternary = static_cast<TernaryOpType>(node.code);
    const bool selects = node.kind == Kind::ternary && ternary == TernaryOpType::SELECT;
    const std::vector<Tensor> x =
        alike(std::span(node.operands).first(selects ? 2 : node.operands.size()), beside);
    if (node.kind == Kind::unary)
      return typed_like(apply(graph, prog, static_cast<UnaryOpType>(node.code), x[0]), x[0]);
    if (node.kind == Kind::binary)
      return typed_like(apply(graph, prog, static_cast<BinaryOpType>(node.code), x[0], x[1]), x[0]);
    return typed_like(
        selects ? op::where(prog, of(*node.operands[2]), x[0], x[1]) : op::clamp(prog, x[0], x[1], x[2]),
        x[0]);
  }

  /// Operands of one type: first those that have it, and then those that take it.
  std::vector<Tensor> alike(std::span<const std::shared_ptr<const Node>> operands, std::optional<Type> type) {
    std::vector<Tensor> values(operands.size());
    for (const bool is_typed : {true, false}) {
      for (std::size_t i = 0; i < operands.size(); ++i) {
        if (has_type(*operands[i]) != is_typed) continue;
        values[i] = of(*operands[i], type);
        type = values[i].elementType();
      }
    }
    return values;
  }

  Graph& graph;
  Sequence& prog;
  const std::vector<Tensor>& tensors;
};

/// A tensor that shares its elements with none of `tensors`.
Tensor evaluate(Graph& graph, Sequence& prog, const expr::Expr& expression,
                const std::vector<Tensor>& tensors, const std::optional<Type>& wanted = {}) {
  const Node& root = *expression.node();
  const Tensor value = Evaluation{graph, prog, tensors}.of(root, wanted);
  return root.operands.empty() ? typed_like(op::cast(prog, value, view(value).dtype()), value) : value;
}

}  // namespace

Tensor map(Graph& graph, const expr::Expr& expression, const std::vector<Tensor>& tensors, Sequence& prog,
           const DebugContext&, const OptionFlags&) {
  return map_result(graph, evaluate(graph, prog, expression, tensors));
}

void mapWithOutput(Graph& graph, const expr::Expr& expression, const std::vector<Tensor>& tensors,
                   const Tensor& out, Sequence& prog, const DebugContext&, const OptionFlags&) {
  mapWithOutput(graph, std::vector<expr::Any>{expression}, tensors, std::vector{out}, prog);
}

void mapInPlace(Graph& graph, const expr::Expr& expression, const std::vector<Tensor>& tensors,
                Sequence& prog, const DebugContext&, const OptionFlags&) {
  mapInPlace(graph, std::vector<expr::Any>{expression}, tensors, prog);
}

std::vector<Tensor> map(Graph& graph, const std::vector<expr::Any>& expressions,
                        const std::vector<Tensor>& tensors, Sequence& prog, const DebugContext&,
                        const OptionFlags&) {
  std::vector<Tensor> results;
  results.reserve(expressions.size());
  for (const expr::Expr& expression : expressions) results.push_back(map(graph, expression, tensors, prog));
  return results;
}

void mapWithOutput(Graph& graph, const std::vector<expr::Any>& expressions,
                   const std::vector<Tensor>& tensors, const std::vector<Tensor>& outs, Sequence& prog,
                   const DebugContext&, const OptionFlags&) {
  if (outs.size() != expressions.size())
    fail<poplibs_error>(expressions.size(), " expressions cannot be written to ", outs.size(), " tensors");
  std::vector<Tensor> results(outs.size());
  for (std::size_t i = 0; i < outs.size(); ++i)
    results[i] = evaluate(graph, prog, expressions[i], tensors, outs[i].elementType());
  for (std::size_t i = 0; i < outs.size(); ++i) assign(prog, results[i], outs[i]);
}

void mapInPlace(Graph& graph, const std::vector<expr::Any>& expressions, const std::vector<Tensor>& tensors,
                Sequence& prog, const DebugContext&, const OptionFlags&) {
  std::vector<Tensor> outs = tensors;
  outs.resize(std::min(outs.size(), expressions.size()));
  mapWithOutput(graph, expressions, tensors, outs, prog);
}

Tensor map(Graph& graph, UnaryOpType op, const Tensor& a, Sequence& prog, const DebugContext&,
           const OptionFlags&) {
  return map_result(graph, typed_like(apply(graph, prog, op, a), a));
}

Tensor map(Graph& graph, BinaryOpType op, const TensorOrNumber& a, const TensorOrNumber& b, Sequence& prog,
           const DebugContext&, const OptionFlags&) {
  return map_result(graph, typed_like(apply(graph, prog, op, a, b), the_tensor(a, b)));
}

void mapWithOutput(Graph& graph, UnaryOpType op, const Tensor& a, const Tensor& out, Sequence& prog,
                   const DebugContext&, const OptionFlags&) {
  assign(prog, apply(graph, prog, op, a), out);
}

void mapWithOutput(Graph& graph, BinaryOpType op, const TensorOrNumber& a, const TensorOrNumber& b,
                   const Tensor& out, Sequence& prog, const DebugContext&, const OptionFlags&) {
  assign(prog, apply(graph, prog, op, a, b), out);
}

}  // namespace popops
