#pragma once

#include <optional>
#include <string>

#include "sparse/solvers/criterion.hpp"
#include "sparse/solvers/krylov.hpp"

namespace plait::sparse {

/// Tensors, so that they can change without recompiling.
struct Goal {
  Value rtol;
  Value max_iter;  ///< int64.
  /// Of a square system that may be badly scaled.
  std::optional<Scales> scales{};
};

struct Outcome : SolutionTensors {
  /// As in Criterion::Verdict. Without Scales it is false, and the caller must bound the rounding errors.
  Tensor is_in_doubt;
};

/// Appends a whole solve by an iterative method. `history_stream` is as in SolveInputs.
Outcome append_rounds(Method method, const System& system, const Value& b, const Value& x0, const Goal& goal,
                      const std::string& history_stream);

}  // namespace plait::sparse
