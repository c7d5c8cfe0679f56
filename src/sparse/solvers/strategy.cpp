#include "sparse/solvers/strategy.hpp"

#include "base/fail.hpp"
#include "sparse/matrix/matrix.hpp"

namespace plait::sparse {
namespace {

constexpr std::array<std::string_view, 7> kMethods = {"auto",  "cg",   "minres", "bicgstab",
                                                      "gmres", "lsqr", "direct"};
constexpr std::array<std::string_view, 6> kPreconds = {"auto", "none", "jacobi", "ic0", "ilu0", "amg"};
constexpr std::array<std::string_view, 4> kStatuses = {"converged", "max_iter", "breakdown", "singular"};

constexpr std::int64_t kMaxIter = 10'000;
/// For an attempt that `auto` can follow with a better one.
constexpr std::int64_t kTrialIter = 2'000;
/// A factorisation is cheap if it takes some tenths of a second. Past so many entries, finding that out is
/// not.
constexpr double kCheapFlops = 3e8;
constexpr std::int64_t kCheapEntries = 1'000'000;
/// As a last resort it may take some minutes.
constexpr double kLastResortFlops = 3e11;

template <class Enum, std::size_t kCount>
Enum find_name(std::string_view what, const std::array<std::string_view, kCount>& names,
               std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end())
    fail("there is no {} {:?}; the choices are {}", what, name, fmt::join(names, ", "));
  return static_cast<Enum>(found - names.begin());
}

/// What can be seen of a square matrix in one pass.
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

std::string_view to_string(Method method) { return kMethods.at(static_cast<std::size_t>(method)); }
std::string_view to_string(Precond precond) { return kPreconds.at(static_cast<std::size_t>(precond)); }
std::string_view to_string(Status status) { return kStatuses.at(static_cast<std::size_t>(status)); }
Method method_named(std::string_view name) { return find_name<Method>("method", kMethods, name); }
Precond precond_named(std::string_view name) { return find_name<Precond>("preconditioner", kPreconds, name); }

void check(const SolverOptions& how) {
  if (how.rtol && !(*how.rtol >= 0 && std::isfinite(*how.rtol)))
    fail("rtol must be zero or more, not {}", *how.rtol);
  if (max_iter_of(how) < 0) fail("max_iter must be zero or more, not {}", max_iter_of(how));
  if (how.restart < 1 || how.restart > limits::kRestart)
    fail("restart must be from 1 to {}, not {}", limits::kRestart, how.restart);
  if (how.method == Method::direct && how.precond > Precond::none)
    fail("the direct method takes no preconditioner");
  if (how.method == Method::lsqr && how.precond > Precond::jacobi)
    fail("lsqr takes the preconditioners none and jacobi, not {}", to_string(how.precond));
}

double rtol_of(const SolverOptions& how, DType dtype) {
  return how.rtol.value_or(dtype == DType::float32 ? 1e-4 : 1e-8);
}

std::int64_t max_iter_of(const SolverOptions& how) {
  return std::min(how.max_iter.value_or(kMaxIter), limits::kElements);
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
  const bool is_open = how.method == Method::automatic;
  const Recipe lsqr{Method::lsqr, precond_for_lsqr(matrix, how.precond), max_iter};
  if (how.method == Method::direct) return {{Method::direct, Precond::none, max_iter}};
  if (how.method == Method::lsqr) return {lsqr};
  if (!is_square && (!is_open || how.precond > Precond::jacobi)) {
    fail("{} needs a square matrix; a rectangular one is solved by least squares, with lsqr or direct",
         is_open ? to_string(how.precond) : to_string(how.method));
  }
  if (!is_open && how.precond != Precond::automatic) return {{how.method, how.precond, max_iter}};

  std::vector<Recipe> recipes;
  const bool may_factorize = is_open && how.precond == Precond::automatic && share == nullptr;
  if (may_factorize && matrix.pattern->entries <= kCheapEntries)
    recipes.push_back({Method::direct, Precond::none, max_iter, kCheapFlops});
  if (is_square) {
    const Traits traits(reduce_symmetrically(a));
    for (const Method method : is_open ? methods_for(traits, how.precond) : std::vector{how.method}) {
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
