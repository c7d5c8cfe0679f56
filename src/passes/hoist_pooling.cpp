// An average over pixels commutes with whatever affine map is applied to each, and a maximum with any rising
// one. Pooling first leaves fewer pixels to map.
#include <algorithm>
#include <cmath>

#include "ops/encoding.hpp"
#include "ops/window.hpp"
#include "passes/match.hpp"
#include "passes/passes.hpp"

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

/// Pools bytes as they are, where they would be dequantised for it and then quantised in the same way.
bool pool_bytes(Match& match, ir::Instr& instr) {
  using ops::Function;
  const auto* pool = ops::op_of<ops::Pool>(instr);
  const auto meets_input = [](const ops::Slide& slide) {
    return slide.dilation == 1 && std::max(slide.pad_before, slide.pad_after) < slide.kernel;
  };
  if (pool == nullptr || pool->kind() != ops::Pool::Kind::max || ops::is_narrow(instr) ||
      !std::ranges::all_of(pool->window(), meets_input))
    return false;

  const auto undo = [&](ir::Object* value, Function function, double neutral) {
    return with_number(match.source(*value), function).value_or(WithNumber{value, neutral});
  };
  const auto [centred, scale] = undo(&instr.operand(0), Function::mul, 1);
  const auto [widened, zero] = undo(centred, Function::sub, 0);
  const ir::Instr* widening = match.source(*widened, Function::cast);
  const bool is_exact = scale > 0 && is_invertible(scale) && is_invertible(512 * scale) &&
                        zero == std::round(zero) && std::abs(zero) <= 255;
  if (widening == nullptr || !ops::is_byte(widening->operand(0).dtype()) || !is_exact) return false;

  ir::Instr* last = &instr;
  const auto follow = [&](Function function, std::optional<double> number = {}) {
    const std::optional<Use> use = match.use(*last);
    if (!use || function_of(use->instr) != function) return false;
    if (const auto other = number ? with_number(use->instr, function) : std::nullopt;
        number && (!other || other->number != number))
      return false;
    last = use->instr;
    return true;
  };
  if (!follow(Function::div, scale) && scale != 1) return false;
  if (!follow(Function::round) && scale != 1) return false;
  if (!follow(Function::add, zero) && zero != 0) return false;
  return follow(Function::cast) && last->result().dtype() == widening->operand(0).dtype() &&
         match.replace(*last, instr.as<ir::Eval>()->op(),
                       {reshaped(match.module(), widening->operand(0), instr.operand(0).shape())},
                       instr.result().shape());
}

}  // namespace

void hoist_pooling(ir::Module& module, const Target& target) {
  if (target.finishes_integer_products) fuse_each(module, pool_bytes);
  if (target.math == Math::strict) return;
  for (ir::Instr* instr : module.instructions()) {
    if (instr->parent() == nullptr) continue;
    if (const auto* conv = ops::op_of<ops::Conv>(*instr)) hoist(module, *instr, *conv);
  }
}

}  // namespace plait::passes
