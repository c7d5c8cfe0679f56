// Groups the nodes of one level of multigrid into those of the next.
#pragma once

#include <vector>

#include "sparse/multigrid/relaxation.hpp"

namespace plait::sparse {

/// Collective.
struct Aggregation {
  Aggregation(const Distributed& a, const Relaxation& relaxation, int modes, const Workers& workers);

  /// For each entry: 0 if it couples two nodes weakly, and up to 255 for the strongest in its row.
  RawVector<std::uint8_t> strengths;
  /// The aggregates that the rank's columns are in.
  std::shared_ptr<const ColumnMap> aggregates;
  /// For each column, its place among those; -1 if it has no strong coupling, and relaxation solves for it.
  std::vector<std::int32_t> of;
};

}  // namespace plait::sparse
