// What the direct method costs, in the cycles of one core. `auto` counts these and never reads a clock, so
// its choice is the same in every run and for any number of threads.
#pragma once

#include "sparse/direct/analysis.hpp"

namespace plait::sparse {

/// In float64, over fronts of all sizes.
inline constexpr double kFlopsPerCycle = 20;

struct DirectCosts {
  /// `flops` and `entries` are those of Cholesky's method for a real matrix with the same pattern.
  DirectCosts(double unknowns, double matrix_entries, double flops, double entries, bool is_symmetric,
              bool is_complex);
  DirectCosts(const Analysis& analysis, bool is_complex);

  /// For this many right-hand sides at once.
  double solves(double columns) const { return columns < 3 ? columns * solve : (2 + columns / 4) * solve; }
  /// What refining from float32 factors adds to those solves.
  double refinement(double columns) const;
  /// Whether factors in float32 would more than make up for that.
  bool favours_float32(double columns) const { return float32_saving > 1.5 * refinement(columns); }

  double ordering;  ///< With the rest of the analysis.
  double factorization;
  double float32_saving;
  double solve;
  double bytes;  ///< Of the factors in float64, with their workspace.
};

}  // namespace plait::sparse
