// One rank's rows of a square matrix. Their entries in the rank's own columns are an ordinary matrix, which a
// Share joins to the rest. Wherever a Share may be null, that stands for a whole matrix in one process.
#pragma once

#include <memory>
#include <vector>

#include "ranks/halo.hpp"
#include "sparse/algebra.hpp"
#include "sparse/matrix/operand.hpp"

namespace plait::sparse {

struct Share {
  std::shared_ptr<Ranks> ranks;
  /// Of the whole matrix.
  std::int64_t unknowns = 0;
  /// Its ghosts are the other ranks' unknowns that these rows refer to.
  Halo halo;
  /// The entries in their columns, with a row for each of `border_rows`, which ascend.
  DeviceMatrix border;
  std::vector<std::int64_t> border_rows;

  /// Calls `visit(row, value, x[column])` for each entry of the border. Collective, as is all that follows.
  template <class Visit>
  void for_each_term(std::span<const double> x, const Visit& visit) const {
    const std::vector<double> ghosts = halo.fetch(x);
    border.for_each_entry([&](std::int64_t row, std::int64_t ghost, double value) {
      visit(border_rows[row], value, ghosts[ghost]);
    });
  }

  /// Whether the borders of all ranks, whose rows have this `length`, make a symmetric matrix.
  bool has_symmetric_border(std::int64_t length) const;
};

/// Calls `visit(row, column, value)` for each entry of the rank's rows, in any order. The ghosts follow its
/// own columns.
template <class Visit>
void for_each_entry(const Packed& own, const Share* share, const Visit& visit) {
  own.for_each_slot(visit);
  if (share == nullptr) return;
  share->border.for_each_entry([&](std::int64_t row, std::int64_t ghost, double value) {
    visit(share->border_rows[row], own.cols() + ghost, value);
  });
}

/// A 2-norm over all ranks, from that of each one's part.
long double whole_norm(const Share* share, long double own);

double whole_max(const Share* share, double own);

/// `own` followed by its ghosts.
std::vector<double> with_ghosts(const Share* share, std::vector<double> own);

/// `own` with the border in further columns, one for each ghost.
HostMatrix with_border(const HostMatrix& own, const Share& share);

/// The product with the rank's whole rows, given that with its own columns. `share` must outlive the program.
Map with_border(Script& script, Operator own, const Share* share);
/// Likewise for the magnitudes of the entries.
Map magnitudes_of(Script& script, const GraphMatrix& own, const Share* share);

}  // namespace plait::sparse
