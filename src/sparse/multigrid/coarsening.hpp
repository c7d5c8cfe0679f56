// From one level of smoothed-aggregation multigrid to the next (Vaněk, Mandel and Brezina).
#pragma once

#include <optional>

#include "sparse/multigrid/aggregation.hpp"
#include "sparse/multigrid/modes.hpp"

namespace plait::sparse {

struct Coarsening {
  // On this side of the two maps are the rank's own nodes, and on the other all of Aggregation::aggregates.
  HostMatrix prolongation;
  HostMatrix restriction;
  /// It has an unknown for each mode in each aggregate.
  Distributed matrix;
  Modes modes;
};

/// Empty if the prolongation `is_smoothed` and that makes the next level too dense. Collective.
std::optional<Coarsening> coarsen(const Distributed& a, const Relaxation& relaxation, const Modes& modes,
                                  const Aggregation& aggregation, bool is_smoothed, const Workers& workers);

}  // namespace plait::sparse
