#pragma once

#include "backends/gpu/runtime/work.hpp"
#include "runtime/plan_builder.hpp"

namespace plait::gpu {

/// Lowers `instr` for the cpu, and notes in `plan` what must be transferred before and after its steps.
void lower_on_host(const ir::Instr& instr, runtime::PlanBuilder& builder, DevicePlan& plan);

}  // namespace plait::gpu
