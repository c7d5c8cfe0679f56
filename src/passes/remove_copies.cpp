#include <algorithm>

#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

/// Lets the copy's readers view its source.
bool forward_source(const ir::Instr& copy) {
  const ir::Bag& copied = copy.result().bag();
  const auto sees_the_same = [&](const ir::Instr* reader) { return can_be_delayed(copy, *reader); };
  if (!is_malleable(copied) || !std::ranges::all_of(copied.readers(), sees_the_same)) return false;
  return move_views(copy.result(), copy.operand(0).bag(), copy.operand(0).layout());
}

/// Lets the source's writer fill the output, where the copy would move its bytes unchanged.
bool write_output_directly(const ir::Instr& copy) {
  const ir::Object& from = copy.operand(0);
  const ir::Object& into = copy.result();
  if (!is_malleable(from.bag()) || into.bag().kind() != Kind::output) return false;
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
