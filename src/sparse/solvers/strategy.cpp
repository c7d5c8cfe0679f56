#include "sparse/solvers/strategy.hpp"

#include "base/fail.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/options.hpp"

namespace plait::sparse {
namespace {

/// The iteration limit for an attempt that `auto` can follow with a better one.
constexpr std::int64_t kTrialIter = 2'000;
/// A factorisation is cheap if it takes some tenths of a second. With more than kCheapEntries entries, even
/// the analysis that counts its flops costs too much.
constexpr double kCheapFlops = 3e8;
constexpr std::int64_t kCheapEntries = 1'000'000;
/// As a last resort, a factorisation may take some minutes.
constexpr double kLastResortFlops = 3e11;

/// The properties of a square matrix that one pass over its entries reveals.
struct Traits {
  explicit Traits(const Reduced& reduced) {
    const Share* share = reduced.share.get();
    HostMatrix a = unpack(reduced.matrix);
    symmetric = is_symmetric(a, reduced.matrix.dtype(), share);
    if (share != nullptr) a = with_border(a, *share);
    const std::vector<double> diagonal = diagonal_of(a);
    std::array<double, 6> sums{};
    auto& [rows, positive, negative, dominant, opposed, all] = sums;
    for (std::int64_t row = 0; row < a.rows(); ++row) {
      double sum = 0;
      double against = 0;
      a.for_each_in(row, [&](std::int64_t column, double value) {
        const double scaled = column == row ? 0 : value / diagonal[row];
        sum += std::abs(scaled);
        against += std::max(0.0, -scaled);
      });
      rows += 1;
      positive += diagonal[row] > 0 ? 1 : 0;
      negative += diagonal[row] < 0 ? 1 : 0;
      dominant += diagonal[row] != 0 && sum <= 0.95 ? 1 : 0;
      opposed += against;
      all += sum;
    }
    if (share != nullptr) share->ranks->all_reduce(sums, Combine::sum);
    maybe_definite = symmetric && std::max(positive, negative) == rows;
    well_conditioned = dominant == rows;
    like_laplacian = maybe_definite && opposed >= 0.75 * all && all <= 1.5 * rows;
  }

  bool symmetric;
  bool maybe_definite;
  /// The diagonal dominates by so much that Jacobi needs only tens of iterations.
  bool well_conditioned;
  /// Rows nearly sum to zero or more, as smoothed aggregation assumes.
  bool like_laplacian;
};

Precond precond_for(Method method, const Traits& traits) {
  if (traits.well_conditioned) return Precond::jacobi;
  if (method != Method::cg && method != Method::minres) return Precond::ilu0;
  if (!traits.maybe_definite) return Precond::jacobi;
  return traits.like_laplacian ? Precond::amg : Precond::ic0;
}

std::vector<Method> methods_for(const Traits& traits, Precond precond) {
  if (traits.maybe_definite) return {Method::cg, Method::minres};
  // An indefinite matrix gives an indefinite ILU or multigrid, which MINRES cannot use.
  if (traits.symmetric && precond != Precond::ilu0 && precond != Precond::amg)
    return {Method::minres, Method::gmres};
  return {Method::bicgstab, Method::gmres};
}

/// Scaling the columns would change which solution of an underdetermined system is the smallest.
Precond precond_for_lsqr(const Packed& matrix, Precond asked) {
  if (asked != Precond::automatic) return asked;
  return matrix.rows() >= matrix.cols() ? Precond::jacobi : Precond::none;
}

}  // namespace

std::string_view to_string(Method method) { return enum_name(method); }
std::string_view to_string(Precond precond) { return enum_name(precond); }
std::string_view to_string(Status status) { return enum_name(status); }
Method method_named(std::string_view name) { return enum_named<Method>("method", name); }
Precond precond_named(std::string_view name) { return enum_named<Precond>("preconditioner", name); }

void check(const SolverOptions& how) {
  if (how.rtol && !(*how.rtol >= 0 && std::isfinite(*how.rtol)))
    fail("rtol must be zero or more, not {}", *how.rtol);
  check_ranges(how);
  if (how.method == Method::direct && how.precond > Precond::none)
    fail("the direct method takes no preconditioner");
  if (how.method == Method::lsqr && how.precond > Precond::jacobi)
    fail("lsqr takes the preconditioners none and jacobi, not {}", to_string(how.precond));
}

double rtol_of(const SolverOptions& how, DType dtype) {
  return how.rtol.value_or(dtype == DType::float32 ? kDefaultRtolInFloat32 : kDefaultRtol);
}

std::int64_t max_iter_of(const SolverOptions& how) {
  return std::min(how.max_iter.value_or(kDefaultMaxIter), limits::kElements);
}

std::vector<Recipe> recipes_for(const ScaledMatrix& a, const SolverOptions& how) {
  check(how);
  const Packed& matrix = packed_of(a.matrix);
  const Share* share = share_of(a.matrix);
  if (share != nullptr && how.method >= Method::lsqr)
    fail("{} does not run across ranks; use cg, minres, bicgstab or gmres, or one process",
         to_string(how.method));
  const std::int64_t max_iter = max_iter_of(how);
  const bool is_square = matrix.rows() == matrix.cols();
  const bool is_automatic = how.method == Method::automatic;
  const Recipe lsqr{Method::lsqr, precond_for_lsqr(matrix, how.precond), max_iter};
  if (how.method == Method::direct) return {{Method::direct, Precond::none, max_iter}};
  if (how.method == Method::lsqr) return {lsqr};
  if (!is_square && (!is_automatic || how.precond > Precond::jacobi)) {
    fail("{} needs a square matrix; a rectangular one is solved by least squares, with lsqr or direct",
         is_automatic ? to_string(how.precond) : to_string(how.method));
  }
  if (!is_automatic && how.precond != Precond::automatic) return {{how.method, how.precond, max_iter}};

  std::vector<Recipe> recipes;
  const bool may_factorize = is_automatic && how.precond == Precond::automatic && share == nullptr;
  if (may_factorize && matrix.pattern->entries <= kCheapEntries)
    recipes.push_back({Method::direct, Precond::none, max_iter, kCheapFlops});
  if (is_square) {
    const Traits traits(reduce_symmetrically(a));
    for (const Method method : is_automatic ? methods_for(traits, how.precond) : std::vector{how.method}) {
      recipes.push_back({method,
                         how.precond == Precond::automatic ? precond_for(method, traits) : how.precond,
                         may_factorize ? how.max_iter.value_or(kTrialIter) : max_iter});
    }
  } else {
    recipes.push_back(lsqr);
  }
  if (!may_factorize) return recipes;
  recipes.push_back({Method::direct, Precond::none, max_iter, kLastResortFlops});
  if (is_square) recipes.push_back(lsqr);
  return recipes;
}

}  // namespace plait::sparse
