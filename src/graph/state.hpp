// What lies behind the Graph, Tensor and Program handles.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "plait/engine.hpp"
#include "plait/experimental/ir.hpp"
#include "plait/graph.hpp"
#include "plait/ops.hpp"
#include "runtime/plan.hpp"

namespace plait::graph {

struct Source;

/// Strides over the row-major elements of a Source.
struct View {
  Source* source;
  ir::Layout layout;
};

/// Where a tensor's elements come from.
struct Source {
  enum class Kind : std::uint8_t {
    input,
    constant,
    /// Computed by a statement of a Program.
    result,
    /// A view that strides cannot express, such as a concat. It is computed wherever it is first read.
    deferred,
  };

  Kind kind;
  ir::Type type;
  /// An input's name, or the label of the work.
  std::string name;
  /// A constant's elements, or those of anything else once `known_value` has worked them out.
  std::optional<Array> value{};
  /// Null for a plain copy of the operand.
  std::shared_ptr<const ir::Op> op{};
  std::vector<View> operands{};
};

struct State {
  std::deque<Source> sources;
  std::vector<Source*> inputs;
  std::vector<std::pair<std::string, View>> outputs;
  std::set<std::string> input_names;
  std::set<std::string> output_names;
  /// Given to all work that is added from now on.
  std::string label;
};

struct Statements {
  std::vector<const Source*> results;
};

/// The way into the handles, which are opaque to users.
struct Access {
  static const std::shared_ptr<State>& state(const Graph& graph) { return graph.state_; }
  static const std::shared_ptr<State>& state(const Program& program) { return program.graph_; }
  static const std::shared_ptr<State>& state(const Tensor& tensor);
  static const View& view(const Tensor& tensor);
  static Tensor tensor(std::shared_ptr<State> state, View view);
  static const auto& value(const Operand& operand) { return operand.value_; }

  static std::span<const Source* const> statements(const Program& program);
  /// Adds the statement that computes `result`.
  static void append(Program& program, const Tensor& result);

  static Engine engine(const std::shared_ptr<const runtime::Plan>& plan);
};

/// Adds `source` to a graph, and returns all of it.
Tensor add_source(const std::shared_ptr<State>& state, Source source);

/// Adds the result of `op`, or a copy of the operand if that is null. Refuses operands that `op` does not
/// take.
Tensor add_computed(Source::Kind kind, std::shared_ptr<const ir::Op> op, const std::vector<Tensor>& operands);

/// Calls `visit` on `root` and all that it depends on, operands first, skipping whatever `is_done` accepts.
/// `visit` must make its Source done. There is no recursion, since chains can be very long.
template <class Done, class Visit>
void visit_operands_first(Source& root, const Done& is_done, const Visit& visit) {
  std::vector<std::pair<Source*, std::size_t>> stack;
  if (!is_done(root)) stack.emplace_back(&root, 0);
  while (!stack.empty()) {
    auto& [source, next] = stack.back();
    if (next == source->operands.size()) {
      visit(*source);
      stack.pop_back();
    } else if (Source& operand = *source->operands[next++].source; !is_done(operand)) {
      stack.emplace_back(&operand, 0);
    }
  }
}

}  // namespace plait::graph
