// A stencil cannot write over the state that it reads, so each turn of its loop ends by copying the new state
// back. Two turns at a time need no copy: the first writes a second buffer, and the second writes the first.
#include <algorithm>
#include <unordered_map>

#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

/// A smaller copy costs less than compiling the body again.
constexpr std::size_t kLeastCopiedBytes = 16384;
constexpr std::size_t kLongestBody = 128;
constexpr std::int64_t kLeastPairsToPeel = 4;

using Renaming = std::unordered_map<const ir::Bag*, ir::Bag*>;

/// Whether `instr` copies all of a value of this turn to state that the turn has no further use for.
bool is_copy_back(const ir::Instr& instr, const std::vector<ir::Instr*>& body) {
  if (instr.as<ir::Copy>() == nullptr) return false;
  const ir::Object& from = instr.operand(0);
  const ir::Bag& state = instr.result().bag();
  if (state.kind() != Kind::state || state.size_bytes() < kLeastCopiedBytes || !is_transient(from.bag()) ||
      !covers_bag(from) || !covers_bag(instr.result()) || from.layout() != instr.result().layout())
    return false;
  const auto is_in_body = [&](const ir::Instr* other) { return other->parent() == instr.parent(); };
  if (!std::ranges::all_of(from.bag().writers(), is_in_body)) return false;
  bool is_later = false;
  return std::ranges::all_of(body, [&](const ir::Instr* other) {
    is_later = is_later || other == &instr;
    const bool updates_value = holds(other->reads(), from.bag()) && holds(other->writes(), from.bag());
    return other == &instr ||
           !(holds(other->writes(), state) || (is_later && holds(other->reads(), state)) || updates_value);
  });
}

/// Puts a copy of each of `body` in front of `position`. The temporaries that they write are new ones.
void clone(ir::Module& module, const std::vector<ir::Instr*>& body, Renaming renaming, ir::Block& block,
           ir::Instr* position) {
  const auto renamed = [&](std::span<ir::Object* const> views) {
    std::vector<ir::Object*> copies;
    for (const ir::Object* view : views) {
      const auto found = renaming.find(&view->bag());
      copies.push_back(
          &module.create_object(found != renaming.end() ? *found->second : view->bag(), view->layout()));
    }
    return copies;
  };
  for (const ir::Instr* instr : body) {
    for (const ir::Bag* bag : instr->writes()) {
      if (is_transient(*bag) && !renaming.contains(bag))
        renaming[bag] = &module.create_bag(bag->kind(), bag->dtype(), bag->size());
    }
    const std::vector<ir::Object*> operands = renamed(instr->operands());
    const std::vector<ir::Object*> results = renamed(instr->results());
    const auto* eval = instr->as<ir::Eval>();
    ir::Instr& copy = eval != nullptr
                          ? static_cast<ir::Instr&>(module.create_eval(eval->op(), operands, results))
                          : module.create_copy(*operands[0], *results[0]);
    copy.label = instr->label;
    block.insert(position, copy);
  }
}

/// A margin that is filled with a constant is in both buffers after two turns. So those run in front of the
/// loop, and the filling is dropped from its `body`.
void peel_constant_margins(ir::Module& module, ir::Loop& loop, std::vector<ir::Instr*>& body,
                           const Renaming& swapped) {
  const auto fills_margin = [&](const ir::Instr* instr) {
    return instr->as<ir::Copy>() != nullptr && is_constant(instr->operand(0)) &&
           swapped.contains(&instr->result().bag());
  };
  if (std::ranges::none_of(body, fills_margin)) return;
  Renaming unswapped;
  for (const auto& [from, buffer] : swapped) unswapped[buffer] = buffer;
  clone(module, body, unswapped, *loop.parent(), &loop);
  clone(module, body, swapped, *loop.parent(), &loop);
  loop.count = loop.count.value() - 1;
  std::erase_if(body, [&](ir::Instr* instr) {
    const bool is_done = fills_margin(instr);
    if (is_done) instr->erase();
    return is_done;
  });
}

void alternate(ir::Module& module, ir::Loop& loop, std::int64_t count) {
  std::vector<ir::Instr*> body;
  for (ir::Instr* instr = loop.body().head(); instr != nullptr; instr = instr->next()) {
    // After a failure, the state might be in either buffer.
    if (!is_pure(*instr) || instr->as<ir::Shuffle>() != nullptr || can_fail(*instr) ||
        body.size() == kLongestBody)
      return;
    body.push_back(instr);
  }
  std::vector<ir::Instr*> copies;
  Renaming swapped;
  for (ir::Instr* instr : body) {
    if (!is_copy_back(*instr, body) || swapped.contains(&instr->operand(0).bag())) continue;
    swapped[&instr->operand(0).bag()] = &instr->result().bag();
    swapped[&instr->result().bag()] = &instr->operand(0).bag();
    copies.push_back(instr);
  }
  if (copies.empty()) return;

  if (count % 2 != 0) clone(module, body, {}, *loop.parent(), &loop);
  std::erase_if(body, [&](const ir::Instr* instr) { return std::ranges::count(copies, instr) > 0; });
  // A border that is only carried over need reach the second buffer just once.
  std::erase_if(body, [&](ir::Instr* instr) {
    const bool carries_over = instr->as<ir::Copy>() != nullptr &&
                              instr->operand(0).layout() == instr->result().layout() &&
                              std::ranges::any_of(copies, [&](const ir::Instr* back) {
                                return &back->result().bag() == &instr->operand(0).bag() &&
                                       &back->operand(0).bag() == &instr->result().bag();
                              });
    if (carries_over) loop.parent()->insert(&loop, *instr);
    return carries_over;
  });
  for (ir::Instr* copy : copies) {
    copy->operand(0).bag().set_kind(Kind::shared);
    copy->erase();
  }
  loop.count = count / 2;
  if (count / 2 >= kLeastPairsToPeel) peel_constant_margins(module, loop, body, swapped);
  clone(module, body, swapped, loop.body(), nullptr);
}

}  // namespace

void alternate_buffers(ir::Module& module, const Target& target) {
  if (target.keeps_variables) return;
  for (ir::Instr* instr : module.instructions()) {
    if (auto* loop = instr->as<ir::Loop>(); loop != nullptr && loop->count >= 2)
      alternate(module, *loop, *loop->count);
  }
}

}  // namespace plait::passes
