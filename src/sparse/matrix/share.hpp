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

  /// Whether another has the same pattern on this rank. If all ranks' have, they have the same ghosts.
  bool has_pattern_of(const Share& other) const {
    return have_one_pattern(border, other.border) && border_rows == other.border_rows &&
           std::ranges::equal(halo.wanted(), other.halo.wanted()) &&
           std::ranges::equal(halo.owners(), other.halo.owners());
  }
};

inline Ranks* ranks_of(const Share* share) { return share != nullptr ? share->ranks.get() : nullptr; }

/// A 2-norm over all ranks, from that of each one's part.
long double whole_norm(const Share* share, long double own);

double whole_max(const Share* share, double own);

/// For each row, by what share of its magnitudes it differs from the column, in a product with a random
/// vector. Any `scales`, which include the ghosts', multiply both the rows and the columns.
std::vector<double> asymmetry_of_rows(const Packed& own, const Share* share,
                                      std::span<const double> scales = {});
/// Whether the whole matrix is symmetric to rounding.
bool is_symmetric(const Packed& own, const Share* share);

/// `own` followed by its ghosts.
std::vector<double> with_ghosts(const Share* share, std::vector<double> own);

/// A rank's whole rows in a graph. The Share must outlive the writing of the program.
struct GraphRows {
  GraphMatrix own;
  const Share* share = nullptr;
  GraphMatrix border{};

  Map product(Script& script) const;
  /// The product with the magnitudes of the entries.
  Map magnitudes(Script& script) const;
};

}  // namespace plait::sparse
