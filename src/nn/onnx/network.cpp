#include "nn/onnx/network.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "nn/onnx/contents.hpp"
#include "nn/onnx/functions.hpp"

namespace plait::nn::onnx {
namespace {

constexpr int kFirstOpset = 6;
constexpr int kLastOpset = 29;

template <class Work>
auto naming(const std::string& file, const Work& work) {
  return with_context([&] { return file; }, work);
}

/// All the graphs of a model, each after the one that holds it.
std::vector<const ScheduledGraph*> subgraphs_of(const Schedule& schedule) {
  std::vector<const ScheduledGraph*> subgraphs = {&schedule.main};
  for (std::size_t next = 0; next < subgraphs.size(); ++next) {
    for (const ScheduledNode& step : subgraphs[next]->steps) {
      for (const ScheduledGraph& inner : step.subgraphs) subgraphs.push_back(&inner);
    }
  }
  return subgraphs;
}

/// Only the operators that dequantise may read weights of 2 or 4 bits. Any other operator would take the
/// bytes for the tensor's own type, and saturate or wrap at the wrong place.
void check_narrow_weights(const Schedule& schedule) {
  std::map<Slot, std::string_view> narrow;
  const auto refuse_any = [&](Slot slot) {
    if (!narrow.contains(slot)) return;
    fail("the element type of {:?}, of 2 or 4 bits, is supported only in DequantizeLinear", narrow.at(slot));
  };
  for (const ScheduledGraph* subgraph : subgraphs_of(schedule)) {
    for (const auto& [tensor, slot] : subgraph->constants) {
      if (tensor->storage == formats::onnx::Tensor::Storage::widened) narrow.emplace(slot, tensor->name);
    }
    for (const ScheduledNode& step : subgraph->steps) {
      for (const std::optional<Slot>& slot : step.inputs) {
        if (slot && step.node->op_type != "DequantizeLinear" && step.node->op_type != "GatherBlockQuantized")
          refuse_any(*slot);
      }
    }
    for (const auto& [info, slot] : subgraph->outputs) refuse_any(slot);
  }
}

void check_operators(const Schedule& schedule) {
  std::map<std::string, const formats::onnx::Node*> first_uses;
  for (const ScheduledGraph* subgraph : subgraphs_of(schedule)) {
    for (const ScheduledNode& step : subgraph->steps) {
      if (step.op == nullptr) first_uses.emplace(operator_of(*step.node), step.node);
    }
  }
  if (first_uses.empty()) return;
  if (std::ranges::any_of(first_uses,
                          [](const auto& use) { return use.first.starts_with("com.microsoft.nchwc."); })) {
    fail(
        "the com.microsoft.nchwc operators suit only the CPU they were saved on; "
        "save at ORT_ENABLE_EXTENDED");
  }
  std::vector<std::string> entries;
  entries.reserve(first_uses.size());
  for (const auto& [name, node] : first_uses)
    entries.push_back(fmt::format("{} (node {:?})", name, label_of(*node)));
  fail("unsupported operator{}: {}; docs/operators.md lists the supported ones",
       entries.size() > 1 ? "s" : "", fmt::join(entries, ", "));
}

int standard_opset(const formats::onnx::Model& model) {
  // Converters of classical models declare no more than their few standard nodes need.
  const auto is_ageless = [](const formats::onnx::Node& node) {
    return !node.domain.empty() || node.op_type == "Identity" ||
           (node.op_type == "Reshape" && node.inputs.size() == 2);
  };
  if (model.opsets.contains("ai.onnx.ml") && std::ranges::all_of(model.graph.nodes, is_ageless))
    return kLastOpset;
  const auto found = model.opsets.find("");
  if (found == model.opsets.end()) fail("the model declares no opset for the standard operators");
  if (found->second < kFirstOpset || found->second > kLastOpset) {
    fail("opset {} is not supported; convert the model to one from {} to {}", found->second, kFirstOpset,
         kLastOpset);
  }
  return static_cast<int>(found->second);
}

Port to_port(std::string_view kind, const formats::onnx::ValueInfo& info, const Contents& contents) {
  if (!contents.keys.empty()) {
    const std::vector<Dim> matrix = {{}, {std::ssize(contents.keys), {}}};
    return {info.name, DType::float32, matrix, false, contents.is_text, contents.keys};
  }
  if (info.dtype && info.is_text != contents.is_text)
    fail("the {} {:?} is declared as {}, but the graph computes otherwise", kind, info.name,
         info.is_text ? "strings" : "numbers");
  if (!info.unsupported_type.empty()) {
    fail("the {} {:?} is {}, which is not supported", kind, info.name, info.unsupported_type);
  }
  Port port{info.name, info.dtype.value_or(contents.is_text ? DType::int64 : DType::float32), std::nullopt,
            false, contents.is_text};
  if (info.shape) {
    port.shape.emplace();
    for (const auto& [size, symbol] : *info.shape) port.shape->push_back({size, symbol});
  }
  return port;
}

void check_output(const formats::onnx::ValueInfo& info, bool is_sequence,
                  const std::function<DType()>& dtype) {
  if (is_sequence) fail("the output {:?} is a sequence, which is not supported", info.name);
  if (info.dtype && info.dtype != dtype())
    fail("the output {:?} is declared as {}, but the graph computes {}", info.name, *info.dtype, dtype());
}

/// The values that a Concat or an attention operator may add to. Old exports first part keys from values.
std::set<Slot> extended_slots(const Schedule& schedule) {
  std::set<Slot> slots;
  for (const ScheduledGraph* subgraph : subgraphs_of(schedule)) {
    for (const ScheduledNode& step : subgraph->steps) {
      const std::string& op = step.node->op_type;
      const std::size_t count =
          op.ends_with("Attention")
              ? step.inputs.size()
              : static_cast<std::size_t>(op == "Concat" || op == "Gather" || op == "Split");
      for (const std::optional<Slot>& slot :
           std::span(step.inputs).first(std::min(count, step.inputs.size()))) {
        if (slot) slots.insert(*slot);
      }
    }
  }
  return slots;
}

Schedule make_schedule(formats::onnx::Model& model) {
  inline_functions(model);
  Schedule schedule(model.graph);
  check_operators(schedule);
  check_narrow_weights(schedule);
  schedule.opset = standard_opset(model);
  return schedule;
}

}  // namespace

Network::Network(std::string file, formats::onnx::Model model)
    : file_(std::move(file)),
      model_(std::move(model)),
      schedule_(naming(file_, [&] { return make_schedule(model_); })),
      host_(schedule_) {
  naming(file_, [&] {
    std::map<Slot, Contents> contents = find_contents(schedule_);
    const std::set<Slot> extended = extended_slots(schedule_);
    for (const auto& [info, slot] : schedule_.main.inputs) {
      is_extended_.push_back(extended.contains(slot));
      inputs_.push_back(to_port("input", *info, contents[slot]));
      if (!info->dtype) fail("the input {:?} has no declared type", info->name);
    }
    for (const auto& [info, slot] : schedule_.main.outputs)
      outputs_.push_back(to_port("output", *info, contents[slot]));
    if (outputs_.empty()) fail("the graph has no outputs");
  });
}

Metadata Network::metadata() const {
  const auto& [producer, domain, description, graph_name, graph_description, version, properties] =
      model_.metadata;
  return {producer, domain, description, graph_name, graph_description, version, properties};
}

std::vector<Port> Network::overridable_inputs() const {
  // Before this version every initializer had to be listed as an input.
  constexpr std::int64_t kFirstWithDefaults = 4;
  std::set<std::string_view> required;
  for (const Port& port : inputs_) required.insert(port.name);
  std::vector<Port> ports;
  for (const formats::onnx::ValueInfo& info : model_.graph.inputs) {
    if (model_.ir_version >= kFirstWithDefaults && !required.contains(info.name) &&
        info.unsupported_type.empty())
      ports.push_back(to_port("input", info, {info.is_text}));
  }
  return ports;
}

std::unique_ptr<nn::Network> Network::with_inputs(const std::vector<std::string>& initializers) const {
  using formats::onnx::Tensor;
  formats::onnx::Model model = model_;
  model.functions.clear();  // they have been inlined
  for (const std::string& name : initializers) {
    const auto tensor = std::ranges::find(model.graph.initializers, name, &Tensor::name);
    if (tensor == model.graph.initializers.end()) fail("{}: there is no initializer named {:?}", file_, name);
    const bool is_text = tensor->storage == Tensor::Storage::text;
    if (tensor->storage != Tensor::Storage::plain && !is_text)
      fail("{}: no input can have the element type of {:?}", file_, name);
    if (std::ranges::count(model.graph.inputs, name, &formats::onnx::ValueInfo::name) == 0) {
      std::vector<formats::onnx::Dim> shape;
      for (const std::int64_t extent : tensor->value.shape()) shape.push_back({extent, {}});
      model.graph.inputs.push_back({name, tensor->value.dtype(), {}, shape, is_text});
    }
    model.graph.initializers.erase(tensor);
  }
  return std::make_unique<Network>(file_, std::move(model));
}

void Network::enter(Scope& scope, const NamedTensors& inputs) const {
  std::vector<GraphValue> arguments;
  arguments.reserve(inputs_.size());
  for (const Port& port : inputs_) arguments.push_back({inputs.at(port.name)});
  scope.enter(schedule_.main, arguments);
}

NamedTensors Network::outputs_in(Scope& scope) const {
  NamedTensors outputs;
  for (const auto& [info, slot] : schedule_.main.outputs) {
    const GraphValue& value = scope[slot];
    check_output(*info, value.sequence.has_value(), [&] { return value.tensor.dtype(); });
    outputs[info->name] = value.tensor;
  }
  return outputs;
}

Lowered Network::lower(Graph& graph, Program& program, const NamedTensors& inputs, Guess& guess) const {
  Scope scope(graph, schedule_.opset, Scope::Purpose::whole, &guess);
  enter(scope, inputs);
  for (const ScheduledNode& step : schedule_.main.steps) {
    if (std::optional<Obstacle> obstacle = scope.lower(step, program)) return {.obstacle = obstacle};
  }
  return {outputs_in(scope)};
}

Lowered Network::lower_first_plan(Graph& graph, Program& program, const NamedTensors& inputs) const {
  Scope scope(graph, schedule_.opset, Scope::Purpose::part);
  enter(scope, inputs);
  bool is_whole = true;
  for (const ScheduledNode& step : schedule_.main.steps) {
    if (!is_whole && !std::ranges::all_of(step.reads, [&](Slot slot) { return scope.has(slot); })) continue;
    const std::optional<Obstacle> obstacle = scope.lower(step, program);
    if (obstacle && obstacle->suits_key) return {.obstacle = obstacle};
    is_whole = is_whole && !obstacle;
  }
  return is_whole ? Lowered{outputs_in(scope)} : Lowered{.continuation = continuation_for(scope)};
}

Continuation Network::continuation_for(Scope& scope) const {
  // The Host runs what the plan lacks. It also computes the constants that those nodes read, and keeps them.
  const ScheduledGraph& main = schedule_.main;
  std::set<Slot> wanted;
  for (const auto& [info, slot] : main.outputs) wanted.insert(slot);
  const auto is_for_host = [&](Slot slot) {
    return wanted.contains(slot) && (schedule_.is_constant[slot] || !scope.has(slot));
  };
  Host::NodeList steps;
  for (const ScheduledNode& step : std::views::reverse(main.steps)) {
    if (std::ranges::none_of(step.writes, is_for_host)) continue;
    steps.push_back(&step);
    wanted.insert(step.reads.begin(), step.reads.end());
  }
  std::ranges::reverse(steps);

  for (const auto& [info, slot] : main.inputs) wanted.erase(slot);
  Exports exports;
  for (const Slot slot : wanted) {
    if (!is_for_host(slot)) exports.add(scope, slot);
  }
  return [this, steps, exports](const NamedArrays& inputs, const NamedArrays& results,
                                const Compiler& compiler) {
    SlotValues slots(schedule_.is_constant.size());
    exports.store(results, slots);
    return finish(steps, inputs, std::move(slots), compiler);
  };
}

NamedArrays Network::finish(const Host::NodeList& steps, const NamedArrays& inputs, SlotValues slots,
                            const Compiler& compiler) const {
  for (const auto& [info, slot] : schedule_.main.inputs)
    slots[slot] = std::make_shared<Computed>(Computed{ArrayList({inputs.at(info->name)})});
  host_.run(schedule_.main, steps, slots, compiler);

  NamedArrays outputs;
  for (const auto& [info, slot] : schedule_.main.outputs) {
    const Computed& computed = *slots[slot];
    check_output(*info, computed.is_sequence, [&] { return computed.arrays[0].dtype(); });
    outputs[info->name] = computed.arrays[0].copy();  // it may share its elements with an input or a constant
  }
  return outputs;
}

}  // namespace plait::nn::onnx
