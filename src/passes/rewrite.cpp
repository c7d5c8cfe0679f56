#include "passes/rewrite.hpp"

#include <algorithm>
#include <limits>

#include "ops/encoding.hpp"
#include "ops/lengths.hpp"
#include "ops/movement.hpp"
#include "ops/reduce.hpp"
#include "ops/window.hpp"

namespace plait::passes {

bool covers_bag(const ir::Object& object) {
  return object.layout().size() == object.bag().size() && object.layout().is_dense();
}

double uniform_value(const ir::Object& object) {
  if (!is_constant(object) || !varies_only_along(object.layout(), -1)) return NAN;
  return load_as<double>(object.dtype(), object.bag().value().data(), object.layout().offset);
}

bool may_be_denormal_scalar(const ir::Object& object) {
  if (!is_constant(object)) return object.bag().size() == 1;
  const double value = uniform_value(object);
  return value != 0 && std::abs(value) < std::numeric_limits<float>::min();
}

ir::Object* reshaped(ir::Module& module, const ir::Object& value, const Shape& shape) {
  const std::optional<ir::Layout> layout = value.layout().reshape(shape);
  return layout ? &module.create_object(value.bag(), *layout) : nullptr;
}

bool is_cheap(const ir::Instr& instr) {
  return instr.as<ir::Copy>() != nullptr || ops::op_of<ops::Elementwise>(instr) != nullptr ||
         ops::op_of<ops::Concat>(instr) != nullptr;
}

const ir::Instr* fusing_reader(const ir::Instr& instr) {
  if (ops::op_of<ops::Elementwise>(instr) == nullptr) return nullptr;
  const std::optional<Use> use = sole_use(instr.result().bag());
  if (!use) return nullptr;
  const ir::Instr& reader = *use->instr;
  const ir::Object& view = reader.operand(use->slot);
  if (view.layout().size() > view.bag().size()) return nullptr;  // a broadcast value is computed apart
  const bool sums_vector = ops::op_of<ops::Reduce>(reader) != nullptr && view.layout().rank() == 1;
  const bool sets_state = reader.as<ir::Copy>() != nullptr && reader.result().bag().kind() == Kind::state;
  return ops::op_of<ops::Elementwise>(reader) != nullptr || sums_vector || sets_state ? &reader : nullptr;
}

ir::Instr* mask_behind(const ir::Object& value) {
  if (value.bag().kind() != Kind::temporary) return nullptr;
  for (const ir::Object* view : value.bag().objects()) {
    for (ir::Instr* writer : view->writers())
      return ops::op_of<ops::Mask>(*writer) != nullptr ? writer : nullptr;
  }
  return nullptr;
}

bool concerns_lengths(const ir::Instr& instr) {
  if (ops::op_of<ops::Elementwise>(instr) == nullptr && !instr.operands().empty())
    return mask_behind(instr.operand(0)) != nullptr;
  const auto takes_length = [](const ir::Instr* reader) {
    return ops::op_of<ops::Fused>(*reader) != nullptr;
  };
  return instr.results().size() == 1 && instr.result().type() == ir::Type{DType::int64, {}} &&
         std::ranges::any_of(instr.result().bag().readers(), takes_length);
}

bool slides_window(const ir::Instr& instr) {
  return ops::conv_of(instr) != nullptr || ops::op_of<ops::Pool>(instr) != nullptr;
}

bool can_be_delayed(const ir::Instr& instr, const ir::Instr& later) {
  std::vector<ir::Bag*> changeable = instr.reads();
  std::erase_if(changeable,
                [](const ir::Bag* bag) { return bag->kind() != Kind::state && bag->kind() != Kind::shared; });
  if (changeable.empty()) return true;

  // A bounded search keeps compilation linear. Work that is worth fusing is seldom far apart.
  constexpr int kMostDistance = 64;
  const ir::Instr* between = instr.next();
  for (int distance = 0; between != nullptr && distance < kMostDistance;
       ++distance, between = between->next()) {
    if (!between->blocks().empty() || intersect(between->writes(), changeable)) return false;
    if (between == &later) return true;
  }
  return false;
}

std::optional<Use> sole_use(const ir::Bag& bag) {
  if (!is_malleable(bag)) return std::nullopt;
  std::optional<Use> use;
  for (const ir::Object* object : bag.objects()) {
    for (ir::Instr* reader : object->readers()) {
      if (use || ops::op_of<ops::Concat>(*reader) != nullptr) return std::nullopt;
      const auto slot = std::ranges::find(reader->operands(), object) - reader->operands().begin();
      use = {reader, static_cast<std::size_t>(slot)};
    }
  }
  if (use && use->instr->parent() != bag.writers().front()->parent()) return std::nullopt;
  return use;
}

ir::Instr* sole_reader(const ir::Object& result) {
  const std::optional<Use> use = sole_use(result.bag());
  if (!use || use->slot != 0 || use->instr->operand(0).layout() != result.layout()) return nullptr;
  const auto is_result = [&](const ir::Object* operand) { return &operand->bag() == &result.bag(); };
  return std::ranges::count_if(use->instr->operands(), is_result) == 1 ? use->instr : nullptr;
}

std::optional<FunctionUse> sole_function_use(const ir::Object& result) {
  const std::optional<Use> use = sole_use(result.bag());
  if (!use || use->instr->operand(use->slot).layout() != result.layout()) return std::nullopt;
  const auto* op = ops::op_of<ops::Elementwise>(*use->instr);
  if (op == nullptr || !op->sole_function()) return std::nullopt;
  return FunctionUse{*use, *op->sole_function()};
}

void lend_shape(ir::Module& module, const ir::Object& result) {
  const std::optional<Use> use = sole_use(result.bag());
  if (!use || ops::op_of<ops::Elementwise>(*use->instr) == nullptr) return;
  ir::Instr& reader = *use->instr;
  const ir::Object& view = reader.operand(use->slot);
  if (view.shape() == result.shape() || !is_in_order(view) || !is_in_order(result)) return;

  std::vector<ir::Object*> views = operands_of(reader);
  views.push_back(&reader.result());
  for (ir::Object*& other : views) other = reshaped(module, *other, result.shape());
  if (std::ranges::count(views, nullptr) > 0) return;
  for (std::size_t slot = 0; slot + 1 < views.size(); ++slot) reader.set_operand(slot, views[slot]);
  reader.set_result(0, views.back());
}

bool varies_only_along(const ir::Layout& layout, int axis) {
  for (int other = 0; other < layout.rank(); ++other) {
    if (other != axis && layout.shape[other] > 1 && layout.strides[other] != 0) return false;
  }
  return layout.size() > 0;
}

ir::Layout line_along(const ir::Layout& layout, int axis) {
  return {{layout.shape[axis]}, {layout.strides[axis]}, layout.offset};
}

bool move_views(const ir::Object& pivot, ir::Bag& target, const ir::Layout& layout) {
  if (&target == &pivot.bag() && layout == pivot.layout()) return true;
  std::vector<std::pair<ir::Object*, ir::Layout>> moves;
  for (ir::Object* view : pivot.bag().objects()) {
    if (!view->is_used()) continue;
    std::optional<ir::Layout> moved = view->layout().follow(pivot.layout(), layout);
    if (!moved) return false;
    moves.emplace_back(view, std::move(*moved));
  }
  for (auto& [view, moved] : moves) view->reset(target, std::move(moved));
  return true;
}

ir::Eval& insert_eval(ir::Module& module, ir::Instr& position, const ir::Instr& origin,
                      std::shared_ptr<const ir::Op> op, const std::vector<ir::Object*>& operands,
                      ir::Object& result) {
  ir::Eval& eval = module.create_eval(std::move(op), operands, {&result});
  eval.label = origin.label;
  position.parent()->insert(&position, eval);
  return eval;
}

}  // namespace plait::passes
