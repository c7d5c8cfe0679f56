#include <algorithm>

#include "base/fail.hpp"
#include "base/interruption.hpp"
#include "base/mapped_file.hpp"
#include "base/memory.hpp"
#include "ir/constant.hpp"
#include "ops/fft.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

/// Folding may turn small constants into a large one, by broadcasting. Past this many new elements the
/// work is left to run time, where the memory is shared and counted against the limit.
constexpr std::int64_t kMostGrowth = 1 << 22;
/// All results together may have only twice that many elements, and this many for each that the constants
/// began with. Unpacking weights of two bits takes about 30.
constexpr std::int64_t kMostFolds = 64;

/// Past this much work, a device's kernels are better than the reference loops.
constexpr double kMostFlops = 1 << 30;

/// Lazy constants are computed by recursion, so a longer chain of them is computed now.
constexpr int kMostLazyDepth = 256;

bool is_foldable(const ir::Instr& instr) {
  const auto* eval = instr.as<ir::Eval>();
  if (eval == nullptr && instr.as<ir::Copy>() == nullptr) return false;
  if (instr.results().size() != 1 || instr.result().bag().kind() != Kind::temporary) return false;
  std::int64_t growth = instr.result().bag().size();
  for (const ir::Object* operand : instr.operands()) {
    if (!is_constant(*operand)) return false;
    growth -= operand->bag().size();
  }
  const auto* fft = ops::op_of<ops::Fft>(instr);
  if (fft != nullptr && fft->reference_flops(eval->operand_types()) > kMostFlops) return false;
  return growth <= kMostGrowth && (eval == nullptr || eval->op()->flops(eval->operand_types()) <= kMostFlops);
}

/// The work of an instruction, in a form that outlives it.
class Fold {
 public:
  explicit Fold(const ir::Instr& instr)
      : label_(instr.label), dtype_(instr.result().dtype()), result_(instr.result().layout()) {
    if (const auto* eval = instr.as<ir::Eval>()) op_ = eval->op();
    for (const ir::Object* operand : instr.operands()) operands_.push_back(operand->layout());
  }

  Array operator()(const ir::Constant::Sources& sources) const {
    std::vector<ir::HostView> operands;
    operands.reserve(sources.size());
    for (std::size_t i = 0; i < sources.size(); ++i)
      operands.push_back(ops::view_of(sources[i]->value(), operands_[i]));
    poll_interruption();
    const Buffer buffer = allocate_pages(result_.size() * size_of(dtype_));
    const ir::HostView result{dtype_, buffer.get(), &result_};
    if (op_ == nullptr) {
      ops::copy(operands[0], result);
    } else if (result_.size() > 0) {  // an empty result may still have very many lines
      with_label(label_, [&] { op_->evaluate(operands, {&result, 1}); });
    }
    for (const auto& source : sources) release_mapped_pages(source->value());
    return Array::borrow(dtype_, {result_.size()}, buffer.get(), buffer);
  }

 private:
  std::shared_ptr<const ir::Op> op_;  // null for a copy
  std::string label_;
  std::vector<ir::Layout> operands_;
  DType dtype_;
  ir::Layout result_;
};

/// All that decides the result, but for the operands' elements.
std::string recipe_of(const ir::Instr& instr) {
  const auto* eval = instr.as<ir::Eval>();
  std::string recipe = eval != nullptr ? eval->op()->digest() : "copy";
  for (const std::span<ir::Object* const> objects : {instr.operands(), instr.results()}) {
    for (const ir::Object* object : objects) {
      recipe += fmt::format(" {} {} {} {}", object->dtype(), object->shape(), object->layout().strides,
                            object->layout().offset);
    }
  }
  return recipe;
}

std::shared_ptr<ir::Constant> result_of(const ir::Instr& instr) {
  const auto is_small = [](const ir::Object* object) {
    return object->bag().size_bytes() <= ir::Constant::kLargestKeyedByValue;
  };
  const auto is_at_hand = [&](const ir::Object* operand) {
    return is_small(operand) && operand->bag().constant()->depth() == 0;
  };
  ir::Constant::Sources sources;
  for (const ir::Object* operand : instr.operands()) sources.push_back(operand->bag().constant());
  if (is_small(&instr.result()) && std::ranges::all_of(instr.operands(), is_at_hand))
    return std::make_shared<ir::Constant>(Fold(instr)(sources));

  auto lazy = std::make_shared<ir::Constant>(recipe_of(instr), std::move(sources), Fold(instr));
  // Inside a branch or a loop, a fault must be found while the instruction can still be left in place.
  const bool is_nested = instr.parent()->owner() != nullptr;
  if (lazy->depth() > kMostLazyDepth || (is_nested && can_fail(instr))) lazy->value();
  return lazy;
}

void fold(ir::Module& module, ir::Instr& instr) {
  ir::Bag& result = instr.result().bag();
  ir::Bag& folded = module.create_bag(Kind::constant, result.dtype(), result.size());
  folded.set_constant(result_of(instr));
  result.replace_with(folded);
  instr.erase();
}

}  // namespace

void fold_constants(ir::Module& module, const Target& /*target*/) {
  std::int64_t room = 2 * kMostGrowth;
  for (const ir::Bag* bag : module.bags())
    room += bag->kind() == Kind::constant ? kMostFolds * bag->size() : 0;

  for (ir::Instr* instr : module.instructions()) {
    if (!is_foldable(*instr) || instr->result().bag().size() > room) continue;
    room -= instr->result().bag().size();
    try {
      fold(module, *instr);
    } catch (const InputError&) {
      // Inside a branch or a loop, the fault is one only if the instruction is reached.
      if (instr->parent()->owner() == nullptr) throw;
    }
  }
}

}  // namespace plait::passes
