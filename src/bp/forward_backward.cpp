// Exact inference on a chain or a forest of pairs, as one op whose tables are the graph's own values.
#include "ops/forward_backward.hpp"

#include "bp/simplify.hpp"
#include "graph/front_end.hpp"

namespace plait::bp {
namespace {

using ops::PairForest;

/// Padding and tabulating may take this many times the room that the states do, or this many numbers.
constexpr double kMostWaste = 8;
constexpr double kFreeNumbers = 1 << 14;
/// Past this many states a distance's own rule, which is linear in them, beats a product with its table.
constexpr std::int32_t kMostStatesToTabulate = 128;

/// Adds `edge` to the last of `runs` if it carries that on. `shape` gives its extents and strides.
void extend(std::vector<PairForest::Run>& runs, const PairForest::Edge& edge, PairForest::Run shape) {
  if (!runs.empty()) {
    PairForest::Run& last = runs.back();
    const auto key = [](const PairForest::Run& run) {
      return std::tuple(run.child_states, run.parent_states, run.child_stride, run.parent_stride);
    };
    if (last.count == 1)
      last.step = {edge.table - last.first.table, edge.child - last.first.child,
                   edge.parent - last.first.parent};
    if (key(last) == key(shape) && last.at(last.count) == edge) {
      ++last.count;
      return;
    }
  }
  shape.first = edge;
  shape.count = 1;
  runs.push_back(shape);
}

PairForest::Run shape_of_one(std::int32_t states) { return {{}, {}, 0, states, 1, 1, 0}; }

/// Takes leaves off a graph of pairs until only roots are left.
class Peeling {
 public:
  Peeling(const FactorList& tables, PairForest& forest)
      : tables_(&tables), forest_(&forest), nodes_(tables.variable_count()) {
    tables.for_each_factor([&](std::int32_t number, const Factor& factor) {
      if (factor.scope.empty()) {
        forest.constants.push_back(tables.offset_of(factor));
      } else if (factor.scope.size() == 1) {
        extend(forest.priors, {tables.offset_of(factor), factor.scope[0], 0},
               shape_of_one(tables.states(factor.scope[0])));
      } else {
        for (const std::int32_t variable : factor.scope) nodes_[variable].join(number, 1);
      }
    });
  }

  /// Returns false if there is a cycle.
  bool peel() {
    // The first leaves go before the rest, so that a chain with a leaf on each link makes two long runs.
    std::vector<bool> is_leaf(nodes_.size());
    for (std::size_t variable = 0; variable < nodes_.size(); ++variable)
      is_leaf[variable] = nodes_[variable].degree == 1;
    for (std::int32_t variable = 0; variable < std::ssize(nodes_); ++variable) {
      if (is_leaf[variable] && nodes_[variable].degree == 1) take_off(variable);
    }
    for (std::int32_t variable = 0; variable < std::ssize(nodes_); ++variable) {
      for (std::int32_t leaf = variable; leaf <= variable && nodes_[leaf].degree == 1;) leaf = take_off(leaf);
    }
    for (std::int32_t variable = 0; variable < std::ssize(nodes_); ++variable) {
      if (nodes_[variable].degree > 0) return false;
      if (nodes_[variable].degree == 0)
        extend(forest_->roots, {0, variable, 0}, shape_of_one(tables_->states(variable)));
    }
    return true;
  }

 private:
  struct Node {
    std::int32_t degree = 0;  ///< -1 once it is off.
    /// The exclusive or of the numbers of its factors, which for a leaf is the number of its only one.
    std::int32_t factors = 0;

    void join(std::int32_t number, std::int32_t change) {
      degree += change;
      factors ^= number;
    }
  };

  /// Returns the leaf's parent.
  std::int32_t take_off(std::int32_t leaf) {
    const Factor factor = tables_->factor(nodes_[leaf].factors);
    const bool is_first = factor.scope[0] == leaf;
    const std::int32_t parent = factor.scope[is_first ? 1 : 0];
    nodes_[parent].join(nodes_[leaf].factors, -1);
    nodes_[leaf].degree = -1;
    const std::int32_t row = tables_->states(factor.scope[1]);
    extend(
        forest_->edges, {tables_->offset_of(factor), leaf, parent},
        {{}, {}, 0, tables_->states(leaf), tables_->states(parent), is_first ? row : 1, is_first ? 1 : row});
    return parent;
  }

