#pragma once

#include "factors/factor_list.hpp"

namespace plait::bp {

/// Whether the first variables form a grid that is too wide for `automatic` to be exact. It takes no search.
bool begins_with_wide_grid(const FactorList& factors);

/// Whether some small part of the graph is already far too wide for exact inference. This takes about a
/// millisecond on a large grid, where a full search for an order of elimination takes longer than TRW-S does.
bool is_plainly_too_wide(const FactorList& factors);

}  // namespace plait::bp
