#include "nn/onnx/functions.hpp"

#include <algorithm>
#include <tuple>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "nn/onnx/schedule.hpp"

namespace plait::nn::onnx {
namespace {

namespace file = formats::onnx;

/// What the names and attributes inside a function stand for in one call. Empty outside any function.
struct Call {
  std::string prefix;
  std::string label;
  std::map<std::string, std::string> arguments;
  std::map<std::string, file::Attribute::Value> attributes;

  void rename(std::string& name) const {
    if (const auto argument = arguments.find(name); argument != arguments.end()) {
      name = argument->second;
    } else if (!name.empty()) {
      name.insert(0, prefix);
    }
  }
};

class Inliner {
 public:
  explicit Inliner(const std::vector<file::Function>& functions) {
    for (const file::Function& function : functions)
      functions_[{function.domain, function.name, function.overload}] = &function;
  }

  // NOLINTBEGIN(misc-no-recursion): the depth is limited
  file::Graph expand(file::Graph graph, const Call& call, int depth) {
    for (file::Tensor& tensor : graph.initializers) call.rename(tensor.name);
    for (file::ValueInfo& input : graph.inputs) call.rename(input.name);
    for (file::ValueInfo& output : graph.outputs) call.rename(output.name);
    for (file::Node& node : std::exchange(graph.nodes, {})) add(std::move(node), call, depth, graph.nodes);
    return graph;
  }

 private:
  void add(file::Node node, const Call& call, int depth, std::vector<file::Node>& nodes) {
    if (depth > limits::kNesting)
      fail("functions and graphs are nested past the limit of {}", limits::kNesting);
    if (!call.prefix.empty()) {
      if (++inlined_ > limits::kInlinedNodes)
        fail("the functions expand past the limit of {} nodes", limits::kInlinedNodes);
      node.name = fmt::format("{}/{}", call.label, label_of(node));
    }
    for (std::string& name : node.inputs) call.rename(name);
    for (std::string& name : node.outputs) call.rename(name);
    std::erase_if(node.attributes, [&](const file::Attribute& attribute) {
      return !attribute.reference.empty() && !call.attributes.contains(attribute.reference);
    });
    for (file::Attribute& attribute : node.attributes) {
      if (!attribute.reference.empty()) {
        attribute.value = call.attributes.at(std::exchange(attribute.reference, {}));
      } else if (auto* graph = std::get_if<file::Subgraph>(&attribute.value)) {
        *graph = std::make_shared<file::Graph>(expand(**graph, call, depth + 1));
      }
    }
    const auto function = functions_.find({node.domain, node.op_type, node.overload});
    if (function == functions_.end()) return nodes.push_back(std::move(node));
    add_call(node, *function->second, depth + 1, nodes);
  }

  void add_call(const file::Node& caller, const file::Function& function, int depth,
                std::vector<file::Node>& nodes) {
    if (caller.inputs.size() > function.inputs.size() || caller.outputs.size() > function.outputs.size()) {
      fail("{}: it has more inputs or outputs than its function", describe(caller));
    }
    Call call{fmt::format("{}#{}/", function.name, ++inlined_), label_of(caller), {}, {}};
    for (std::size_t i = 0; i < function.inputs.size(); ++i)
      call.arguments[function.inputs[i]] = i < caller.inputs.size() ? caller.inputs[i] : "";
    for (const file::Attribute& attribute : function.defaults)
      call.attributes[attribute.name] = attribute.value;
    for (const file::Attribute& attribute : caller.attributes)
      call.attributes[attribute.name] = attribute.value;

    for (const file::Node& node : function.nodes) add(node, call, depth, nodes);
    for (std::size_t i = 0; i < caller.outputs.size(); ++i) {
      nodes.push_back({"Identity", "", call.label, {function.outputs[i]}, {caller.outputs[i]}, {}});
      call.rename(nodes.back().inputs[0]);
    }
  }
  // NOLINTEND(misc-no-recursion)

  std::map<std::tuple<std::string, std::string, std::string>, const file::Function*> functions_;
  int inlined_ = 0;
};

}  // namespace

void inline_functions(file::Model& model) {
  if (!model.functions.empty()) model.graph = Inliner(model.functions).expand(std::move(model.graph), {}, 0);
}

}  // namespace plait::nn::onnx
