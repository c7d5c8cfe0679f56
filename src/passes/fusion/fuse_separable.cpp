#include "ops/separable.hpp"
#include "passes/labels.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {

void fuse_separable(ir::Module& module, const Target& target) {
  if (!target.fuses_separable) return;
  for (ir::Instr* instr : module.instructions()) {
    const auto* first = instr->parent() != nullptr ? ops::op_of<ops::Conv>(*instr) : nullptr;
    ir::Instr* reader = first != nullptr ? sole_reader(instr->result()) : nullptr;
    const auto* second = reader != nullptr ? ops::op_of<ops::Conv>(*reader) : nullptr;
    if (second == nullptr || !can_be_delayed(*instr, *reader)) continue;
    if (!ops::Separable::can_join(*first, instr->operand(0).shape()[1], instr->result().shape()[1], *second))
      continue;

    std::vector<ir::Object*> operands = operands_of(*instr);
    operands.insert(operands.end(), reader->operands().begin() + 1, reader->operands().end());
    reader->label = joined_labels({instr, reader});
    insert_eval(module, *reader, *reader, std::make_shared<ops::Separable>(*first, *second), operands,
                reader->result());
    instr->erase();
    reader->erase();
  }
}

}  // namespace plait::passes
