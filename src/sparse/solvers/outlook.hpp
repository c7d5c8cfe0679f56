#pragma once

#include <utility>
#include <vector>

#include "plait/sparse.hpp"

namespace plait::sparse {

/// What a Solver with default options would try first for one right-hand side, and then what it would fall
/// back on. It throws what the Solver would.
std::vector<std::pair<Method, Precond>> automatic_choices(const Matrix& matrix);

}  // namespace plait::sparse
