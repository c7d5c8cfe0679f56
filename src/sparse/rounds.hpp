#pragma once

#include <string>

#include "sparse/krylov.hpp"

namespace plait::sparse {

/// Tensors, so that they can change without recompiling.
struct Goal {
  Value rtol;
  Value max_iter;  ///< int64.
};

/// Appends a whole solve by an iterative method. `history_stream` is as in SolveInputs.
SolutionTensors append_rounds(Method method, const System& system, const Value& b, const Value& x0,
                              const Goal& goal, const std::string& history_stream);

}  // namespace plait::sparse
