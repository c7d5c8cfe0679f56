// b - Ax on the host: carefully for one vector, or quickly for a block.
#pragma once

#include <span>
#include <vector>

#include "plait/sparse.hpp"
#include "sparse/matrix/scaling.hpp"
#include "sparse/matrix/workers.hpp"

namespace plait::sparse {

/// A residual of at most this many epsilons of its row's terms is their rounding error. That is twice what a
/// Criterion allows, so that a device's own errors in its residual do not overturn its verdict.
inline constexpr double kRoundingMargin = 8;

/// Extended precision, with the range to square any double.
using Extended = long double;

/// b - Ax, and its 2-norm in several senses. With no Scaling, all but `rounding` are the same.
struct Residual {
  std::vector<double> vector;
  double relative;  ///< |b - Ax| / |b|.
  double scaled;    ///< The same in the equilibrated system.
  /// `relative` and `scaled`, without the rows whose residuals are only the rounding errors of their terms.
  double relative_excess;
  double scaled_excess;
  double rounding;  ///< What rounding x to its type may add to `scaled`.
};

/// In extended precision. Collective.
Residual residual_of(const ScaledMatrix& a, const Array& rhs, const Array& x);

/// For each column of float64 blocks, in one process. The sums are in float64, so `scaled` may be wrong by
/// about `rounding`, and the excesses allow for the like. All are NaN if their squares are out of range, and
/// 0 if b is. The residuals themselves go to `into`, unless that is empty.
std::vector<Residual> quick_residuals(const ScaledMatrix& a, const Array& b, const Array& x,
                                      std::int64_t width, const Workers& workers, std::span<double> into);

inline double quotient(Extended top, Extended bottom) {
  return top == 0 ? 0 : static_cast<double>(top / bottom);
}

/// The 2-norm over all ranks of a vector whose own elements are `element(i)`.
template <class Element>
Extended norm_over(const Share* share, std::int64_t length, const Element& element) {
  Extended squares = 0;
  for (std::int64_t i = 0; i < length; ++i) {
    const Extended value = element(i);
    squares += value * value;
  }
  return whole_norm(share, std::sqrt(squares));
}

}  // namespace plait::sparse
