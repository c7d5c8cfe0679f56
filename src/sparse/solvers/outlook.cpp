#include "sparse/solvers/outlook.hpp"

#include "base/float_mode.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/solvers/candidates.hpp"

namespace plait::sparse {

std::vector<std::pair<Method, Precond>> automatic_choices(const Matrix& matrix) {
  const FloatMode mode(false);
  check_finite_entries(matrix);
  const Settings settings(matrix, {}, options_of(matrix));
  const ScaledMatrix a(matrix);
  const Recipe first = Candidates::make(a, {}, settings)->first_choice();
  std::vector<std::pair<Method, Precond>> choices = {{first.method, first.precond}};
  for (const Recipe& recipe : strategy_for(a, {}, settings).recipes) {
    const std::pair choice(recipe.method, recipe.precond);
    if (std::ranges::count(choices, choice) == 0) choices.push_back(choice);
  }
  return choices;
}

}  // namespace plait::sparse
