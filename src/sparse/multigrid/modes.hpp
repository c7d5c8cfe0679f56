// The vectors that a matrix annihilates, or nearly, from what a caller gives. All calls are collective.
#pragma once

#include <optional>
#include <span>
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

/// Orthonormal vectors of the real equivalent. Each has the rank's own elements.
using Basis = std::vector<std::vector<double>>;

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
/// Checks them likewise, and leaves out any that the others span.
Basis basis_of(std::string_view what, const Array& vectors, const VectorRows& rows);
Modes modes_from(const Basis& basis);

/// The largest magnitude on any rank.
double peak_of(std::span<const double> vector, Ranks* ranks);
/// Takes the basis out of `vector`.
void orthogonalize(std::span<double> vector, const Basis& basis, Ranks* ranks);

/// The options' own, or the rigid-body modes of their coordinates.
std::optional<Array> near_null_space_in(const SolverOptions& how, const VectorRows& rows);

}  // namespace plait::sparse
