// Steps that any device with its memory on the host can use.
#pragma once

#include "runtime/plan_builder.hpp"

namespace plait::runtime {

/// Lowers any instruction but control flow: an op to its reference loop on one thread, and a compute set to
/// tasks for `threads`.
void lower_plainly(const ir::Instr& instr, PlanBuilder& builder, int threads);

void lower_execute(const ir::Execute& execute, PlanBuilder& builder, int threads);

}  // namespace plait::runtime