  const FactorList* tables_;
  PairForest* forest_;
  std::vector<Node> nodes_;
};

/// The factors as tables, if each has at most two variables and those take little room. Otherwise null.
Factors as_pair_tables(const Factors& factors) {
  bool are_tables = true;
  for (const FactorList::Batch& batch : factors->batches()) {
    if (std::ssize(batch.scopes) > 2 * batch.count) return nullptr;
    if (batch.kind == FactorKind::table) continue;
    are_tables = false;
    const auto is_large = [&](std::int32_t variable) {
      return factors->states(variable) > kMostStatesToTabulate;
    };
    if (std::ranges::any_of(batch.scopes, is_large)) return nullptr;
  }
  if (are_tables) return factors;
  const double room =
      kMostWaste * factors->state_count() + static_cast<double>(factors->values().size()) + kFreeNumbers;
  return size_as_tables(*factors, true) <= room ? as_tables(*factors, true) : nullptr;
}

class ForestLoop final : public Inference {
 public:
  ForestLoop(Factors given, Factors tables, std::shared_ptr<const PairForest> forest, Task task)
      : given_(std::move(given)),
        tables_(std::move(tables)),
        task_(task),
        op_(std::make_shared<ops::ForwardBackward>(std::move(forest), answer_of(task))) {}

  Method method() const override { return Method::exact; }
  double size() const override {
    return static_cast<double>(op_->scratch_size() + 2 * op_->forest()->state_count);
  }

  std::optional<Array> tables_of(const Factors& factors) const override {
    const Factors tables = factors == given_ ? tables_ : as_pair_tables(factors);
    if (!tables || (tables != tables_ && !tables->has_layout_of(*tables_))) return std::nullopt;
    return values_of(tables);
  }

  NamedTensors append(Script& script, const Cases& cases) const override {
    const graph::Label label(script.graph(), "exact inference");
    const std::vector<Value> found =
        bp::apply(op_, {cases.tables.value(), as_type(cases.unaries, DType::float64)});
    NamedTensors results = {{kExactLog, found[0]}};
    if (task_ == Task::mar) results["marginals"] = as_type(found[2], cases.unaries.dtype());
    if (task_ == Task::map) results["assignment"] = found[2];
    return results;
  }

 private:
  static ops::ForwardBackward::Answer answer_of(Task task) {
    using enum ops::ForwardBackward::Answer;
    if (task == Task::pr) return none;
    return task == Task::mar ? marginals : assignment;
  }

  Factors given_;
  Factors tables_;
  Task task_;
  std::shared_ptr<const ops::ForwardBackward> op_;
};

}  // namespace

std::unique_ptr<Inference> set_up_forward_backward(const Factors& factors, Task task) {
  const auto forest = std::make_shared<PairForest>();
  forest->variable_count = factors->variable_count();
  forest->state_count = factors->state_count();
  for (std::int32_t variable = 0; variable < factors->variable_count(); ++variable) {
    const std::int32_t states = factors->states(variable);
    if (forest->variables.empty() || forest->variables.back().states != states) {
      forest->variables.push_back({0, states});
      forest->pitch = std::max(forest->pitch, PairForest::pitch_for(states));
    }
    ++forest->variables.back().count;
  }
  const double room = kMostWaste * static_cast<double>(forest->state_count) + kFreeNumbers;
  if (forest->variables.empty() || static_cast<double>(forest->variable_count * forest->pitch) > room)
    return nullptr;

  // A forest has fewer pairs than variables, which rules out a grid before any table is made.
  std::int64_t pairs = 0;
  for (const FactorList::Batch& batch : factors->batches())
    pairs += std::ssize(batch.scopes) > batch.count ? batch.count : 0;
  const Factors tables = pairs < forest->variable_count ? as_pair_tables(factors) : nullptr;
  if (!tables || !Peeling(*tables, *forest).peel()) return nullptr;
  return std::make_unique<ForestLoop>(factors, tables, forest, task);
}

}  // namespace plait::bp
