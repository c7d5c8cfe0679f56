// Operands have one type and broadcast by NumPy's rules. Either operand of a binary op may be a number.
#pragma once

#include "poplar/Graph.hpp"
#include "poplar/detail/operand.hpp"
#include "popops/Expr.hpp"
#include "poputil/exceptions.hpp"

namespace popops {

/// Computes an expression in which `expr::_1` is the first of `tensors`, and so on.
PLAIT_API poplar::Tensor map(poplar::Graph& graph, const expr::Expr& expression,
                             const std::vector<poplar::Tensor>& tensors, poplar::program::Sequence& prog,
                             const poplar::DebugContext& debugContext = {},
                             const poplar::OptionFlags& options = {});
PLAIT_API void mapWithOutput(poplar::Graph& graph, const expr::Expr& expression,
                             const std::vector<poplar::Tensor>& tensors, const poplar::Tensor& out,
                             poplar::program::Sequence& prog, const poplar::DebugContext& debugContext = {},
                             const poplar::OptionFlags& options = {});
/// Writes the result to the first tensor.
PLAIT_API void mapInPlace(poplar::Graph& graph, const expr::Expr& expression,
                          const std::vector<poplar::Tensor>& tensors, poplar::program::Sequence& prog,
                          const poplar::DebugContext& debugContext = {},
                          const poplar::OptionFlags& options = {});

// Several expressions at once. All are computed before any result is written.

PLAIT_API std::vector<poplar::Tensor> map(poplar::Graph& graph, const std::vector<expr::Any>& expressions,
                                          const std::vector<poplar::Tensor>& tensors,
                                          poplar::program::Sequence& prog,
                                          const poplar::DebugContext& debugContext = {},
                                          const poplar::OptionFlags& options = {});
PLAIT_API void mapWithOutput(poplar::Graph& graph, const std::vector<expr::Any>& expressions,
                             const std::vector<poplar::Tensor>& tensors,
                             const std::vector<poplar::Tensor>& outs, poplar::program::Sequence& prog,
                             const poplar::DebugContext& debugContext = {},
                             const poplar::OptionFlags& options = {});
PLAIT_API void mapInPlace(poplar::Graph& graph, const std::vector<expr::Any>& expressions,
                          const std::vector<poplar::Tensor>& tensors, poplar::program::Sequence& prog,
                          const poplar::DebugContext& debugContext = {},
                          const poplar::OptionFlags& options = {});

// One op.

PLAIT_API poplar::Tensor map(poplar::Graph& graph, expr::UnaryOpType op, const poplar::Tensor& a,
                             poplar::program::Sequence& prog, const poplar::DebugContext& debugContext = {},
                             const poplar::OptionFlags& options = {});
PLAIT_API poplar::Tensor map(poplar::Graph& graph, expr::BinaryOpType op,
                             const poplar::detail::TensorOrNumber& a, const poplar::detail::TensorOrNumber& b,
                             poplar::program::Sequence& prog, const poplar::DebugContext& debugContext = {},
                             const poplar::OptionFlags& options = {});

PLAIT_API void mapWithOutput(poplar::Graph& graph, expr::UnaryOpType op, const poplar::Tensor& a,
                             const poplar::Tensor& out, poplar::program::Sequence& prog,
                             const poplar::DebugContext& debugContext = {},
                             const poplar::OptionFlags& options = {});
PLAIT_API void mapWithOutput(poplar::Graph& graph, expr::BinaryOpType op,
                             const poplar::detail::TensorOrNumber& a, const poplar::detail::TensorOrNumber& b,
                             const poplar::Tensor& out, poplar::program::Sequence& prog,
                             const poplar::DebugContext& debugContext = {},
                             const poplar::OptionFlags& options = {});

inline void mapInPlace(poplar::Graph& graph, expr::UnaryOpType op, const poplar::Tensor& a,
                       poplar::program::Sequence& prog, const poplar::DebugContext& debugContext = {},
                       const poplar::OptionFlags& options = {}) {
  mapWithOutput(graph, op, a, a, prog, debugContext, options);
}
inline void mapInPlace(poplar::Graph& graph, expr::BinaryOpType op, const poplar::Tensor& a,
                       const poplar::detail::TensorOrNumber& b, poplar::program::Sequence& prog,
                       const poplar::DebugContext& debugContext = {},
                       const poplar::OptionFlags& options = {}) {
  mapWithOutput(graph, op, a, b, a, prog, debugContext, options);
}

inline poplar::Tensor map(poplar::Graph& graph, expr::TernaryOpType op, const poplar::Tensor& a,
                          const poplar::Tensor& b, const poplar::Tensor& c, poplar::program::Sequence& prog,
                          const poplar::DebugContext& debugContext = {},
                          const poplar::OptionFlags& options = {}) {
  return map(graph, expr::TernaryOp(op, expr::_1, expr::_2, expr::_3), {a, b, c}, prog, debugContext,
             options);
}
inline void mapWithOutput(poplar::Graph& graph, expr::TernaryOpType op, const poplar::Tensor& a,
                          const poplar::Tensor& b, const poplar::Tensor& c, const poplar::Tensor& out,
                          poplar::program::Sequence& prog, const poplar::DebugContext& debugContext = {},
                          const poplar::OptionFlags& options = {}) {
  mapWithOutput(graph, expr::TernaryOp(op, expr::_1, expr::_2, expr::_3), {a, b, c}, out, prog, debugContext,
                options);
}
inline void mapInPlace(poplar::Graph& graph, expr::TernaryOpType op, const poplar::Tensor& a,
                       const poplar::Tensor& b, const poplar::Tensor& c, poplar::program::Sequence& prog,
                       const poplar::DebugContext& debugContext = {},
                       const poplar::OptionFlags& options = {}) {
  mapWithOutput(graph, op, a, b, c, a, prog, debugContext, options);
}

// Each op also has three names of its own, such as add, addInPlace and addWithOutput.

#define POPOPS_UNARY(name, op)                                                                               \
  inline poplar::Tensor name(poplar::Graph& graph, const poplar::Tensor& a, poplar::program::Sequence& prog, \
                             const poplar::DebugContext& debugContext = {},                                  \
                             const poplar::OptionFlags& options = {}) {                                      \
    return map(graph, expr::UnaryOpType::op, a, prog, debugContext, options);                                \
  }                                                                                                          \
  inline void name##InPlace(poplar::Graph& graph, const poplar::Tensor& a, poplar::program::Sequence& prog,  \
                            const poplar::DebugContext& debugContext = {},                                   \
                            const poplar::OptionFlags& options = {}) {                                       \
    mapInPlace(graph, expr::UnaryOpType::op, a, prog, debugContext, options);                                \
  }                                                                                                          \
  inline void name##WithOutput(poplar::Graph& graph, const poplar::Tensor& a, const poplar::Tensor& out,     \
                               poplar::program::Sequence& prog,                                              \
                               const poplar::DebugContext& debugContext = {},                                \
                               const poplar::OptionFlags& options = {}) {                                    \
    mapWithOutput(graph, expr::UnaryOpType::op, a, out, prog, debugContext, options);                        \
  }

