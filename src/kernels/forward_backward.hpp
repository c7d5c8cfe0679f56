#pragma once

#include "ops/forward_backward.hpp"

namespace plait::cpu {

/// One case of a ForwardBackward.
struct PairForestJob {
  const ops::ForwardBackward* op;
  const double* tables;
  const double* unaries;
  double* rows;  ///< The op's scratch.
  /// Only the one that the op answers with is set.
  double* marginals;
  std::int64_t* assignment;
  /// Two areas of `table_size` numbers, each of which holds any table with both its extents padded.
  double* local;
  std::int64_t table_size;
};

/// A table is padded to this many numbers, which is the most lanes.
inline constexpr std::int64_t kTablePadding = 8;

/// Returns the logarithm of the total or the best weight.
using PairForestKernel = double (*)(const PairForestJob& job);
PairForestKernel pair_forest_kernel(std::int64_t pitch);

}  // namespace plait::cpu
