// The order in which ranks decode an assignment. Their factors fall into connected *pieces*, and on a tree a
// piece breaks its ties to suit the rest only if it meets earlier choices at just one variable.
#pragma once

#include "bp/border.hpp"

namespace plait::bp {

struct Turns {
  std::int64_t count = 0;
  /// Pieces that share a variable have different turns.
  std::vector<std::int64_t> of_variables{};
  /// The variables that are shared with a piece whose turn is earlier.
  std::vector<std::int32_t> settled{};
};

/// Breadth first over the pieces of all ranks. Collective.
Turns take_turns(const FactorList& factors, const Border& border);

}  // namespace plait::bp
