#include "nn/onnx/stage.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/memory.hpp"
#include "formats/stored_array.hpp"
#include "graph/budget.hpp"
#include "graph/front_end.hpp"

namespace plait::nn::onnx {
namespace {

std::string port_name(std::string_view kind, Slot slot, std::size_t item) {
  return fmt::format("{}{}.{}", kind, slot, item);
}

GraphValue as_value(std::vector<Tensor> tensors, bool is_sequence) {
  return is_sequence ? GraphValue::list(std::move(tensors)) : GraphValue{tensors[0]};
}

/// Whether `step` may add to something from outside the plan, as a decoder adds to its tokens at each turn.
/// Taking it in would tie the whole plan to one length.
bool may_append(const ScheduledNode& step, const Scope& scope, const SlotValues& slots) {
  return std::ranges::any_of(step.reads, [&](Slot slot) {
    if (scope.has(slot)) return false;
    return slots[slot]->is_sequence || (step.node->op_type == "Concat" && !slots[slot]->is_fixed);
  });
}

}  // namespace

GraphValue as_constant(Graph& graph, const Computed& computed) {
  std::vector<Tensor> tensors;
  tensors.reserve(computed.arrays.size());
  for (const Array& array : computed.arrays) tensors.push_back(graph.constant(array));
  return as_value(std::move(tensors), computed.is_sequence);
}

std::optional<Computed> compute_now(const GraphValue& value) {
  std::vector<Array> arrays;
  for (const Tensor& tensor : value.tensors()) {
    std::optional<Array> known = graph::work_out(tensor);
    if (!known) return std::nullopt;
    arrays.push_back(std::move(*known));
  }
  return Computed{ArrayList(std::move(arrays)), value.sequence.has_value()};
}

bool is_short(const GraphValue& value) {
  return !value.sequence && value.tensor.size() <= 2 * std::int64_t{limits::kRank};
}

void Exports::add(Scope& scope, Slot slot) {
  const GraphValue& value = scope[slot];
  if (const std::optional<Array> known =
          is_short(value) ? graph::work_out_if_light(value.tensor) : std::nullopt) {
    known_.emplace_back(
        slot, std::make_shared<Computed>(Computed{.arrays = ArrayList({*known}), .is_fixed = true}));
    return;
  }
  const std::vector<Tensor> tensors = value.tensors();
  for (std::size_t i = 0; i < tensors.size(); ++i)
    scope.graph().output(port_name("out", slot, i), tensors[i]);
  outputs_.push_back({slot, tensors.size(), value.sequence.has_value()});
}

void Exports::store(const NamedArrays& outputs, SlotValues& slots) const {
  for (const auto& [slot, known] : known_) slots[slot] = known;
  for (const auto& [slot, count, is_sequence] : outputs_) {
    std::vector<Array> arrays;
    arrays.reserve(count);
    for (std::size_t i = 0; i < count; ++i) arrays.push_back(outputs.at(port_name("out", slot, i)));
    slots[slot] = std::make_shared<Computed>(Computed{ArrayList(std::move(arrays)), is_sequence});
  }
}

Stage::Stage(std::span<const ScheduledNode* const> steps, const std::vector<Slot>& wanted, int opset,
             const SlotValues& slots, const Compiler& compiler) {
  Scope scope(Graph(), opset, Scope::Purpose::part);
  Program program;
  std::set<Slot> made;
  for (const ScheduledNode* step : steps) {
    if (length_ > 0 && may_append(*step, scope, slots)) break;
    for (const Slot slot : step->reads) {
      if (!scope.has(slot)) import(scope, slot, slots);
    }
    if (scope.lower(*step, program)) break;
    made.insert(step->writes.begin(), step->writes.end());
    ++length_;
  }
  if (length_ == 0) return;

  const auto hand_on = [&](Slot slot) {
    if (made.erase(slot) > 0) exports_.add(scope, slot);
  };
  for (const ScheduledNode* later : steps.subspan(length_)) std::ranges::for_each(later->reads, hand_on);
  std::ranges::for_each(wanted, hand_on);
  plan = compiler(scope.graph(), program);
}

void Stage::import(Scope& scope, Slot slot, const SlotValues& slots) {
  const Computed& computed = *slots[slot];
  Import& added = imports_.emplace_back(Import{slot, computed.is_sequence, {}, nullptr});
  if (computed.is_fixed) {
    added.fixed = slots[slot];
    scope[slot] = as_constant(scope.graph(), computed);
    return;
  }
  std::vector<Tensor> tensors;
  for (const Array& array : computed.arrays) {
    added.inputs.push_back({port_name("in", slot, tensors.size()), array.dtype(), array.shape()});
    tensors.push_back(scope.graph().input(added.inputs.back().name, array.dtype(), array.shape()));
  }
  scope[slot] = as_value(std::move(tensors), computed.is_sequence);
}

bool Stage::Import::fits(const Computed& computed) const {
  if (computed.is_sequence != is_sequence || computed.is_fixed != (fixed != nullptr)) return false;
  if (fixed != nullptr) return std::ranges::equal(fixed->arrays, computed.arrays, same_bits);
  return std::ranges::equal(inputs, computed.arrays, [](const TensorInfo& input, const Array& array) {
    return input.dtype == array.dtype() && input.shape == array.shape();
  });
}

bool Stage::fits(const SlotValues& slots) const {
  return std::ranges::all_of(imports_, [&](const Import& each) { return each.fits(*slots[each.slot]); });
}

void Stage::run(SlotValues& slots, graph::PlanCache& plans) {
  NamedArrays inputs;
  for (const Import& each : imports_) {
    for (std::size_t i = 0; i < each.inputs.size(); ++i)
      inputs[each.inputs[i].name] = formats::aligned(slots[each.slot]->arrays[i]);
  }
  exports_.store(plans.evaluate(*this, inputs), slots);
}

}  // namespace plait::nn::onnx
