// The order in which ranks decode an assignment. Each rank's factors fall into connected components, which
// decode in rounds. On a tree, a component can break its ties consistently with the rest only if it meets
// earlier choices at just one variable.
#pragma once

#include "bp/border.hpp"

namespace plait::bp {

struct DecodingOrder {
  std::int64_t round_count = 0;
  /// The round in which each variable is decided. Components that share a variable have different rounds.
  std::vector<std::int64_t> rounds{};
  /// The variables that are shared with a component of an earlier round.
  std::vector<std::int32_t> settled{};
};

/// Orders the components of all ranks breadth first. It is collective.
DecodingOrder find_decoding_order(const FactorList& factors, const Border& border);

}  // namespace plait::bp
