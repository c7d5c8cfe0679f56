#include <algorithm>

#include "ops/movement.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

/// Whether kernels can use `place` as well as the dense `part`: it is the same block of memory, or the same
/// rows further apart. Element-wise work and copies take any rows.
bool is_as_good(const ir::Object& part, const ir::Layout& place, int axis) {
  if (ir::Layout::ordered(place.shape, place.order()) != part.layout()) return false;
  const auto takes_any_rows = [](const ir::Instr* user) { return is_cheap(*user); };
  return place.is_dense() || place.strides[axis] == 1 ||
         (std::ranges::all_of(part.bag().writers(), takes_any_rows) &&
          std::ranges::all_of(part.bag().readers(), takes_any_rows));
}

void alias(ir::Module& module, ir::Instr& instr, const ops::Concat& concat) {
  ir::Bag& whole = instr.result().bag();
  const std::vector<ir::Layout> places = concat.places(instr);
  std::vector<std::size_t> left_to_copy;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const ir::Object& part = instr.operand(i);
    const bool moved = is_malleable(part.bag()) && covers_bag(part) &&
                       part.bag().writers().front()->parent() == instr.parent() &&
                       is_as_good(part, places[i], concat.axis()) && move_views(part, whole, places[i]);
    if (!moved) left_to_copy.push_back(i);
  }
  if (left_to_copy.size() == places.size()) return;

  for (const std::size_t i : left_to_copy) {
    ir::Copy& copy = module.create_copy(instr.operand(i), module.create_object(whole, places[i]));
    copy.label = instr.label;
    instr.parent()->insert(&instr, copy);
  }
  whole.set_kind(Kind::shared);
  instr.erase();
}

}  // namespace

void alias_concats(ir::Module& module, const Target& /*target*/) {
  // Backwards, so that the parts of a concat within a concat go straight to the outermost.
  const std::vector<ir::Instr*> instructions = module.instructions();
  std::for_each(instructions.rbegin(), instructions.rend(), [&](ir::Instr* instr) {
    const auto* concat = ops::op_of<ops::Concat>(*instr);
    if (concat == nullptr) return;
    const Kind kind = instr->result().bag().kind();
    if (kind == Kind::temporary || kind == Kind::shared) alias(module, *instr, *concat);
  });
}

}  // namespace plait::passes