#define POPOPS_BINARY(name, op)                                                                            \
  inline poplar::Tensor name(poplar::Graph& graph, const poplar::detail::TensorOrNumber& a,                \
                             const poplar::detail::TensorOrNumber& b, poplar::program::Sequence& prog,     \
                             const poplar::DebugContext& debugContext = {},                                \
                             const poplar::OptionFlags& options = {}) {                                    \
    return map(graph, expr::BinaryOpType::op, a, b, prog, debugContext, options);                          \
  }                                                                                                        \
  inline void name##InPlace(poplar::Graph& graph, const poplar::Tensor& a,                                 \
                            const poplar::detail::TensorOrNumber& b, poplar::program::Sequence& prog,      \
                            const poplar::DebugContext& debugContext = {},                                 \
                            const poplar::OptionFlags& options = {}) {                                     \
    mapInPlace(graph, expr::BinaryOpType::op, a, b, prog, debugContext, options);                          \
  }                                                                                                        \
  inline void name##WithOutput(                                                                            \
      poplar::Graph& graph, const poplar::detail::TensorOrNumber& a,                                       \
      const poplar::detail::TensorOrNumber& b, const poplar::Tensor& out, poplar::program::Sequence& prog, \
      const poplar::DebugContext& debugContext = {}, const poplar::OptionFlags& options = {}) {            \
    mapWithOutput(graph, expr::BinaryOpType::op, a, b, out, prog, debugContext, options);                  \
  }

