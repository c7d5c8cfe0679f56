#include "nn/onnx/schedule.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/fail.hpp"
#include "base/name_map.hpp"
#include "nn/onnx/operators/operators.hpp"

// NOLINTBEGIN(misc-no-recursion): the reader limits the nesting of graphs
namespace plait::nn::onnx {
namespace {

namespace file = formats::onnx;

using NameList = std::vector<std::string_view>;

NameList names_read_by(const file::Node& node);

/// The names that `graph` takes from the graphs round it.
std::set<std::string_view> captures_of(const file::Graph& graph) {
  std::set<std::string_view> names;
  for (const file::ValueInfo& output : graph.outputs) names.insert(output.name);
  for (const file::Node& node : graph.nodes)
    std::ranges::copy(names_read_by(node), std::inserter(names, names.end()));
  for (const file::Tensor& tensor : graph.initializers) names.erase(tensor.name);
  for (const file::ValueInfo& input : graph.inputs) names.erase(input.name);
  for (const file::Node& node : graph.nodes) {
    for (const std::string& name : node.outputs) names.erase(name);
  }
  return names;
}

NameList names_read_by(const file::Node& node) {
  NameList names(node.inputs.begin(), node.inputs.end());
  for (const file::Attribute& attribute : node.attributes) {
    if (const auto* graph = std::get_if<file::Subgraph>(&attribute.value))
      std::ranges::copy(captures_of(**graph), std::back_inserter(names));
  }
  std::erase(names, "");
  return names;
}

/// The names of one graph, within those of the graphs round it.
class Names {
 public:
  struct Definition {
    Slot slot;
    std::optional<std::size_t> producer;  // a position in this graph's nodes
    bool is_read = false;
  };

  Names(Schedule& schedule, Names* outer) : schedule_(&schedule), outer_(outer) {}

  Slot define(const std::string& name, std::optional<std::size_t> producer = {}) {
    const Slot slot = schedule_->is_constant.size();
    if (!values_.insert(name, {slot, producer}).second) fail("the name {:?} is defined twice", name);
    schedule_->is_constant.push_back(false);
    return slot;
  }

  Definition* find_here(std::string_view name) { return values_.find(name); }

  Definition* find(std::string_view name) {
    if (Definition* value = find_here(name); value != nullptr || outer_ == nullptr) return value;
    const Definition* captured = outer_->find(name);
    return captured != nullptr ? values_.insert(name, {captured->slot, {}}).first : nullptr;
  }

  std::optional<Slot> slot_if_read(std::string_view name) {
    const Definition* value = name.empty() ? nullptr : find(name);
    return value != nullptr && value->is_read ? std::optional(value->slot) : std::nullopt;
  }

