// An average over pixels commutes with whatever affine map is applied to each, and leaves fewer to map.
#include <algorithm>

#include "ops/window.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

/// A window that lay wholly in the padding would give zero, and not the bias.
bool averages_real_pixels(const ops::Pool& pool) {
  const auto is_padded = [](const ops::Slide& slide) { return slide.pad_before + slide.pad_after > 0; };
  return pool.kind() == ops::Pool::Kind::average && std::ranges::none_of(pool.window(), is_padded);
}

void hoist(ir::Module& module, ir::Instr& instr, const ops::Conv& conv) {
  if (!conv.is_pointwise() || conv.epilogue().residual || conv.epilogue().clamps()) return;
  ir::Instr* reader = sole_reader(instr.result());
  const auto* pool = reader != nullptr ? ops::op_of<ops::Pool>(*reader) : nullptr;
  if (pool == nullptr || !averages_real_pixels(*pool) || !can_be_delayed(instr, *reader)) return;
  // Pooling may get more channels, so the convolution must lose much.
  if (2 * reader->result().layout().size() > instr.result().layout().size()) return;

  std::vector<ir::Object*> operands = operands_of(instr);
  Shape shape = reader->result().shape();
  shape[1] = operands[0]->shape()[1];
  ir::Object& pooled = module.create_temporary(operands[0]->dtype(), ir::Layout::row_major(shape));
  insert_eval(module, *reader, *reader, reader->as<ir::Eval>()->op(), {operands[0]}, pooled);
  operands[0] = &module.create_object(pooled.bag(), pooled.layout());
  insert_eval(module, *reader, instr, instr.as<ir::Eval>()->op(), operands, reader->result());
  instr.erase();
  reader->erase();
}

}  // namespace

void hoist_pooling(ir::Module& module, const Target& target) {
  if (target.math == Math::strict) return;
  for (ir::Instr* instr : module.instructions()) {
    if (instr->parent() == nullptr) continue;
    if (const auto* conv = ops::op_of<ops::Conv>(*instr)) hoist(module, *instr, *conv);
  }
}

}  // namespace plait::passes
