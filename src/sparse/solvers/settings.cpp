#include "sparse/solvers/settings.hpp"

#include "base/fail.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/matrix/nodes.hpp"
#include "sparse/solvers/strategy.hpp"

namespace plait::sparse {
namespace {

Modes modes_for(const Matrix& matrix, const SolverOptions& how) {
  if (const std::optional<Array> given = near_null_space_in(how, rows_of(matrix)))
    return modes_from(basis_of("near_null_space", *given, rows_of(matrix)));
  if (!how.null_space) return {};
  // The null space of a floating solid is all that multigrid needs to know. A smaller one would be too
  // little.
  Modes null = modes_from(basis_of("null_space", *how.null_space, rows_of(matrix)));
  const int size = node_size_of(packed_of(matrix), share_of(matrix));
  return size > Access::impl(matrix).parts() && null.count > size && null.count <= limits::kModes ? null
                                                                                                  : Modes();
}

}  // namespace

Settings::Settings(const Matrix& matrix, const SolverOptions& how, Options given)
    : rtol(rtol_of(how, matrix.dtype())),
      atol(how.atol),
      restart(how.restart),
      options(std::move(given)),
      preconditioner(how.preconditioner) {
  check(how);
  if (matrix.m() != matrix.n() && (atol > 0 || how.coordinates || how.near_null_space || how.null_space)) {
    fail("atol, coordinates, near_null_space and null_space need a square matrix, and this one is {}x{}",
         matrix.m(), matrix.n());
  }
  if (preconditioner) check_preconditioner(*preconditioner, matrix.dtype(), matrix.n(), matrix.is_complex());
  modes = std::make_shared<const Modes>(modes_for(matrix, how));
  if (how.null_space) null_space = std::make_shared<const NullSpace>(*how.null_space, matrix, rtol);
}

Settings Settings::updated(const Matrix& matrix) const {
  Settings next = *this;
  if (null_space) next.null_space = std::make_shared<const NullSpace>(null_space->updated(matrix));
  return next;
}

Settings Settings::transposed() const {
  Settings other = *this;
  if (null_space) other.null_space = std::make_shared<const NullSpace>(null_space->transposed());
  if (preconditioner) other.preconditioner = Access::transposed(*preconditioner);
  return other;
}

double Settings::tolerance_for(const Array& b, const Share* share) const {
  if (atol == 0) return rtol;
  return std::max(rtol,
                  static_cast<double>(std::min<long double>(atol / whole_norm(share, norm_of(b)), 1e30)));
}

}  // namespace plait::sparse
