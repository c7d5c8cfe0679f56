#include "sparse/solvers/strategy.hpp"

#include "base/engine_options.hpp"
#include "base/fail.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/options.hpp"
#include "sparse/solvers/traits.hpp"

namespace plait::sparse {
namespace {

/// The iteration limit for an attempt that `auto` can follow with a better one.
constexpr std::int64_t kTrialIter = 2'000;
/// A trial of Jacobi may take this many times the iterations that were guessed.
constexpr double kTrialPatience = 10;
/// A least-squares problem is factorised at once if that takes some tenths of a second. With more than
/// kCheapEntries entries, even the analysis that finds that out costs too much.
constexpr double kCheapCycles = 3e8;
constexpr std::int64_t kCheapEntries = 1'000'000;
/// As a last resort, a factorisation may take some minutes.
constexpr double kLastResortCycles = 1e12;
/// How many times quicker a GPU is at an iteration, and the cycles of the host that its launches take.
constexpr double kGpuSpeed = 10;
constexpr double kGpuLaunches = 2e5;

Precond precond_for(Method method, const Traits& traits, const Settings& settings) {
  const Options& options = settings.options;
  if (traits.well_conditioned || traits.like_mass_matrix) return Precond::jacobi;
  if (needs_definite(method) && !traits.maybe_definite) return Precond::jacobi;
  if (method != Method::gmres && (settings.modes->count > 0 || traits.like_solid)) return Precond::amg;
  // GMRES is what follows if multigrid fails a matrix that is not symmetric.
  if (traits.like_laplacian && (traits.symmetric || method != Method::gmres)) return Precond::amg;
  // A triangular solve goes level by level, which leaves a GPU mostly idle.
  if (is_gpu(options)) return Precond::jacobi;
  return needs_definite(method) ? Precond::ic0 : Precond::ilu0;
}

/// The constants were fitted to finite elements of 100,000 unknowns.
IterativeCosts costs_of(Method method, Precond precond, const Traits& traits, const Packed& matrix,
                        const Settings& settings) {
  const auto entries = static_cast<double>(matrix.pattern->entries);
  const auto rows = static_cast<double>(matrix.rows());
  // Without multigrid, the iterations go with the number of steps across the mesh.
  double iterations = 40 + (traits.like_laplacian ? 5 : 20) * rows / std::max(1.0F, traits.separator.size);
  if (!traits.maybe_definite) iterations *= 2;
  const double by_condition = 10 + 7 * std::pow(traits.condition, traits.symmetric ? 0.5 : 0.75);
  const double most = traits.well_conditioned || traits.like_mass_matrix ? 30 : by_condition;
  IterativeCosts costs{kLeastCompilation, 10 * entries, 1.2 * entries + 8 * rows, std::min(iterations, most)};
  if (precond == Precond::schur) {
    costs = {8 * kLeastCompilation, 150 * entries + 600 * rows, 6 * entries + 80 * rows,
             method == Method::bicgstab ? 35.0 : 120.0};
  } else if (precond == Precond::amg && traits.like_solid) {
    // Without its rotations, a solid takes several times the iterations.
    costs = {4 * kLeastCompilation, 80 * entries + 300 * rows, 4 * entries + 30 * rows,
             settings.modes->count > 0 ? 30.0 : 80.0};
  } else if (precond == Precond::amg) {
    costs = {4 * kLeastCompilation, 200 * entries + 600 * rows, 8 * entries + 60 * rows, 18};
  } else if (precond >= Precond::ic0) {
    costs = {kLeastCompilation, (100 + 2 * entries / std::max(1.0, rows)) * entries, 5 * entries + 30 * rows,
             std::min(most / 3, iterations / (precond == Precond::ic0 ? 3 : 10))};
  }
  if (method == Method::bicgstab) costs.iteration *= 2;
  if (method == Method::gmres) {
    costs.iteration += 50 * rows;
    costs.compilation += 8 * kLeastCompilation;
  }
  if (is_gpu(settings.options)) costs.iteration = costs.iteration / kGpuSpeed + kGpuLaunches;
  return costs;
}

std::vector<Method> methods_for(const Traits& traits, Precond precond) {
  // BiCGSTAB can use the triangular form, and MINRES is the surer.
  if (precond == Precond::schur) return {Method::bicgstab, traits.symmetric ? Method::minres : Method::gmres};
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
  if (!(how.atol >= 0 && std::isfinite(how.atol))) fail("atol must be zero or more, not {}", how.atol);
  check_ranges(how);
  if (how.preconditioner && (how.precond != Precond::automatic || how.method >= Method::lsqr))
    fail("a Preconditioner needs the method cg, minres, bicgstab or gmres, and no preconditioner by name");
  if (how.preconditioner && (how.coordinates || how.near_null_space))
    fail("give coordinates or near_null_space to the Preconditioner, and not to a solver that is given one");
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

bool weighs_costs(const Matrix& matrix, const SolverOptions& how) {
  return how.method == Method::automatic && how.precond == Precond::automatic && !how.preconditioner &&
         matrix.m() == matrix.n() && share_of(matrix) == nullptr;
}

Field field_for(const Matrix& matrix, const Recipe& recipe) {
  return {matrix.is_complex() && (recipe.method == Method::bicgstab || recipe.method == Method::gmres) &&
          recipe.precond < Precond::amg && recipe.precond != Precond::ic0 && share_of(matrix) == nullptr};
}

Precond precond_for(const Traits& traits, const Settings& settings) {
  if (traits.like_saddle_point) return Precond::schur;
  return precond_for(methods_for(traits, Precond::automatic).front(), traits, settings);
}

Strategy strategy_for(const ScaledMatrix& a, const SolverOptions& given, const Settings& settings) {
  SolverOptions how = given;
  if (how.preconditioner) how.precond = how.preconditioner->kind();
  const Packed& matrix = packed_of(a.matrix);
  const Share* share = share_of(a.matrix);
  if (share != nullptr && how.method >= Method::lsqr)
    fail("{} does not run across ranks; use cg, minres, bicgstab or gmres, or one process",
         to_string(how.method));
  const std::int64_t max_iter = max_iter_of(how);
  const bool is_square = matrix.rows() == matrix.cols();
  const bool is_automatic = how.method == Method::automatic;
  const Recipe lsqr{Method::lsqr, precond_for_lsqr(matrix, how.precond), max_iter};
  if (how.method == Method::direct) return {{{Method::direct, Precond::none, max_iter}}};
  if (how.method == Method::lsqr) return {{lsqr}};
  if (!is_square && (!is_automatic || how.precond > Precond::jacobi)) {
    fail("{} needs a square matrix; a rectangular one is solved by least squares, with lsqr or direct",
         is_automatic ? to_string(how.precond) : to_string(how.method));
  }
  if (!is_automatic && how.precond != Precond::automatic) return {{{how.method, how.precond, max_iter}}};

  Strategy strategy;
  std::vector<Recipe>& recipes = strategy.recipes;
  const bool may_factorize = is_automatic && how.precond == Precond::automatic && share == nullptr;
  if (is_square) {
    const Traits traits(a);
    strategy.separator = traits.separator;
    const auto add = [&](Method method, Precond precond) {
      recipes.push_back({method, precond, may_factorize ? how.max_iter.value_or(kTrialIter) : max_iter,
                         std::nullopt, costs_of(method, precond, traits, matrix, settings), false, true,
                         traits.symmetric});
    };
    const std::vector<Method> methods =
        is_automatic ? methods_for(traits, how.precond) : std::vector{how.method};
    if (how.precond == Precond::automatic && traits.like_saddle_point && how.method != Method::cg) {
      for (const Method method : is_automatic ? methods_for(traits, Precond::schur) : methods)
        add(method, Precond::schur);
    }
    for (const Method method : methods) {
      if (is_automatic || recipes.empty())
        add(method, how.precond == Precond::automatic ? precond_for(method, traits, settings) : how.precond);
    }
    // Jacobi needs no set-up and vectorises well, which often makes up for its iterations.
    const Recipe first = recipes.front();
    const IterativeCosts costs = costs_of(first.method, Precond::jacobi, traits, matrix, settings);
    if (may_factorize && first.precond != Precond::jacobi && !traits.like_saddle_point &&
        !traits.like_solid && costs.total(1) < first.costs.total(1) &&
        costs.iterations < static_cast<double>(max_iter)) {
      const auto patience = static_cast<std::int64_t>(kTrialPatience * costs.iterations);
      recipes.insert(recipes.begin(), {first.method, Precond::jacobi, std::min(max_iter, patience),
                                       std::nullopt, costs, true});
    }
  } else {
    if (may_factorize && matrix.pattern->entries <= kCheapEntries)
      recipes.push_back({Method::direct, Precond::none, max_iter, kCheapCycles});
    recipes.push_back(lsqr);
  }
  if (!may_factorize) return strategy;
  recipes.push_back({Method::direct, Precond::none, max_iter, kLastResortCycles});
  if (is_square) recipes.push_back(lsqr);
  return strategy;
}

}  // namespace plait::sparse