#define POPOPS_TERNARY(name, op)                                                                       \
  inline poplar::Tensor name(poplar::Graph& graph, const poplar::Tensor& a, const poplar::Tensor& b,   \
                             const poplar::Tensor& c, poplar::program::Sequence& prog,                 \
                             const poplar::DebugContext& debugContext = {},                            \
                             const poplar::OptionFlags& options = {}) {                                \
    return map(graph, expr::TernaryOpType::op, a, b, c, prog, debugContext, options);                  \
  }                                                                                                    \
  inline void name##InPlace(poplar::Graph& graph, const poplar::Tensor& a, const poplar::Tensor& b,    \
                            const poplar::Tensor& c, poplar::program::Sequence& prog,                  \
                            const poplar::DebugContext& debugContext = {},                             \
                            const poplar::OptionFlags& options = {}) {                                 \
    mapInPlace(graph, expr::TernaryOpType::op, a, b, c, prog, debugContext, options);                  \
  }                                                                                                    \
  inline void name##WithOutput(                                                                        \
      poplar::Graph& graph, const poplar::Tensor& a, const poplar::Tensor& b, const poplar::Tensor& c, \
      const poplar::Tensor& out, poplar::program::Sequence& prog,                                      \
      const poplar::DebugContext& debugContext = {}, const poplar::OptionFlags& options = {}) {        \
    mapWithOutput(graph, expr::TernaryOpType::op, a, b, c, out, prog, debugContext, options);          \
  }

POPOPS_UNARY(abs, ABSOLUTE)
POPOPS_UNARY(asin, ASIN)
POPOPS_UNARY(bitwiseNot, BITWISE_NOT)
POPOPS_UNARY(cbrt, CBRT)
POPOPS_UNARY(ceil, CEIL)
POPOPS_UNARY(cos, COS)
POPOPS_UNARY(countLeadingZeros, COUNT_LEADING_ZEROS)
POPOPS_UNARY(erf, ERF)
POPOPS_UNARY(exp, EXPONENT)
POPOPS_UNARY(exp2, EXPONENT2)
POPOPS_UNARY(expm1, EXPONENT_MINUS_ONE)
POPOPS_UNARY(floor, FLOOR)
POPOPS_UNARY(geluErf, GELU_ERF)
POPOPS_UNARY(inv, INVERSE)
POPOPS_UNARY(isFinite, IS_FINITE)
POPOPS_UNARY(log, LOGARITHM)
POPOPS_UNARY(log1p, LOGARITHM_ONE_PLUS)
POPOPS_UNARY(logicalNot, LOGICAL_NOT)
POPOPS_UNARY(nearbyint, NEARBY_INT)
POPOPS_UNARY(neg, NEGATE)
POPOPS_UNARY(popcount, POPCOUNT)
POPOPS_UNARY(round, ROUND)
POPOPS_UNARY(rsqrt, RSQRT)
POPOPS_UNARY(sigmoid, SIGMOID)
POPOPS_UNARY(signum, SIGNUM)
POPOPS_UNARY(sin, SIN)
POPOPS_UNARY(sqrt, SQRT)
POPOPS_UNARY(square, SQUARE)
POPOPS_UNARY(tan, TAN)
POPOPS_UNARY(tanh, TANH)

POPOPS_BINARY(add, ADD)
POPOPS_BINARY(atan2, ATAN2)
POPOPS_BINARY(bitwiseAnd, BITWISE_AND)
POPOPS_BINARY(bitwiseOr, BITWISE_OR)
POPOPS_BINARY(bitwiseXnor, BITWISE_XNOR)
POPOPS_BINARY(bitwiseXor, BITWISE_XOR)
POPOPS_BINARY(div, DIVIDE)
POPOPS_BINARY(eq, EQUAL)
POPOPS_BINARY(gt, GREATER_THAN)
POPOPS_BINARY(gteq, GREATER_THAN_EQUAL)
POPOPS_BINARY(invStdDevToVariance, INV_STD_DEV_TO_VARIANCE)
POPOPS_BINARY(lt, LESS_THAN)
POPOPS_BINARY(lteq, LESS_THAN_EQUAL)
POPOPS_BINARY(logicalAnd, LOGICAL_AND)
POPOPS_BINARY(logicalOr, LOGICAL_OR)
POPOPS_BINARY(max, MAXIMUM)
POPOPS_BINARY(min, MINIMUM)
POPOPS_BINARY(mul, MULTIPLY)
POPOPS_BINARY(neq, NOT_EQUAL)
POPOPS_BINARY(pow, POWER)
POPOPS_BINARY(rem, REMAINDER)
POPOPS_BINARY(shiftLeft, SHIFT_LEFT)
POPOPS_BINARY(shiftRight, SHIFT_RIGHT)
POPOPS_BINARY(shiftRightSignExtend, SHIFT_RIGHT_SIGN_EXTEND)
POPOPS_BINARY(sub, SUBTRACT)
POPOPS_BINARY(varianceToInvStdDev, VARIANCE_TO_INV_STD_DEV)

POPOPS_TERNARY(clamp, CLAMP)
/// `a` where `c` is true, and elsewhere `b`.
POPOPS_TERNARY(select, SELECT)

#undef POPOPS_UNARY
#undef POPOPS_BINARY
#undef POPOPS_TERNARY

}  // namespace popops
