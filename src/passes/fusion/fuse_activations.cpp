#include <ranges>

#include "ops/product.hpp"
#include "passes/labels.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

/// Each is a parameter of a GPU's kernel, with its strides.
constexpr int kMostArguments = 8;

void absorb_reader(ir::Module& module, ir::Instr& instr, const ops::Product& product) {
  const ir::Object& result = instr.result();
  if (!slides_window(instr)) lend_shape(module, result);
  const std::optional<Use> use = sole_use(result.bag());
  const auto* map = use ? ops::op_of<ops::Elementwise>(*use->instr) : nullptr;
  if (map == nullptr || !map->is_map() || map->can_fail() || map->argument_count() > kMostArguments) return;
  ir::Instr& reader = *use->instr;
  if (reader.operand(use->slot).layout() != result.layout() || reader.result().dtype() != result.dtype() ||
      !can_be_delayed(instr, reader))
    return;

  std::vector<ir::Object*> operands = operands_of(instr);
  const int feature_axis = product.feature_axis(result.layout().rank());
  for (std::size_t slot = 0; slot < reader.operands().size(); ++slot) {
    if (slot == use->slot) continue;
    const ir::Layout& layout = reader.operand(slot).layout();
    // Other broadcasts may not be rows of the product.
    const bool suits = varies_only_along(layout, feature_axis) || ops::distinct_size(layout) == layout.size();
    if (!suits || reader.operand(slot).dtype() != result.dtype()) return;
    operands.push_back(&reader.operand(slot));
  }
  ops::Epilogue epilogue = product.epilogue();
  epilogue.activation = std::make_shared<ops::Elementwise>(map->with_first(static_cast<int>(use->slot)));
  instr.label = joined_labels({&instr, &reader});
  insert_eval(module, reader, instr, product.with(epilogue), operands, reader.result());
  instr.erase();
  reader.erase();
}

}  // namespace

void fuse_activations(ir::Module& module, const Target& /*target*/) {
  // Of two products that meet in a gate, the later takes it, so that neither has to move.
  const std::vector<ir::Instr*> instructions = module.instructions();
  for (ir::Instr* instr : std::views::reverse(instructions)) {
    const auto* product = instr->parent() != nullptr ? ops::op_of<ops::Product>(*instr) : nullptr;
    if (product != nullptr && is_wide_float(instr->result().dtype())) absorb_reader(module, *instr, *product);
  }
}

}  // namespace plait::passes
