// The levels of multigrid as set-up leaves them, in float64 on the host.
#pragma once

#include <deque>
#include <memory>

#include "sparse/multigrid/coarsening.hpp"
#include "sparse/multigrid/multigrid.hpp"

namespace plait::sparse {

/// The choices that fix the patterns of a hierarchy's levels. Other values on the finest pattern can keep
/// them.
struct Skeleton {
  struct Level {
    Aggregation aggregation;
    bool is_smoothed = true;
  };

  int node_size = 1;
  std::deque<Level> levels{};
};

/// Collective.
struct Hierarchy {
  struct Level {
    Distributed matrix;
    /// Only the last level may lack it, and then has `inverse`.
    std::optional<Relaxation> relaxation{};
    // As in Coarsening. The last level has neither.
    HostMatrix prolongation{};
    HostMatrix restriction{};
  };

  /// `rows` have global columns. With no `modes`, each unknown of a node
  /// has the constants. It follows `earlier` if that is not null.
  Hierarchy(HostMatrix rows, const Distribution& unknowns, Modes modes, const MultigridOptions& options,
            std::shared_ptr<const Skeleton> earlier, const Workers& workers);

  /// Whether float32 has the range and the precision for a cycle.
  bool can_be_rounded() const;

  std::shared_ptr<const Skeleton> skeleton;
  std::vector<Level> levels;
  /// Dense. It is empty on all ranks but the one that has the last level.
  std::vector<double> inverse;
};

}  // namespace plait::sparse
