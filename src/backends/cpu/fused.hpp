// The lowerings of fused ops. Whatever they do not take has been decomposed by the passes.
#pragma once

#include "backends/cpu/lowerings.hpp"
#include "ops/attention.hpp"
#include "ops/norm.hpp"
#include "ops/separable.hpp"

namespace plait::cpu {

// As for softmax, the scores or lines are float32 and no operand is empty.
bool has_kernel(const ir::Instr& instr, const ops::Attention& op);
bool has_kernel(const ir::Instr& instr, const ops::Norm& op);

void lower_attention(const ir::Instr& instr, const ops::Attention& op, PlanBuilder& builder);
void lower_norm(const ir::Instr& instr, const ops::Norm& op, PlanBuilder& builder);
/// As for a convolution.
void lower_separable(const ir::Instr& instr, const ops::Separable& op, PlanBuilder& builder);

}  // namespace plait::cpu
