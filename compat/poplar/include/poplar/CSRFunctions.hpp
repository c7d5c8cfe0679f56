// Arithmetic is the host's: it rounds to the nearest, and gives an infinity or a NaN where an IPU could trap.
#pragma once

#include "poplar/Graph.hpp"

namespace poplar {

struct FloatingPointBehaviour {
  FloatingPointBehaviour() = default;
  FloatingPointBehaviour(bool invalid, bool divideByZero, bool overflow, bool stochastic, bool nanOnOverflow)
      : inv(invalid), div0(divideByZero), oflo(overflow), esr(stochastic), nanoo(nanOnOverflow) {}

  bool inv = true;    ///< Trap an invalid operation.
  bool div0 = true;   ///< Trap a division by zero.
  bool oflo = true;   ///< Trap an overflow.
  bool esr = true;    ///< Round HALF stochastically.
  bool nanoo = true;  ///< Give a NaN, and not the largest number, when a HALF overflows.
};

/// Only HALF could be rounded stochastically, so compiling a request for it fails if the Graph has any HALF.
PLAIT_API void setStochasticRounding(Graph& graph, program::Sequence& prog, bool behaviour,
                                     const DebugContext& debugContext = {});
/// Likewise for `esr`. Compiling a request for a trap warns, on standard error, that there will be none.
PLAIT_API void setFloatingPointBehaviour(Graph& graph, program::Sequence& prog,
                                         const FloatingPointBehaviour& behaviour,
                                         const DebugContext& debugContext = {});

}  // namespace poplar
