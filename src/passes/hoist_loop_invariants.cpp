// Loop-invariant code motion, with no speculation: work moves only if the loop's first turn would have done
// it. Work that can fail never moves, so errors keep their order among the program's other effects.
//
// This runs before epilogues are fused, which would tie an invariant product to a residual that varies.
#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/table.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

/// Hoisted results take memory for the whole loop, where in its body they could take turns. Together they
/// may have this many times the bytes of the largest tensor that the body writes, or else the least budget.
constexpr std::size_t kHoistedTensors = 8;
constexpr std::size_t kLeastHoistingBudget = 1 << 20;

/// The first Break from `instr` on, or null.
ir::Instr* next_break(ir::Instr* instr) {
  while (instr != nullptr && instr->as<ir::Break>() == nullptr) instr = instr->next();
  return instr;
}

/// The instructions of the loop's own Block that come before `end`.
std::vector<ir::Instr*> body_before(const ir::Loop& loop, const ir::Instr* end) {
  std::vector<ir::Instr*> instructions;
  for (ir::Instr* instr = loop.body().head(); instr != end; instr = instr->next())
    instructions.push_back(instr);
  return instructions;
}

bool is_costly(const ir::Instr* instr) { return instr->as<ir::Eval>() != nullptr && !is_cheap(*instr); }

double total_flops(const std::vector<ir::Instr*>& instructions) {
  double flops = 0;
  for (const ir::Instr* instr : instructions) {
    if (const auto* eval = instr->as<ir::Eval>()) flops += eval->op()->flops(eval->operand_types());
  }
  return flops;
}

class Hoister {
 public:
  explicit Hoister(ir::Module& module) : module_(&module) {}

  void hoist_from(ir::Loop& loop) {
    if (loop.count == 0) return;
    ir::Instr* exit = next_break(loop.body().head());
    move_out(loop, choose(loop, exit));
    if (exit == nullptr) return;

    // The body of a while loop may never run. Its invariants need a guard, which repeats the condition.
    const std::vector<ir::Instr*> condition = body_before(loop, exit);
    if (!std::ranges::all_of(condition,
                             [](const ir::Instr* instr) { return only_makes_temporaries(*instr); }))
      return;
    const std::vector<ir::Instr*> chosen = choose(loop, next_break(exit->next()));
    if (std::ranges::none_of(chosen, is_costly) || total_flops(chosen) < total_flops(condition)) return;
    guard(loop, condition, *exit->as<ir::Break>());
    move_out(loop, chosen);
  }

 private:
  /// The instructions before `end` that give the same results in every turn, as far as the budget allows.
  std::vector<ir::Instr*> invariants(const ir::Loop& loop, const ir::Instr* end) {
    std::size_t budget = kLeastHoistingBudget;
    for (const ir::Instr* instr : loop.body().instructions()) {
      for (const ir::Bag* bag : instr->writes()) {
        varies_in_[*bag] = &loop;
        budget = std::max(budget, kHoistedTensors * bag->size_bytes());
      }
    }
    const auto varies = [&](const ir::Object* operand) { return varies_in_[operand->bag()] == &loop; };
    std::vector<ir::Instr*> found;
    for (ir::Instr* instr : body_before(loop, end)) {
      const bool can_move = only_makes_temporaries(*instr) || (is_pure(*instr) && is_costly(instr));
      if (!can_move || can_fail(*instr) || std::ranges::any_of(instr->operands(), varies)) continue;
      std::size_t bytes = 0;
      for (const ir::Object* result : instr->results()) bytes += result->bag().size_bytes();
      if (bytes > budget) continue;
      budget -= bytes;
      found.push_back(instr);
      for (const ir::Object* result : instr->results()) {
        if (is_temporary(result)) varies_in_[result->bag()] = nullptr;
      }
    }
    return found;
  }

