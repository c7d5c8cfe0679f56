#include "ops/fused.hpp"
#include "passes/passes.hpp"

namespace plait::passes {

void decompose_fused(ir::Module& module, const Target& target) {
  // Attention leaves a softmax, which the next round sees to.
  for (bool changed = true; changed;) {
    changed = false;
    for (ir::Instr* instr : module.instructions()) {
      if (!ops::is_fused(*instr) || (target.has_fused_kernel != nullptr && target.has_fused_kernel(*instr)))
        continue;
      ops::decompose(module, *instr);
      changed = true;
    }
  }
}

}  // namespace plait::passes
