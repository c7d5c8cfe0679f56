// The connected components of a matrix's strong couplings. They show what the sizes of its rows cannot.
#pragma once

#include <optional>
#include <vector>

#include "sparse/matrix/share.hpp"

namespace plait::sparse {

/// A cluster is a field if it has one row in this many. All the smaller ones together are one more.
inline constexpr std::int64_t kMostFields = 32;

/// The sizes of a square matrix's rows, with its columns scaled.
struct RowSizes {
  std::vector<double> columns{};  ///< The scales, with those of the ghosts. Empty for ones.
  std::vector<double> sums;       ///< Of the magnitudes.
  std::vector<double> diagonal;   ///< With its signs, and not scaled.
  std::vector<double> largest;    ///< Of the magnitudes off the diagonal.

  double column(std::int64_t j) const { return columns.empty() ? 1 : columns[j]; }
};

/// Across ranks, each has the parts of the clusters that lie in its rows, and all calls are collective.
class Clusters {
 public:
  /// The arguments must outlive it.
  Clusters(const Packed& matrix, const Share* share, const RowSizes& sizes);

  /// Each row's field, from 0 to kMostFields, if there are several. Nothing ties the size of one field's
  /// unknowns to another's, so each needs a tolerance of its own. Rows that `are_fixed` make no field.
  std::optional<std::vector<std::int64_t>> fields(const std::vector<double>& are_fixed) const;

  /// For each row, how many times stronger its cluster's own couplings are than all that holds the cluster in
  /// place, as where a penalty ties unknowns. Empty if no rank has two clusters.
  std::vector<double> stiffness(const Workers& workers) const;

 private:
  /// A coupling is strong if it is larger than this.
  double least_strong(std::int64_t row) const;
  bool is_strong(std::int64_t row, double size) const { return size > least_strong(row); }
  /// For each cluster's root, a number that is the same for all the parts of that cluster on any rank.
  std::vector<double> global_labels() const;

  const Packed* matrix_;
  const Share* share_;
  const RowSizes* sizes_;
  std::vector<std::int32_t> roots_;  // the first row of each row's cluster
};

}  // namespace plait::sparse
