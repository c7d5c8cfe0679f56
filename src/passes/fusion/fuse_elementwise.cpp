#include <algorithm>

#include "passes/labels.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

using ops::Elementwise;

/// Each merge copies both expressions, so longer ones are left for `fuse-vectors` to join.
constexpr int kMostValues = Elementwise::kMaxTensors;

/// The position of the first operand that is the same view as the one at `slot`.
int first_twin(std::span<ir::Object* const> operands, int slot) {
  const auto is_twin = [&](const ir::Object* other) {
    return &other->bag() == &operands[slot]->bag() && other->layout() == operands[slot]->layout();
  };
  return static_cast<int>(std::ranges::find_if(operands, is_twin) - operands.begin());
}

bool has_twins(std::span<ir::Object* const> operands) {
  for (int slot = 1; slot < std::ssize(operands); ++slot) {
    if (first_twin(operands, slot) != slot) return true;
  }
  return false;
}

/// Replaces `instr` with an Eval of `op`, less any operands that repeat earlier ones.
ir::Instr& replace(ir::Module& module, ir::Instr& instr, Elementwise op, std::vector<ir::Object*> operands) {
  for (int slot = static_cast<int>(operands.size()) - 1; slot > 0; --slot) {
    const int twin = first_twin(operands, slot);
    if (twin == slot) continue;
    op = op.drop_duplicate(slot, twin);
    operands.erase(operands.begin() + slot);
  }
  ir::Instr& fused = insert_eval(module, instr, instr, std::make_shared<Elementwise>(std::move(op)), operands,
                                 instr.result());
  instr.erase();
  return fused;
}

/// Moves the instruction that computes operand `slot` into `consumer`. Returns the new instruction, or null.
ir::Instr* inline_operand(ir::Module& module, ir::Instr& consumer, int slot) {
  const ir::Object& operand = consumer.operand(slot);
  // A broadcast operand would be computed again for each repeat.
  if (!sole_use(operand.bag()) || operand.layout().size() > operand.bag().size()) return nullptr;
  ir::Instr& producer = *operand.bag().writers().front();
  const auto& outer = *ops::op_of<Elementwise>(consumer);
  const auto* inner = ops::op_of<Elementwise>(producer);
  if (inner == nullptr || !can_be_delayed(producer, consumer)) return nullptr;
  if (outer.value_count() + inner->value_count() - 1 > kMostValues) return nullptr;

  std::vector<ir::Object*> operands(consumer.operands().begin(), consumer.operands().begin() + slot);
  for (const ir::Object* source : producer.operands()) {
    const auto layout = operand.layout().follow(producer.result().layout(), source->layout());
    if (!layout) return nullptr;
    operands.push_back(&module.create_object(source->bag(), *layout));
  }
  operands.insert(operands.end(), consumer.operands().begin() + slot + 1, consumer.operands().end());
  consumer.label = joined_labels({&producer, &consumer});
  producer.erase();
  return &replace(module, consumer, outer.substitute(slot, *inner), operands);
}

}  // namespace

void fuse_elementwise(ir::Module& module, const Target& /*target*/) {
  for (ir::Instr* instr : module.instructions()) {
    const auto* op = ops::op_of<Elementwise>(*instr);
    if (op == nullptr) continue;
    if (has_twins(instr->operands())) instr = &replace(module, *instr, *op, operands_of(*instr));
    for (int slot = 0; slot < std::ssize(instr->operands()); ++slot) {
      if (ir::Instr* fused = inline_operand(module, *instr, slot)) {
        instr = fused;
        slot = -1;  // a value that both expressions read may now have just one use
      }
    }
  }
}

}  // namespace plait::passes
