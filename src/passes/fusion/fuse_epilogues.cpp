#include <algorithm>

#include "ops/product.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

using ops::Function;

/// Adds the work of `use` to a product's epilogue and operands, if it can come next there.
bool absorb(ir::Module& module, const FunctionUse& use, int feature_axis, ops::Epilogue& epilogue,
            std::vector<ir::Object*>& operands) {
  if (arity(use.function) != 2 || may_be_denormal_scalar(use.other_operand())) return false;
  if (use.function == Function::add && !epilogue.residual && !epilogue.clamps()) {
    ir::Object& addend = use.other_operand();
    if (!epilogue.bias && varies_only_along(addend.layout(), feature_axis)) {
      epilogue.bias = true;
      operands.push_back(&module.create_object(addend.bag(), line_along(addend.layout(), feature_axis)));
      return true;
    }
    // A broadcast addend is cheaper to add apart than to spread out.
    const auto [first, last] = addend.layout().bounds();
    if (last - first < addend.layout().size()) return false;
    epilogue.residual = true;
    operands.push_back(&addend);
    return true;
  }
  if (use.function == Function::maximum || use.function == Function::minimum) {
    const double limit = uniform_value(use.other_operand());
    if (!(epilogue.low <= limit && limit <= epilogue.high)) return false;
    (use.function == Function::maximum ? epilogue.low : epilogue.high) = limit;
    return true;
  }
  return false;
}

void fuse(ir::Module& module, ir::Instr& instr, const ops::Product& product) {
  ops::Epilogue epilogue = product.epilogue();
  std::vector<ir::Object*> operands = operands_of(instr);
  const int feature_axis = product.feature_axis(instr.result().layout().rank());

  std::vector<ir::Instr*> chain = {&instr};
  const auto next_use = [&] {
    if (ops::op_of<ops::MatMul>(instr) != nullptr) lend_shape(module, chain.back()->result());
    return sole_function_use(chain.back()->result());
  };
  while (const auto use = next_use()) {
    const auto can_wait = [&](const ir::Instr* link) { return can_be_delayed(*link, *use->instr); };
    if (!std::ranges::all_of(chain, can_wait) || !absorb(module, *use, feature_axis, epilogue, operands))
      break;
    chain.push_back(use->instr);
  }
  if (chain.size() == 1) return;
  // At the end of the chain, since a residual may be computed after the product.
  insert_eval(module, *chain.back(), instr, product.with(epilogue), operands, chain.back()->result());
  for (ir::Instr* link : chain) link->erase();
}

}  // namespace

void fuse_epilogues(ir::Module& module, const Target& /*target*/) {
  for (ir::Instr* instr : module.instructions()) {
    const auto* product = ops::op_of<ops::Product>(*instr);
    if (product == nullptr) continue;
    const DType dtype = instr->result().dtype();
    if (is_wide_float(dtype)) fuse(module, *instr, *product);
  }
}

}  // namespace plait::passes
