#include "backends/cpu/backend.hpp"

namespace plait::cpu {

void Backend::lower(const ir::Instr& instr, runtime::PlanBuilder& builder) const {
  runtime::lower_to_reference(instr, builder);
}

std::string instruction_set() { return "scalar"; }

}  // namespace plait::cpu
