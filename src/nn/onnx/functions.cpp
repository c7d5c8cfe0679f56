#include "nn/onnx/functions.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "graph/budget.hpp"

namespace plait::nn::onnx {
namespace {

namespace file = formats::onnx;

/// What the names and attributes inside a function stand for in one call. Empty outside any function.
struct Call {
  std::string prefix;
  std::string label;
  std::map<std::string, std::string> arguments;
  std::map<std::string, file::Attribute::Variant> attributes;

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

  /// The function that `node` calls, or null if it is an operator.
  const file::Function* called_by(const file::Node& node) const {
    const auto found = by_name_.find({node.domain, node.op_type, node.overload});
    return found != by_name_.end() ? found->second : nullptr;
  }

 private:
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const file::Function*> by_name_;
};

/// Roughly the bytes that a copy takes. Arrays are shared.
struct BytesOf {
  std::size_t operator()(const std::string& text) const { return sizeof(std::string) + text.size(); }
  std::size_t operator()(const file::Attribute& attribute) const {
    return (*this)(attribute.name) + (*this)(attribute.reference) + std::visit(*this, attribute.value);
  }
  std::size_t operator()(const file::Node& node) const {
    return sizeof(node) + node.name.size() + node.op_type.size() + node.domain.size() + node.overload.size() +
           (*this)(node.inputs) + (*this)(node.outputs) + (*this)(node.attributes);
  }
  template <class Item>
  std::size_t operator()(const std::vector<Item>& items) const {
    return std::transform_reduce(items.begin(), items.end(), std::size_t{0}, std::plus(), *this);
  }
  template <class Plain>
  std::size_t operator()(const Plain& plain) const {
    if constexpr (requires { plain.name; }) return sizeof(plain) + plain.name.size();
    return sizeof(plain);
  }
};

std::size_t longest_name(const file::Node& node) {
  std::size_t longest = label_of(node).size();
  for (const auto* names : {&node.inputs, &node.outputs}) {
    for (const std::string& name : *names) longest = std::max(longest, name.size());
  }
  return longest;
}

/// Walks what inlining would make, so that too much is refused before any of it is made.
class Census {
 public:
  /// A call that is under way, from within `outer`.
  struct Site {
    const file::Node* caller;
    const file::Function* function;
    const Site* outer;
    std::size_t prefix;  ///< The most that renaming may add to a name.
  };

  explicit Census(const Functions& functions) : functions_(&functions) {}

  // NOLINTBEGIN(misc-no-recursion): the depth is limited
  void count(const std::vector<file::Node>& nodes, const Site* site, int depth, bool is_copy) {
    if (depth > limits::kNesting)
      fail("functions and graphs are nested past the limit of {}", limits::kNesting);
    for (const file::Node& node : nodes) {
      if (is_copy && ++nodes_ > limits::kInlinedNodes)
        fail("the functions expand past the limit of {} nodes", limits::kInlinedNodes);
      if (is_copy) spend(BytesOf()(node) + (node.inputs.size() + node.outputs.size() + 1) * prefix_at(site));
      for (const file::Attribute& attribute : node.attributes) count(attribute, site, depth, is_copy);
      if (const file::Function* function = functions_->called_by(node)) {
        const Site inner{&node, function, site, prefix_at(site) + longest_name(node) + function->name.size()};
        spend(BytesOf()(function->inputs) + BytesOf()(function->defaults) +
              node.outputs.size() * sizeof(file::Node) + BytesOf()(function->outputs));
        count(function->nodes, &inner, depth + 1, true);
      }
    }
  }

 private:
  static void spend(std::size_t bytes) { graph::Budget::spend(static_cast<double>(bytes)); }
  static std::size_t prefix_at(const Site* site) { return site != nullptr ? site->prefix : 0; }

  /// A graph that is passed to a function counts wherever the function uses it.
  void count(const file::Attribute& attribute, const Site* site, int depth, bool is_copy) {
    if (attribute.reference.empty() || site == nullptr) {
      if (const auto* graph = std::get_if<file::Subgraph>(&attribute.value))
        count(**graph, site, depth, is_copy);
      return;
    }
    for (const file::Attribute& given : site->caller->attributes) {
      if (given.name == attribute.reference) count_passed(given, site->outer, depth);
    }
    for (const file::Attribute& fallback : site->function->defaults) {
      if (fallback.name == attribute.reference) count_passed(fallback, nullptr, depth);
    }
  }

  void count_passed(const file::Attribute& attribute, const Site* site, int depth) {
    spend(BytesOf()(attribute));
    count(attribute, site, depth, true);
  }

  void count(const file::Graph& graph, const Site* site, int depth, bool is_copy) {
    const std::size_t names = graph.initializers.size() + graph.inputs.size() + graph.outputs.size();
    if (is_copy) {
      spend(BytesOf()(graph.initializers) + BytesOf()(graph.inputs) + BytesOf()(graph.outputs) +
            names * prefix_at(site));
    }
    count(graph.nodes, site, depth + 1, is_copy);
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
    if (const file::Function* function = functions_->called_by(node)) {
      add_call(node, *function, nodes);
    } else {
      nodes.push_back(std::move(node));
    }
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
