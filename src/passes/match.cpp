#include "passes/match.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "passes/labels.hpp"
#include "passes/passes.hpp"

namespace plait::passes {

namespace {

/// `last`, and those of `others` whose results nothing needs once it is gone, in the order of their making.
std::vector<const ir::Instr*> dying_with(const ir::Instr& last, const std::vector<const ir::Instr*>& others) {
  std::vector<const ir::Instr*> dying = {&last};
  const auto dies = [&](const ir::Instr* instr) { return std::ranges::count(dying, instr) > 0; };
  const std::set<const ir::Instr*, ir::ById> in_order(others.begin(), others.end());
  for (const ir::Instr* other : std::views::reverse(in_order)) {
    if (!dies(other) && std::ranges::all_of(other->result().bag().readers(), dies)) dying.push_back(other);
  }
  std::ranges::reverse(dying);
  return dying;
}

}  // namespace

using ops::Function;

std::optional<Function> function_of(const ir::Instr* instr) {
  const auto* op = instr != nullptr ? ops::op_of<ops::Elementwise>(*instr) : nullptr;
  return op != nullptr ? op->sole_function() : std::nullopt;
}

std::optional<WithNumber> with_number(const ir::Instr* instr, Function function) {
  if (instr == nullptr || function_of(instr) != function) return std::nullopt;
  const bool commutes = function == Function::add || function == Function::mul;
  for (std::size_t slot = 0; slot < (commutes ? 2 : 1); ++slot) {
    const double number = uniform_value(instr->operand(1 - slot));
    if (!std::isnan(number)) return WithNumber{&instr->operand(slot), number};
  }
  return std::nullopt;
}

std::optional<WithNumber> as_scaling(const ir::Instr* instr) {
  const bool divides = function_of(instr) == Function::div;
  std::optional<WithNumber> scaling = with_number(instr, divides ? Function::div : Function::mul);
  if (!scaling || !is_invertible(scaling->number)) return std::nullopt;
  if (divides) scaling->number = 1 / scaling->number;
  return scaling;
}

bool is_about(double constant, double exact) { return std::abs(constant - exact) <= 3e-7 * std::abs(exact); }

const ir::Instr* Match::writer(const ir::Object& value) {
  if (!is_malleable(value.bag())) return nullptr;
  const ir::Instr* instr = value.bag().writers().front();
  if (instr->parent() != seen_[0]->parent() || instr->results().size() != 1 || !is_in_order(instr->result()))
    return nullptr;
  seen_.push_back(instr);
  return instr;
}

const ir::Instr* Match::source(const ir::Object& value) {
  return is_in_order(value) ? writer(value) : nullptr;
}

const ir::Instr* Match::source(const ir::Object& value, Function function) {
  const ir::Instr* instr = source(value);
  return function_of(instr) == function ? instr : nullptr;
}

std::optional<Use> Match::use(const ir::Instr& instr) {
  seen_.push_back(&instr);
  const std::optional<Use> use = sole_use(instr.result().bag());
  return use && is_in_order(instr.result()) && is_in_order(use->instr->operand(use->slot)) ? use
                                                                                           : std::nullopt;
}

bool Match::replace(ir::Instr& last, std::shared_ptr<const ir::Op> op,
                    const std::vector<ir::Object*>& operands, const Shape& shape) {
  const auto can_wait = [&](const ir::Instr* instr) {
    return instr == &last || can_be_delayed(*instr, last);
  };
  ir::Object* result = reshaped(*module_, last.result(), shape);
  if (result == nullptr || std::ranges::count(operands, nullptr) > 0 || !std::ranges::all_of(seen_, can_wait))
    return false;
  ir::Instr& fused = insert_eval(*module_, last, last, std::move(op), operands, *result);
  fused.label = joined_labels(dying_with(last, seen_));
  last.erase();
  return true;
}

void fuse_each(ir::Module& module, const std::function<bool(Match&, ir::Instr&)>& fuse) {
  bool changed = false;
  for (ir::Instr* instr : module.instructions()) {
    if (instr->parent() == nullptr || instr->results().size() != 1) continue;
    if (!is_wide_float(instr->result().dtype()) || instr->result().bag().size() == 0) continue;
    Match match(module, *instr);
    changed = fuse(match, *instr) || changed;
  }
  if (changed) remove_dead_code(module, {});
}

}  // namespace plait::passes
