#pragma once

#include "sparse/matrix/distributed.hpp"
#include "sparse/multigrid/modes.hpp"
#include "sparse/preconditioners/inverse.hpp"

namespace plait::sparse {

struct MultigridOptions {
  DType dtype;
  bool is_symmetric;
  /// Whether the cycle may run in float32, and so be not quite linear.
  bool may_round;
  /// As in Options.
  std::size_t max_memory;
  Modes modes{};
  /// On the finest level, before the coarse correction and after it.
  int sweeps = 2;
  /// The same matrix, if products can use it as it is.
  const DeviceMatrix* operand = nullptr;
  /// The ApproximateInverse::form of a cycle for other values, whose aggregates are then kept.
  std::shared_ptr<const void> earlier{};
};

/// One V-cycle of smoothed aggregation. `rows` have global columns. Collective.
ApproximateInverse multigrid(HostMatrix rows, const Distribution& unknowns, MultigridOptions options,
                             const Workers& workers);

}  // namespace plait::sparse
