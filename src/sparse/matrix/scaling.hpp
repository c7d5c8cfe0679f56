// Equilibration: the units in which a square system's equations and unknowns are all of one size.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "plait/sparse.hpp"
#include "sparse/matrix/share.hpp"

namespace plait::sparse {

/// Rows or columns within this factor of each other count as having one size. A tolerance is not that exact.
inline constexpr double kEvenRange = 16;
/// A row only fixes a value if its other entries add up to no more than this share of its diagonal.
inline constexpr double kFixedShare = 1e-6;

/// Past this contrast, rounding errors might move x by `most_uncertainty`. Rounding in a stiff row is a load
/// on the soft rows round it, and a mesh magnifies loads up to a thousand times.
inline double stiff_contrast(DType dtype) { return most_uncertainty(dtype) / (1e3 * epsilon_of(dtype)); }

/// Each row of diag(rows) |A| diag(columns) sums to 1. Across ranks, these are the rank's own parts.
struct Scaling {
  std::vector<double> rows;
  std::vector<double> columns;
  /// Otherwise the columns are all 1, since the caller's units for the unknowns will do.
  bool scales_columns = false;
  /// The inverse of the diagonal in each row that only fixes a value, and 0 in the others.
  std::vector<double> fixed{};
  /// By how much a row may be stiffer than its neighbour, as where a penalty ties two unknowns. The small
  /// terms of such a row decide x, so it must be met that much more closely.
  double contrast = 1;
  /// The greatest of `rows`, or of those of stiff clusters taken as wholes, but for the fixed ones.
  double softest = 1;
  /// By how much the units may still differ between distant or uncoupled unknowns. A matrix cannot show
  /// that, but x does.
  double spread = 1;
  /// As in Clusters::fields.
  std::optional<std::vector<std::int64_t>> fields{};
};

/// A matrix with its Scaling.
struct ScaledMatrix {
  /// `earlier` is that of other values on the same pattern, whose columns' scales may still do. Collective.
  explicit ScaledMatrix(Matrix given, const Scaling* earlier = nullptr);

  Matrix matrix;
  /// Null if the matrix is well scaled as it is, or rectangular.
  std::shared_ptr<const Scaling> scaling;
};

/// diag(left) A diag(right), in which the rows that fix a value are coupled to no others. Preconditioners
/// are made for it.
struct Reduced {
  /// Collective.
  Reduced(const ScaledMatrix& a, std::vector<double> left, std::vector<double> right);

  Packed matrix;
  std::shared_ptr<const Share> share;
  /// Empty for ones.
  std::vector<double> left;
  std::vector<double> right;
};

/// For rows and columns alike, so as to keep any symmetry. There are none if the unknowns have one unit,
/// since multigrid relies on the constants in that unit.
std::vector<double> symmetric_scales(const ScaledMatrix& a);
Reduced reduce_symmetrically(const ScaledMatrix& a);

}  // namespace plait::sparse
