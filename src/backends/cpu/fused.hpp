// The lowerings of fused ops. Whatever they do not take has been decomposed by the passes.
#pragma once

#include "backends/cpu/lowerings.hpp"
#include "ops/attention.hpp"
#include "ops/norm.hpp"
#include "ops/separable.hpp"

namespace plait::cpu {

// These require float32 scores or lines, and no empty operand.
bool has_kernel(const ops::Attention& op);
bool has_kernel(const ir::Instr& instr, const ops::Norm& op);

[[gnu::cold]] void lower_attention(const ir::Instr& instr, const ops::Attention& op, PlanBuilder& builder);
[[gnu::cold]] void lower_norm(const ir::Instr& instr, const ops::Norm& op, PlanBuilder& builder);
/// The operands must meet the conditions of `lower_conv`.
[[gnu::cold]] void lower_separable(const ir::Instr& instr, const ops::Separable& op, PlanBuilder& builder);

}  // namespace plait::cpu
