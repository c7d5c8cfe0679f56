#include <algorithm>

#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {

void remove_dead_code(ir::Module& module, const Target& /*target*/) {
  const auto is_dead = [](const ir::Bag* bag) {
    return bag->kind() == Kind::temporary && bag->readers().empty();
  };
  // Backwards, so that a whole dead chain goes in one sweep.
  const std::vector<ir::Instr*> instructions = module.instructions();
  std::for_each(instructions.rbegin(), instructions.rend(), [&](ir::Instr* instr) {
    if (is_pure(*instr) && std::ranges::all_of(instr->writes(), is_dead)) instr->erase();
  });
}

}  // namespace plait::passes