 private:
  Schedule* schedule_;
  Names* outer_;
  NameMap<std::string_view, Definition> values_;
};

/// `roots` and the nodes that they depend on, each after those that it reads. Marks what they read.
/// There is no recursion, since chains can be very long.
std::vector<std::size_t> operands_first(const std::vector<file::Node>& nodes,
                                        const std::vector<NameList>& reads, Names& names,
                                        const std::vector<std::size_t>& roots) {
  enum class Visit : std::uint8_t { not_yet, begun, done };
  std::vector<Visit> visits(nodes.size());
  std::vector<std::size_t> order;
  std::vector<std::pair<std::size_t, std::size_t>> stack;  // a node, and the next name that it reads
  const auto enter = [&](std::size_t index) {
    if (visits[index] != Visit::not_yet) return;
    visits[index] = Visit::begun;
    stack.emplace_back(index, 0);
  };

  for (const std::size_t root : roots) {
    enter(root);
    while (!stack.empty()) {
      auto& [index, next] = stack.back();
      if (next == reads[index].size()) {
        visits[index] = Visit::done;
        order.push_back(index);
        stack.pop_back();
        continue;
      }
      const std::string_view name = reads[index][next++];
      Names::Definition* value = names.find(name);
      if (value == nullptr) fail("{}: it reads {:?}, which nothing defines", describe(nodes[index]), name);
      value->is_read = true;
      if (!value->producer) continue;
      if (visits[*value->producer] == Visit::begun) {
        fail("{}: the graph has a cycle: its input {:?} depends on its own output", describe(nodes[index]),
             name);
      }
      enter(*value->producer);
    }
  }
  return order;
}

ScheduledGraph make_subgraph(const file::Graph& graph, Schedule& schedule, Names* outer);

ScheduledNode make_step(const file::Node& node, const NameList& reads, Schedule& schedule, Names& names) {
  ScheduledNode step;
  step.node = &node;
  step.op = find_operator(operator_of(node));
  step.is_random = node.op_type.starts_with("Random");
  for (const std::string& name : node.inputs) step.inputs.push_back(names.slot_if_read(name));
  for (const std::string& name : node.outputs) step.outputs.push_back(names.slot_if_read(name));
  for (const std::string_view name : reads) step.reads.push_back(names.find(name)->slot);
  for (const file::Attribute& attribute : node.attributes) {
    const auto* graph = std::get_if<file::Subgraph>(&attribute.value);
    if (graph == nullptr) continue;
    step.subgraphs.push_back(with_context([&] { return describe(node); },
                                          [&] { return make_subgraph(**graph, schedule, &names); }));
    step.subgraphs.back().attribute = attribute.name;
    step.is_random |= std::ranges::any_of(step.subgraphs.back().steps, &ScheduledNode::is_random);
  }
  const bool is_constant = schedule.has_constant_results(step);
  for (const std::optional<Slot>& slot : step.outputs) {
    if (slot) schedule.is_constant[step.writes.emplace_back(*slot)] = is_constant;
  }
  return step;
}

ScheduledGraph make_subgraph(const file::Graph& graph, Schedule& schedule, Names* outer) {
  ScheduledGraph subgraph;
  Names names(schedule, outer);
  for (const file::Tensor& tensor : graph.initializers) {
    subgraph.constants.push_back({&tensor, names.define(tensor.name)});
    schedule.is_constant.back() = true;
  }
  for (const file::ValueInfo& input : graph.inputs) {
    const Names::Definition* earlier = names.find_here(input.name);
    const bool has_initializer = earlier != nullptr && schedule.is_constant[earlier->slot];
    if (!has_initializer) subgraph.inputs.push_back({&input, names.define(input.name)});
  }
  std::vector<NameList> reads;
  for (const file::Node& node : graph.nodes) {
    for (const std::string& name : node.outputs) {
      if (!name.empty()) names.define(name, reads.size());
    }
    reads.push_back(names_read_by(node));
  }

  std::vector<std::size_t> roots;
  for (const file::ValueInfo& output : graph.outputs) {
    Names::Definition* value = names.find(output.name);
    if (value == nullptr) fail("nothing defines the output {:?}", output.name);
    // A model's outputs go by name, so one that is listed twice counts once.
    if (std::exchange(value->is_read, true) && outer == nullptr) continue;
    subgraph.outputs.push_back({&output, value->slot});
    if (value->producer) roots.push_back(*value->producer);
  }

  // An exporter's order is usually valid already, and is the one in which its users expect a profile.
  std::vector<std::size_t> needed = operands_first(graph.nodes, reads, names, roots);
  std::ranges::sort(needed);
  for (const std::size_t index : operands_first(graph.nodes, reads, names, needed))
    subgraph.steps.push_back(make_step(graph.nodes[index], reads[index], schedule, names));
  return subgraph;
}

}  // namespace
// NOLINTEND(misc-no-recursion)

const ScheduledGraph& ScheduledNode::subgraph(std::string_view attribute) const {
  const auto found = std::ranges::find(subgraphs, attribute, &ScheduledGraph::attribute);
  if (found == subgraphs.end()) fail("the graph {:?} is required, but missing", attribute);
  return *found;
}

void ScheduledNode::check_results(std::size_t count) const {
  for (std::size_t i = count; i < outputs.size(); ++i) {
    if (outputs[i]) fail("its output {} ({:?}) is not supported", i, node->outputs[i]);
  }
}

void ScheduledGraph::check_arguments(std::size_t count) const {
  if (inputs.size() != count)
    fail("its graph {:?} must have {} inputs, not {}", attribute, count, inputs.size());
}

Shape ScheduledGraph::scalar_shape(std::size_t index) const {
  const auto& declared = inputs.at(index).definition->shape;
  return declared && declared->size() == 1 ? Shape{1} : Shape{};
}

Schedule::Schedule(const file::Graph& graph) : main(make_subgraph(graph, *this, nullptr)) {}

bool Schedule::has_constant_results(const ScheduledNode& step) const {
  return !step.is_random && std::ranges::all_of(step.reads, [&](Slot slot) { return is_constant[slot]; });
}

std::string operator_of(const file::Node& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

}  // namespace plait::nn::onnx
