#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "sparse/algebra.hpp"
#include "sparse/matrix/operand.hpp"
#include "sparse/matrix/share.hpp"
#include "sparse/solvers/strategy.hpp"

namespace plait::sparse {

/// A matrix whose slots and repeats are two consecutive arrays of a preconditioner.
struct HeldMatrix {
  std::shared_ptr<const ops::SlicedPattern> pattern;
  std::size_t slots = 0;

  Value times(std::span<const Value> arrays, const Value& x) const;
};

/// An approximate inverse: arrays that set-up has made, and a program over them.
struct Preconditioner {
  std::vector<Array> arrays{};
  /// Empty for the identity.
  std::function<Value(std::span<const Value> arrays, const Value& r)> apply{};
  /// Otherwise `apply` will do for the arrays of any matrix with the same pattern.
  bool depends_on_values = false;
  std::string note{};

  /// Adds a matrix to the arrays.
  HeldMatrix hold(const DeviceMatrix& matrix);

  /// `place` brings an array into the graph. `script` must outlive the result.
  Map bind(Script& script, const std::function<Tensor(const Array&)>& place) const;
};

/// If the matrix is badly scaled, even `none` makes up for that.
Preconditioner make_preconditioner(const Recipe& recipe, const ScaledMatrix& a, const Options& options);

/// The inverse itself, by the direct method's factors.
Preconditioner complete_factors(const ScaledMatrix& a, const Options& options);

/// IC(0) is made from the lower triangle, and is always definite.
Preconditioner incomplete_cholesky(const HostMatrix& a, DType dtype, int threads);
Preconditioner incomplete_lu(const HostMatrix& a, DType dtype, int threads);

/// One V-cycle of smoothed aggregation.
Preconditioner multigrid(const DeviceMatrix& a, Method method, int threads);

/// `own` is for `matrix`, the rank's own columns. Collective.
Preconditioner with_coarse_correction(Preconditioner own, const Packed& matrix, const Share& share,
                                      Method method, int threads);

}  // namespace plait::sparse
