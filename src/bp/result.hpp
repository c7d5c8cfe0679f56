#pragma once

#include "plait/bp.hpp"

namespace plait::bp {

/// `result` with its marginals in float64. Refuses one that has no answer, or whose answer does not fit
/// `graph`.
Result checked_result(const FactorGraph& graph, Result result);

}  // namespace plait::bp
