#pragma once

#include "ops/message_graph.hpp"
#include "plait/bp.hpp"

namespace plait::bp {

/// Groups and orders the factors and variables, for the Task and the Schedule of `settings`.
std::shared_ptr<const ops::MessageGraph> lay_out_messages(std::shared_ptr<const FactorList> factors,
                                                          const Settings& settings);

}  // namespace plait::bp
