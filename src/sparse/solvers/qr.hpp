// Multifrontal QR, for least squares that the normal equations cannot be trusted with.
#pragma once

#include <vector>

#include "sparse/direct/analysis.hpp"

namespace plait::sparse {

/// An order of the columns, and the shape of R in it.
struct ColumnOrder {
  /// From the analysis of A'A, whose Cholesky factor has the pattern of R.
  explicit ColumnOrder(const Analysis& analysis);

  std::vector<int> positions;  ///< Of each column.
  double entries;
  double flops;
  /// By position: the elimination tree, with -1 at a root, and the entries right of the diagonal.
  std::vector<int> parents;
  std::vector<int> counts;
};

/// Householder's QR of a tall matrix, with the largest entry of each column as its pivot. That keeps rows of
/// very different weights from spoiling each other (Powell and Reid).
class Qr {
 public:
  struct Cost {
    double flops = 0;
    double entries = 0;
  };
  static Cost cost_of(const HostMatrix& a, const ColumnOrder& ordering);

  Qr(const HostMatrix& a, const ColumnOrder& ordering);

  // If the rank is not full, the results are huge or not finite.
  /// The x that minimises |b - Ax|.
  std::vector<double> solve(std::vector<double> b) const;
  /// The smallest y for which A'y = c.
  std::vector<double> solve_transposed(const std::vector<double>& c) const;

 private:
  struct Front;
  /// Makes the front upper triangular, and moves its first `pivots` rows to R.
  void triangularize(Front& front, int pivots);
  void reflect(std::size_t index, std::vector<double>& vector) const;

  std::int64_t rows_;
  std::vector<int> positions_;
  HostMatrix r_;                 // by position, with the diagonal first in each row
  std::vector<int> pivot_rows_;  // the row of A that became each row of R
  // Q is the product of reflections I - vv'. Each v has its entries from one start to the next.
  std::vector<std::size_t> v_starts_{0};
  std::vector<int> v_rows_;
  std::vector<double> v_values_;
};

}  // namespace plait::sparse
