#include <algorithm>

#include "base/fail.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

/// Folding may turn small constants into a large one, by broadcasting. Past this many new elements the
/// work is left to run time, where the memory is shared and counted against the limit.
constexpr std::int64_t kMostGrowth = 1 << 22;
/// Every result is held until the pass ends, so together they may have only twice that many elements,
/// and this many for each that the constants began with. Unpacking weights of two bits takes about 30.
constexpr std::int64_t kMostFolds = 64;

/// Likewise, past this much work a device's kernels are better than the reference loops.
constexpr double kMostFlops = 1 << 30;

bool is_foldable(const ir::Instr& instr) {
  const auto* eval = instr.as<ir::Eval>();
  if (eval == nullptr && instr.as<ir::Copy>() == nullptr) return false;
  if (instr.results().size() != 1 || instr.result().bag().kind() != Kind::temporary) return false;
  std::int64_t growth = instr.result().bag().size();
  for (const ir::Object* operand : instr.operands()) {
    if (!is_constant(*operand)) return false;
    growth -= operand->bag().size();
  }
  return growth <= kMostGrowth && (eval == nullptr || eval->op()->flops(eval->operand_types()) <= kMostFlops);
}

Buffer compute(const ir::Instr& instr) {
  std::vector<ir::HostView> operands;
  for (const ir::Object* operand : instr.operands())
    operands.push_back(ops::view_of(operand->bag().value(), operand->layout()));
  Buffer buffer = allocate(instr.result().bag().size_bytes());
  if (instr.result().bag().size() == 0) return buffer;  // it may still have very many lines
  const ir::HostView result{instr.result().dtype(), buffer.get(), &instr.result().layout()};
  if (const auto* eval = instr.as<ir::Eval>()) {
    with_label(instr.label, [&] { eval->op()->evaluate(operands, {&result, 1}); });
  } else {
    ops::copy(operands[0], result);
  }
  return buffer;
}

/// All that decides the result, but for the operands' elements.
std::string recipe_of(const ir::Instr& instr) {
  const auto* eval = instr.as<ir::Eval>();
  std::string recipe = eval != nullptr ? eval->op()->name() + eval->op()->attributes() : "gathered";
  for (const std::span<ir::Object* const> objects : {instr.operands(), instr.results()}) {
    for (const ir::Object* object : objects) {
      recipe += fmt::format(" {} {} {} {}", object->dtype(), object->shape(), object->layout().strides,
                            object->layout().offset);
    }
  }
  return recipe;
}

void fold(ir::Module& module, ir::Instr& instr, const Target& target) {
  const auto make = [&] { return compute(instr); };
  const Buffer buffer = target.recall ? target.recall(recipe_of(instr), instr.reads(), make) : make();
  ir::Bag& bag = instr.result().bag();
  bag.replace_with(module.create_constant(Array::borrow(bag.dtype(), {bag.size()}, buffer.get(), buffer)));
  instr.erase();
}

}  // namespace

void fold_constants(ir::Module& module, const Target& target) {
  std::int64_t room = 2 * kMostGrowth;
  for (const ir::Bag* bag : module.bags())
    room += bag->kind() == Kind::constant ? kMostFolds * bag->size() : 0;

  for (ir::Instr* instr : module.instructions()) {
    if (!is_foldable(*instr) || instr->result().bag().size() > room) continue;
    room -= instr->result().bag().size();
    try {
      fold(module, *instr, target);
    } catch (const InputError&) {
      // Inside a branch or a loop, the fault is one only if the instruction is reached.
      if (instr->parent()->owner() == nullptr) throw;
    }
  }
}

}  // namespace plait::passes
