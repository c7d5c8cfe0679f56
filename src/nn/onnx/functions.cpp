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

class Functions {
 public:
  explicit Functions(const std::vector<file::Function>& all) {
    for (const file::Function& function : all)
      by_name_[{function.domain, function.name, function.overload}] = &function;
  }

  /// Null for an operator.
  const file::Function* called_by(const file::Node& node) const {
    const auto found = by_name_.find({node.domain, node.op_type, node.overload});
    return found != by_name_.end() ? found->second : nullptr;
  }

 private:
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const file::Function*> by_name_;
};

/// Walks what inlining would make, so that too much is refused before any of it is made.
class Census {
 public:
  /// A call that is under way, from within `outer`.
  struct Site {
    const file::Node* caller;
    const file::Function* function;
    const Site* outer;
  };

  explicit Census(const Functions& functions) : functions_(&functions) {}

  // NOLINTBEGIN(misc-no-recursion): the depth is limited
  void count(const std::vector<file::Node>& nodes, const Site* site, int depth, bool is_copy) {
    if (depth > limits::kNesting)
      fail("functions and graphs are nested past the limit of {}", limits::kNesting);
    for (const file::Node& node : nodes) {
      if (is_copy && ++nodes_ > limits::kInlinedNodes)
        fail("the functions expand past the limit of {} nodes", limits::kInlinedNodes);
      for (const file::Attribute& attribute : node.attributes) count(attribute, site, depth, is_copy);
      if (const file::Function* function = functions_->called_by(node)) {
        const Site inner{&node, function, site};
        count(function->nodes, &inner, depth + 1, true);
      }
    }
  }

 private:
  /// A graph that is passed to a function counts wherever the function uses it.
  void count(const file::Attribute& attribute, const Site* site, int depth, bool is_copy) {
    if (attribute.reference.empty() || site == nullptr) {
      if (const auto* graph = std::get_if<file::Subgraph>(&attribute.value))
        count((*graph)->nodes, site, depth + 1, is_copy);
      return;
    }
    for (const file::Attribute& given : site->caller->attributes) {
      if (given.name == attribute.reference) count(given, site->outer, depth, true);
    }
    for (const file::Attribute& fallback : site->function->defaults) {
      if (fallback.name == attribute.reference) count(fallback, nullptr, depth, true);
    }
  }
  // NOLINTEND(misc-no-recursion)

  const Functions* functions_;
  int nodes_ = 0;
};

class Inliner {
 public:
  explicit Inliner(const Functions& functions) : functions_(&functions) {}

  // NOLINTBEGIN(misc-no-recursion): the Census has limited the depth
  file::Graph expand(file::Graph graph, const Call& call) {
    for (file::Tensor& tensor : graph.initializers) call.rename(tensor.name);
    for (file::ValueInfo& input : graph.inputs) call.rename(input.name);
    for (file::ValueInfo& output : graph.outputs) call.rename(output.name);
    for (file::Node& node : std::exchange(graph.nodes, {})) add(std::move(node), call, graph.nodes);
    return graph;
  }

 private:
  void add(file::Node node, const Call& call, std::vector<file::Node>& nodes) {
    if (!call.prefix.empty()) node.name = fmt::format("{}/{}", call.label, label_of(node));
    for (std::string& name : node.inputs) call.rename(name);
    for (std::string& name : node.outputs) call.rename(name);
    std::erase_if(node.attributes, [&](const file::Attribute& attribute) {
      return !attribute.reference.empty() && !call.attributes.contains(attribute.reference);
    });
    for (file::Attribute& attribute : node.attributes) {
      if (!attribute.reference.empty()) {
        attribute.value = call.attributes.at(std::exchange(attribute.reference, {}));
      } else if (auto* graph = std::get_if<file::Subgraph>(&attribute.value)) {
        *graph = std::make_shared<file::Graph>(expand(**graph, call));
      }
    }
    const file::Function* function = functions_->called_by(node);
    function != nullptr ? add_call(node, *function, nodes) : nodes.push_back(std::move(node));
  }

  void add_call(const file::Node& caller, const file::Function& function, std::vector<file::Node>& nodes) {
    if (caller.inputs.size() > function.inputs.size() || caller.outputs.size() > function.outputs.size()) {
      fail("{}: it has more inputs or outputs than its function", describe(caller));
    }
    Call call{fmt::format("{}#{}/", function.name, ++calls_), label_of(caller), {}, {}};
    for (std::size_t i = 0; i < function.inputs.size(); ++i)
      call.arguments[function.inputs[i]] = i < caller.inputs.size() ? caller.inputs[i] : "";
    for (const file::Attribute& attribute : function.defaults)
      call.attributes[attribute.name] = attribute.value;
    for (const file::Attribute& attribute : caller.attributes)
      call.attributes[attribute.name] = attribute.value;

    for (const file::Node& node : function.nodes) add(node, call, nodes);
    for (std::size_t i = 0; i < caller.outputs.size(); ++i) {
      nodes.push_back({"Identity", "", call.label, {function.outputs[i]}, {caller.outputs[i]}, {}});
      call.rename(nodes.back().inputs[0]);
    }
  }
  // NOLINTEND(misc-no-recursion)

  const Functions* functions_;
  int calls_ = 0;
};

}  // namespace

void inline_functions(file::Model& model) {
  if (model.functions.empty()) return;
  const Functions functions(model.functions);
  Census(functions).count(model.graph.nodes, nullptr, 0, false);
  model.graph = Inliner(functions).expand(std::move(model.graph), {});
}

}  // namespace plait::nn::onnx
