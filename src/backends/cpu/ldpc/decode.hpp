#pragma once

#include "backends/cpu/lowerings.hpp"

namespace plait::cpu {

/// Returns false for any other instruction than an ops::Decode of some frames.
[[gnu::cold]] bool lower_decode(const ir::Instr& instr, PlanBuilder& builder);

}  // namespace plait::cpu
