// Which methods to try, and in what order.
#pragma once

#include <optional>
#include <vector>

#include "plait/sparse.hpp"
#include "sparse/field.hpp"
#include "sparse/matrix/scaling.hpp"
#include "sparse/ordering/separator_guess.hpp"
#include "sparse/solvers/settings.hpp"

namespace plait::sparse {

struct Traits;

/// What an iterative method is likely to cost, in cycles as in DirectCosts.
struct IterativeCosts {
  double compilation = 0;
  double preconditioner = 0;
  double iteration = 0;
  double iterations = 0;  ///< Only a first guess.

  double set_up() const { return compilation + preconditioner; }
  double total(double columns) const { return set_up() + columns * iterations * iteration; }
};

/// The least that compiling any iterative method takes.
inline constexpr double kLeastCompilation = 5e6;

/// One attempt to make. Neither its method nor its preconditioner is `automatic`.
struct Recipe {
  Method method;
  Precond precond;
  std::int64_t max_iter;
  /// If this is set, `direct` is skipped when it would take more cycles than this, or too much memory.
  std::optional<double> budget{};
  IterativeCosts costs{};
  /// Whether it only stands in for the next recipe, for as long as it proves the cheaper.
  bool is_trial = false;
  /// Whether multigrid may run in float32 where the method allows.
  bool may_round = true;
  /// Whether the matrix is symmetric, if that has been found out.
  std::optional<bool> is_symmetric{};

  bool is_like(const Recipe& other) const { return method == other.method && precond == other.precond; }
};

struct Strategy {
  std::vector<Recipe> recipes;  ///< In order.
  /// As in Factorizer::is_quicker.
  SeparatorGuess separator{};
};

/// Whether the choice between iterating and factorising is made by their costs.
bool weighs_costs(const Matrix& matrix, const SolverOptions& how);

/// Complex arithmetic needs a preconditioner that commutes with i, and sums that stay in one process.
Field field_for(const Matrix& matrix, const Recipe& recipe);

/// Whether `method` needs its preconditioner to be definite.
inline bool needs_definite(Method method) { return method == Method::cg || method == Method::minres; }

/// Refuses options that make no sense, whatever the matrix.
void check(const SolverOptions& how);
double rtol_of(const SolverOptions& how, DType dtype);
std::int64_t max_iter_of(const SolverOptions& how);

/// What `auto` would give the first method that it tries.
Precond precond_for(const Traits& traits, const Settings& settings);

/// Lists the attempts to make, in order. It refuses options that do not suit the matrix.
Strategy strategy_for(const ScaledMatrix& a, const SolverOptions& given, const Settings& settings);

}  // namespace plait::sparse
