// What lies behind the Graph, Tensor and Program handles.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "codelets/catalog.hpp"
#include "graph/lengths/extent.hpp"
#include "plait/engine.hpp"
#include "plait/experimental/ir.hpp"
#include "plait/graph.hpp"
#include "plait/ops.hpp"
#include "runtime/plan.hpp"

namespace plait::runtime {
struct PortMemory;
}

namespace plait::graph {

struct Source;

/// Strides over the row-major elements of a Source.
struct View {
  Source* source;
  ir::Layout layout;
  /// Empty unless an axis has a length. The layout's shape is then the capacity.
  Extents extents{};
};

/// Where a tensor's elements come from.
struct Source {
  enum class Kind : std::uint8_t {
    input,
    constant,
    variable,
    /// Computed by a statement of a Program.
    result,
    /// A view that strides cannot express, such as a concat. It is computed wherever it is first read.
    deferred,
  };

  Kind kind;
  ir::Type type;
  /// An input's or a variable's name, or the label of the work.
  std::string name;
  /// A constant's elements, or those of anything else once `known_value` has worked them out.
  std::optional<Array> value{};
  /// The op that computes it, or null for a plain copy of the operand.
  std::shared_ptr<const ir::Op> op{};
  std::vector<View> operands{};
  /// If `op` has several results: all of them, in order.
  std::vector<Source*> siblings{};
  /// For a concat: where each operand starts along the axis, and where the last ends.
  Shape starts{};
  /// The ranges that have tiles, keyed by their first elements. They do not overlap.
  std::map<std::int64_t, ir::Bag::Placement> placements{};
  /// Whether some statement, vertex or host write may change it.
  bool is_overwritten = false;
  /// Its position in the graph.
  std::size_t number = 0;
  /// Whether it is an input or a variable, or is computed from one.
  bool varies = false;

  /// Whether it is a variable that the caller holds, and binds as an input.
  bool is_external = false;

  /// Whether it is deferred, and only has the elements of its operands in another order.
  bool is_rearranged() const { return kind == Kind::deferred && (op == nullptr || !starts.empty()); }

  /// A description such as `the variable "x"`, for messages.
  std::string describe() const;
};

struct State {
  TileMachine machine;
  std::deque<Source> sources;
  std::vector<Source*> inputs;
  std::vector<std::pair<std::string, View>> outputs;
  std::map<std::string, View> host_reads;
  std::map<std::string, View> host_writes;
  codelets::Catalog codelets;
  std::vector<std::shared_ptr<Vertices>> compute_sets;
  std::set<std::string> input_names;
  std::set<std::string> output_names;
  /// The label of all work that is added from now on.
  std::string label;
  /// Pairs of a value and the external variable that takes it when a program has run.
  std::vector<std::pair<View, View>> carried;

  std::shared_ptr<Symbols> symbols = std::make_shared<Symbols>();
  /// The tensor that holds each length.
  std::map<Extent, View> scalars;
  /// The deferred ones among those, by the last result that they need, or by null. Each is computed as early
  /// as it can be, so that all the work that it bounds comes later.
  std::multimap<const Source*, Source*> early_scalars;
  /// What is known of the elements of short tensors, and the tensor for each shape.
  std::unordered_map<const Source*, std::optional<Extents>> spelled;
  std::map<Extents, View> spellings;
};

struct Statement;

/// The way into the handles, which are opaque to users.
struct Access {
  static const std::shared_ptr<State>& state(const Graph& graph) { return graph.state_; }
  static const std::shared_ptr<State>& state(const Program& program) { return program.graph_; }
  static const std::shared_ptr<State>& state(const Tensor& tensor);
  static Graph graph(std::shared_ptr<State> state);
  static const View& view(const Tensor& tensor);
  static Tensor tensor(std::shared_ptr<State> state, View view);
  static const auto& value(const Operand& operand) { return operand.value_; }

  static const std::shared_ptr<State>& state(const ComputeSet& set);
  static const Vertices& vertices(const ComputeSet& set) { return *set.set_; }

  /// The statements are never null, and do not change when more are appended to `program`.
  static std::shared_ptr<const Statements> statements(const Program& program);
  /// `state` is the graph of the statement's tensors, or null if it has none.
  static void append(Program& program, const std::shared_ptr<State>& state,
                     std::shared_ptr<const Statement> statement);

  /// If `workspace` is null, the Engine has one of its own.
  static Engine engine(const std::shared_ptr<const runtime::Plan>& plan,
                       std::shared_ptr<runtime::Workspace> workspace = nullptr);
  /// Runs the first program on memory that is trusted to suit the inputs, and then the outputs.
  static void run(Engine& engine, std::span<const runtime::PortMemory> ports);
};

/// The view behind `tensor`. Refuses a tensor of another graph.
const View& view_in(const std::shared_ptr<State>& state, const Tensor& tensor);
/// The same, for a use that cannot take lengths.
const View& fixed_view_in(const std::shared_ptr<State>& state, const Tensor& tensor);

/// Adds `source` to a graph, and returns all of it.
Tensor add_source(const std::shared_ptr<State>& state, Source source);

/// Adds the result of `op`, or a copy of the operand if that is null. Refuses operands that `op` does not
/// take.
Tensor add_computed(Source::Kind kind, const std::shared_ptr<const ir::Op>& op,
                    const std::vector<Tensor>& operands);
/// Like `add_computed`, for an op with any number of results.
std::vector<Tensor> add_all_computed(Source::Kind kind, const std::shared_ptr<const ir::Op>& op,
                                     const std::vector<Tensor>& operands);

/// All the results of the op that computes `source`.
inline std::vector<Source*> results_with(Source& source) {
  return source.siblings.empty() ? std::vector{&source} : source.siblings;
}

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
