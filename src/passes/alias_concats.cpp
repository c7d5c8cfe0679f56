#include <algorithm>

#include "ops/movement.hpp"
#include "ops/pad.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

/// For a smaller tensor, the steps that fill the margins cost more than copying it does.
constexpr std::size_t kLeastPaddedBytes = 16384;

/// Moves `part` to its `place` in the result of `instr`, if kernels can use that as well: it is the same
/// block of memory, or `has_same_rows` further apart. Element-wise work and copies take any rows.
bool move_into_place(const ir::Object& part, const ir::Instr& instr, const ir::Layout& place,
                     bool has_same_rows) {
  const ir::Bag& bag = part.bag();
  if (!is_malleable(bag) || !covers_bag(part) || bag.writers().front()->parent() != instr.parent() ||
      ir::Layout::ordered(place.shape, place.order()) != part.layout())
    return false;
  const auto takes_any_rows = [&](const ir::Instr* user) { return user == &instr || is_cheap(*user); };
  const bool is_as_good = place.is_dense() || has_same_rows ||
                          (std::ranges::all_of(bag.writers(), takes_any_rows) &&
                           std::ranges::all_of(bag.readers(), takes_any_rows));
  return is_as_good && move_views(part, instr.result().bag(), place);
}

void copy_into_place(ir::Module& module, ir::Object& part, ir::Instr& instr, const ir::Layout& place) {
  ir::Copy& copy = module.create_copy(part, module.create_object(instr.result().bag(), place));
  copy.label = instr.label;
  instr.parent()->insert(&instr, copy);
}

/// Returns whether that has made `instr` needless.
bool alias(ir::Module& module, ir::Instr& instr, const ops::Concat& concat) {
  const std::vector<ir::Layout> places = concat.places(instr);
  std::vector<std::size_t> left_to_copy;
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (!move_into_place(instr.operand(i), instr, places[i], places[i].strides[concat.axis()] == 1))
      left_to_copy.push_back(i);
  }
  if (left_to_copy.size() == places.size()) return false;
  for (const std::size_t i : left_to_copy) copy_into_place(module, instr.operand(i), instr, places[i]);
  return true;
}

bool alias(ir::Module& module, ir::Instr& instr, const ops::Pad& pad) {
  if (pad.mode() != ops::Pad::Mode::constant || instr.operand(0).bag().size_bytes() < kLeastPaddedBytes)
    return false;
  ir::Layout inside = instr.result().layout();
  std::vector<ir::Layout> margins;
  for (int axis = 0; axis < inside.rank(); ++axis) {
    const std::int64_t begin = pad.before()[axis];
    const std::int64_t end = begin + instr.operand(0).shape()[axis];
    if (begin > 0) margins.push_back(inside.slice(axis, 0, begin));
    if (end < inside.shape[axis]) margins.push_back(inside.slice(axis, end, inside.shape[axis] - end));
    inside = inside.slice(axis, begin, end - begin);
  }
  if (&instr.operand(1).bag() == &instr.operand(0).bag() ||
      !move_into_place(instr.operand(0), instr, inside, false))
    return false;
  const ir::Object& fill = instr.operand(1);
  for (const ir::Layout& margin : margins)
    copy_into_place(module, module.create_object(fill.bag(), fill.layout().broadcast_to(margin.shape)), instr,
                    margin);
  return true;
}

}  // namespace

void alias_concats(ir::Module& module, const Target& /*target*/) {
  // Backwards, so that the parts of a concat within a concat go straight to the outermost.
  const std::vector<ir::Instr*> instructions = module.instructions();
  std::for_each(instructions.rbegin(), instructions.rend(), [&](ir::Instr* instr) {
    const auto* concat = ops::op_of<ops::Concat>(*instr);
    const auto* pad = ops::op_of<ops::Pad>(*instr);
    if (concat == nullptr && pad == nullptr) return;
    ir::Bag& whole = instr->result().bag();
    if (!is_transient(whole)) return;
    if (!(concat != nullptr ? alias(module, *instr, *concat) : alias(module, *instr, *pad))) return;
    whole.set_kind(Kind::shared);
    instr->erase();
  });
}

}  // namespace plait::passes
