#pragma once

#include "bp/border.hpp"
#include "ops/message_graph.hpp"
#include "plait/bp.hpp"

namespace plait::bp {

/// Takes `size` positions from the `end` of a list whose positions must fit in 32 bits, and returns the
/// first.
std::int32_t take_numbers(std::int32_t& end, std::int64_t size);

/// Groups and orders the factors and variables, for the Task and the Schedule of `settings`. The variables
/// that a `border` shares come last, and have their foreign messages last, in the order of their links.
/// Decoding starts from the variables that are `settled`.
std::shared_ptr<const ops::MessageGraph> lay_out_messages(std::shared_ptr<const FactorList> factors,
                                                          const Settings& settings, const Border* border,
                                                          std::span<const std::int32_t> settled);

}  // namespace plait::bp
