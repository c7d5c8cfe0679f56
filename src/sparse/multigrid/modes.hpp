// The vectors that a matrix annihilates, or nearly, from what a caller gives. All calls are collective.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "plait/sparse.hpp"
#include "sparse/matrix/share.hpp"

namespace plait::sparse {

/// Of the real equivalent, in which each complex vector is two: itself, and i times it.
struct Modes {
  int count = 0;
  /// A row of `count` for each of the rank's unknowns.
  std::vector<double> values{};
};

/// The rows that a caller's vectors must have.
struct VectorRows {
  std::int64_t count;
  bool is_complex;
  Ranks* ranks;
};

VectorRows rows_of(const Matrix& matrix);

/// Refuses vectors of the wrong shape, or that are not finite, and returns how many they are. `what` names
/// them.
int check_modes(std::string_view what, const Array& vectors, const VectorRows& rows);
/// The largest magnitude in each becomes 1.
Modes modes_from(std::string_view what, const Array& vectors, const VectorRows& rows);

/// The options' own, or the rigid-body modes of their coordinates.
std::optional<Array> near_null_space_in(const SolverOptions& how, const VectorRows& rows);

}  // namespace plait::sparse