  /// Whether later passes would leave `instr` no step of its own in the loop, if it stayed.
  bool would_vanish(const ir::Instr& instr, const ir::Loop& loop) {
    const auto stays = [&](const ir::Instr* reader) { return leaves_[*reader] != &loop; };
    if (instr.as<ir::Copy>() != nullptr) {
      // Readers can view state in place of its copy only within one Block.
      return instr.operand(0).bag().kind() == Kind::state &&
             std::ranges::all_of(instr.result().bag().readers(), stays);
    }
    const ir::Instr* reader = fusing_reader(instr);
    return reader != nullptr && stays(reader);
  }

  /// The invariants that are worth moving, in order.
  std::vector<ir::Instr*> choose(const ir::Loop& loop, const ir::Instr* end) {
    std::vector<ir::Instr*> chosen = invariants(loop, end);
    for (const ir::Instr* instr : std::views::reverse(chosen)) {
      if (!would_vanish(*instr, loop)) leaves_[*instr] = &loop;
    }
    std::erase_if(chosen, [&](const ir::Instr* instr) { return leaves_[*instr] != &loop; });
    return chosen;
  }

  /// State still gets its value at the same point of each turn, by a copy.
  void move_out(ir::Loop& loop, const std::vector<ir::Instr*>& instructions) {
    for (ir::Instr* instr : instructions) {
      for (std::size_t slot = 0; slot < instr->results().size(); ++slot) {
        ir::Object& result = instr->result(slot);
        if (is_temporary(&result)) continue;
        ir::Object& value = module_->create_temporary(result.dtype(), ir::Layout::row_major(result.shape()));
        instr->set_result(slot, &value);
        ir::Copy& copy = module_->create_copy(module_->create_object(value.bag(), value.layout()), result);
        copy.label = instr->label;
        loop.body().insert(instr, copy);
      }
      loop.parent()->insert(&loop, *instr);
    }
  }

  /// Puts the loop in a branch that is taken only if its first turn will get past `exit`.
  void guard(ir::Loop& loop, const std::vector<ir::Instr*>& condition, const ir::Break& exit) {
    std::unordered_map<const ir::Bag*, ir::Bag*> clones;
    const auto clone_view = [&](const ir::Object* view) {
      const auto clone = clones.find(&view->bag());
      return &module_->create_object(clone != clones.end() ? *clone->second : view->bag(), view->layout());
    };
    const auto clone_views = [&](std::span<ir::Object* const> views) {
      std::vector<ir::Object*> cloned(views.size());
      std::ranges::transform(views, cloned.begin(), clone_view);
      return cloned;
    };
    for (const ir::Instr* instr : condition) {
      for (const ir::Bag* bag : instr->writes())
        clones[bag] = &module_->create_bag(bag->kind(), bag->dtype(), bag->size());
      const std::vector<ir::Object*> operands = clone_views(instr->operands());
      const std::vector<ir::Object*> results = clone_views(instr->results());
      const auto* eval = instr->as<ir::Eval>();
      ir::Instr& clone = eval != nullptr
                             ? static_cast<ir::Instr&>(module_->create_eval(eval->op(), operands, results))
                             : module_->create_copy(*operands[0], *results[0]);
      clone.label = instr->label;
      loop.parent()->insert(&loop, clone);
    }
    ir::Switch& branch = module_->create_switch(*clone_view(&exit.operand(0)), {exit.when ? 1 : 0});
    loop.parent()->insert(&loop, branch);
    branch.blocks().back()->append(loop);
  }

  ir::Module* module_;
  ir::Table<const ir::Loop*> varies_in_;  // for each Bag
  ir::Table<const ir::Loop*> leaves_;     // for each instruction
};

}  // namespace

void hoist_loop_invariants(ir::Module& module, const Target& /*target*/) {
  Hoister hoister(module);
  // Inner loops come first, so that work can leave several in turn.
  const std::vector<ir::Instr*> instructions = module.instructions();
  for (ir::Instr* instr : std::views::reverse(instructions)) {
    if (auto* loop = instr->as<ir::Loop>()) hoister.hoist_from(*loop);
  }
}

}  // namespace plait::passes
