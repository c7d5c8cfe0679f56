// Operands have one type and broadcast by NumPy's rules. Either operand of a binary op may be a number.
#pragma once

#include "poplar/Graph.hpp"
#include "poplar/detail/operand.hpp"
#include "poputil/exceptions.hpp"

namespace popops {
namespace expr {
enum class UnaryOpType {
  ABSOLUTE,
  CEIL,
  COS,
  ERF,
  EXPONENT,
  FLOOR,
  INVERSE,
  IS_FINITE,
  LOGARITHM,
  LOGICAL_NOT,
  NEGATE,
  ROUND,
  RSQRT,
  SIGMOID,
  SIGNUM,
  SIN,
  SQRT,
  SQUARE,
  TANH
};
enum class BinaryOpType {
  ADD,
  DIVIDE,
  EQUAL,
  GREATER_THAN,
  GREATER_THAN_EQUAL,
  LOGICAL_AND,
  LOGICAL_OR,
  LESS_THAN,
  LESS_THAN_EQUAL,
  MAXIMUM,
  MINIMUM,
  MULTIPLY,
  NOT_EQUAL,
  POWER,
  REMAINDER,
  SUBTRACT
};
}  // namespace expr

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

/// `a` where `condition` is true, and elsewhere `b`.
PLAIT_API poplar::Tensor select(poplar::Graph& graph, const poplar::Tensor& a, const poplar::Tensor& b,
                                const poplar::Tensor& condition, poplar::program::Sequence& prog,
                                const poplar::DebugContext& debugContext = {},
                                const poplar::OptionFlags& options = {});
PLAIT_API void selectInPlace(poplar::Graph& graph, const poplar::Tensor& a, const poplar::Tensor& b,
                             const poplar::Tensor& condition, poplar::program::Sequence& prog,
                             const poplar::DebugContext& debugContext = {},
                             const poplar::OptionFlags& options = {});

PLAIT_API poplar::Tensor clamp(poplar::Graph& graph, const poplar::Tensor& a, const poplar::Tensor& low,
                               const poplar::Tensor& high, poplar::program::Sequence& prog,
                               const poplar::DebugContext& debugContext = {},
                               const poplar::OptionFlags& options = {});
PLAIT_API void clampInPlace(poplar::Graph& graph, const poplar::Tensor& a, const poplar::Tensor& low,
                            const poplar::Tensor& high, poplar::program::Sequence& prog,
                            const poplar::DebugContext& debugContext = {},
                            const poplar::OptionFlags& options = {});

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

POPOPS_UNARY(abs, ABSOLUTE)
POPOPS_UNARY(ceil, CEIL)
POPOPS_UNARY(cos, COS)
POPOPS_UNARY(erf, ERF)
POPOPS_UNARY(exp, EXPONENT)
POPOPS_UNARY(floor, FLOOR)
POPOPS_UNARY(inv, INVERSE)
POPOPS_UNARY(isFinite, IS_FINITE)
POPOPS_UNARY(log, LOGARITHM)
POPOPS_UNARY(logicalNot, LOGICAL_NOT)
POPOPS_UNARY(neg, NEGATE)
POPOPS_UNARY(round, ROUND)
POPOPS_UNARY(rsqrt, RSQRT)
POPOPS_UNARY(sigmoid, SIGMOID)
POPOPS_UNARY(signum, SIGNUM)
POPOPS_UNARY(sin, SIN)
POPOPS_UNARY(sqrt, SQRT)
POPOPS_UNARY(square, SQUARE)
POPOPS_UNARY(tanh, TANH)

POPOPS_BINARY(add, ADD)
POPOPS_BINARY(div, DIVIDE)
POPOPS_BINARY(eq, EQUAL)
POPOPS_BINARY(gt, GREATER_THAN)
POPOPS_BINARY(gteq, GREATER_THAN_EQUAL)
POPOPS_BINARY(logicalAnd, LOGICAL_AND)
POPOPS_BINARY(logicalOr, LOGICAL_OR)
POPOPS_BINARY(lt, LESS_THAN)
POPOPS_BINARY(lteq, LESS_THAN_EQUAL)
POPOPS_BINARY(max, MAXIMUM)
POPOPS_BINARY(min, MINIMUM)
POPOPS_BINARY(mul, MULTIPLY)
POPOPS_BINARY(neq, NOT_EQUAL)
POPOPS_BINARY(pow, POWER)
POPOPS_BINARY(rem, REMAINDER)
POPOPS_BINARY(sub, SUBTRACT)

#undef POPOPS_UNARY
#undef POPOPS_BINARY

}  // namespace popops
