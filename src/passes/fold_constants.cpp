#include <algorithm>

#include "base/fail.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

/// Folding may turn small constants into a large one, by broadcasting. Past this many new elements the
/// work is left to run time, where the memory is shared and counted against the limit.
constexpr std::int64_t kMostGrowth = 1 << 22;

bool is_foldable(const ir::Instr& instr) {
  if (instr.as<ir::Shuffle>() != nullptr) return false;
  std::int64_t growth = 0;
  for (const ir::Object* operand : instr.operands()) {
    if (!is_constant(*operand)) return false;
    growth -= operand->bag().size();
  }
  for (const ir::Object* result : instr.results()) {
    if (result->bag().kind() != Kind::temporary) return false;
    growth += result->bag().size();
  }
  return growth <= kMostGrowth;
}

void fold(ir::Module& module, ir::Instr& instr) {
  std::vector<ir::HostView> operands;
  for (const ir::Object* operand : instr.operands()) {
    operands.push_back(ops::view_of(operand->bag().value(), operand->layout()));
  }
  std::vector<ir::Bag*> constants;
  std::vector<ir::HostView> results;
  for (const ir::Object* result : instr.results()) {
    constants.push_back(
        &module.create_constant(Array::uninitialized(result->dtype(), {result->bag().size()})));
    results.push_back(ops::view_of(constants.back()->value(), result->layout()));
  }
  if (const auto* eval = instr.as<ir::Eval>()) {
    with_label(instr.label, [&] { eval->op()->evaluate(operands, results); });
  } else {
    ops::copy(operands[0], results[0]);
  }
  for (std::size_t i = 0; i < constants.size(); ++i) instr.result(i).bag().replace_with(*constants[i]);
  instr.erase();
}

}  // namespace

void fold_constants(ir::Module& module, const Target& /*target*/) {
  for (ir::Instr* instr : module.instructions()) {
    if (is_foldable(*instr)) fold(module, *instr);
  }
}

}  // namespace plait::passes
