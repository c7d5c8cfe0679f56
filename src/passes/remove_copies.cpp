#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

/// Lets the copy's readers view its source.
bool forward_source(const ir::Instr& copy) {
  if (!is_malleable(copy.result().bag()) || !can_be_delayed(copy)) return false;
  return move_views(copy.result(), copy.operand(0).bag(), copy.operand(0).layout());
}

/// Lets the source's writer fill the output, where the copy would move its bytes unchanged.
bool write_output_directly(const ir::Instr& copy) {
  const ir::Object& from = copy.operand(0);
  const ir::Object& into = copy.result();
  if (from.bag().kind() != Kind::temporary || into.bag().kind() != Kind::output) return false;
  if (!covers_bag(from) || from.layout() != into.layout()) return false;
  from.bag().replace_with(into.bag());
  return true;
}

}  // namespace

void remove_copies(ir::Module& module, const Target& /*target*/) {
  for (ir::Instr* instr : module.instructions()) {
    if (instr->as<ir::Copy>() != nullptr && (forward_source(*instr) || write_output_directly(*instr)))
      instr->erase();
  }
}

}  // namespace plait::passes
