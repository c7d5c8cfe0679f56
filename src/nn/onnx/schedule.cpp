#include "nn/onnx/schedule.hpp"

#include <string_view>
#include <unordered_map>
#include <utility>

#include "base/fail.hpp"

namespace plait::nn::onnx {
namespace {

namespace file = formats::onnx;

class Names {
 public:
  struct Value {
    Slot slot;
    std::optional<std::size_t> producer;  // a position in the graph's nodes
    bool is_read = false;
  };

  Slot define(const std::string& name, std::optional<std::size_t> producer = {}) {
    const Slot slot = values_.size();
    if (!values_.emplace(name, Value{slot, producer}).second) fail("the name {:?} is defined twice", name);
    return slot;
  }

  Value* find(const std::string& name) {
    const auto found = values_.find(name);
    return found != values_.end() ? &found->second : nullptr;
  }

  std::optional<Slot> slot_if_read(const std::string& name) {
    const Value* value = name.empty() ? nullptr : find(name);
    return value != nullptr && value->is_read ? std::optional(value->slot) : std::nullopt;
  }

  std::size_t size() const { return values_.size(); }

 private:
  std::unordered_map<std::string_view, Value> values_;
};

/// `roots` and the nodes that they depend on, each after those that it reads. Marks what they read.
/// There is no recursion, since chains can be very long.
std::vector<std::size_t> operands_first(const std::vector<file::Node>& nodes, Names& names,
                                        const std::vector<std::size_t>& roots) {
  enum class Visit : std::uint8_t { not_yet, begun, done };
  std::vector<Visit> visits(nodes.size());
  std::vector<std::size_t> order;
  std::vector<std::pair<std::size_t, std::size_t>> stack;  // a node, and the next of its inputs
  const auto enter = [&](std::size_t index) {
    if (visits[index] != Visit::not_yet) return;
    visits[index] = Visit::begun;
    stack.emplace_back(index, 0);
  };

  for (const std::size_t root : roots) {
    enter(root);
    while (!stack.empty()) {
      auto& [index, next] = stack.back();
      const file::Node& node = nodes[index];
      if (next == node.inputs.size()) {
        visits[index] = Visit::done;
        order.push_back(index);
        stack.pop_back();
      } else if (const std::string& name = node.inputs[next++]; !name.empty()) {
        Names::Value* value = names.find(name);
        if (value == nullptr) fail("{}: it reads {:?}, which nothing defines", describe(node), name);
        value->is_read = true;
        if (!value->producer) continue;
        if (visits[*value->producer] == Visit::begun) {
          fail("{}: the graph has a cycle: its input {:?} depends on its own output", describe(node), name);
        }
        enter(*value->producer);
      }
    }
  }
  return order;
}

/// An exporter's order is usually valid already, and is the one in which its users expect a profile.
std::vector<std::size_t> in_file_order(const std::vector<std::size_t>& indices, std::size_t count) {
  std::vector<bool> present(count);
  for (const std::size_t index : indices) present[index] = true;
  std::vector<std::size_t> sorted;
  for (std::size_t index = 0; index < count; ++index) {
    if (present[index]) sorted.push_back(index);
  }
  return sorted;
}

}  // namespace

Schedule::Schedule(const file::Graph& graph) {
  Names names;
  for (const file::Tensor& tensor : graph.initializers)
    constants.push_back({&tensor, names.define(tensor.name)});
  for (const file::ValueInfo& input : graph.inputs) {
    const Names::Value* earlier = names.find(input.name);
    const bool has_initializer = earlier != nullptr && earlier->slot < constants.size();
    if (!has_initializer) inputs.push_back({&input, names.define(input.name)});
  }
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::string& name : graph.nodes[index].outputs) {
      if (!name.empty()) names.define(name, index);
    }
  }
  slot_count = names.size();

  std::vector<std::size_t> roots;
  for (const file::ValueInfo& output : graph.outputs) {
    Names::Value* value = names.find(output.name);
    if (value == nullptr) fail("nothing defines the output {:?}", output.name);
    if (std::exchange(value->is_read, true)) continue;  // it is listed twice
    outputs.push_back({&output, value->slot});
    if (value->producer) roots.push_back(*value->producer);
  }

  const std::vector<std::size_t> needed = operands_first(graph.nodes, names, roots);
  for (const std::size_t index :
       operands_first(graph.nodes, names, in_file_order(needed, graph.nodes.size()))) {
    Step& step = steps.emplace_back(Step{&graph.nodes[index], {}, {}});
    for (const std::string& name : step.node->inputs) step.inputs.push_back(names.slot_if_read(name));
    for (const std::string& name : step.node->outputs) step.outputs.push_back(names.slot_if_read(name));
  }
}

const std::string& label_of(const file::Node& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name;
}

std::string describe(const file::Node& node) {
  return fmt::format("node {:?} ({})", label_of(node), node.op_type);
}

}  // namespace plait::nn::onnx
