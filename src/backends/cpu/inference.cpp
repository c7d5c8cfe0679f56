#include "backends/cpu/lowerings.hpp"

namespace plait::cpu {

bool lower_inference(const ir::Instr& /*instr*/, PlanBuilder& /*builder*/) { return false; }

}  // namespace plait::cpu
