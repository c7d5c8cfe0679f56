#include "ops/forward_backward.hpp"

#include <numeric>

#include "ops/tables.hpp"

namespace plait::ops {
namespace {

/// One case of a ForwardBackward, in logarithms.
class PairForestCase {
 public:
  PairForestCase(const ForwardBackward& op, const CaseRow& tables, double* scratch)
      : op_(&op), forest_(op.forest().get()), tables_(tables), scratch_(scratch) {}

  /// Leaves each variable's belief given the part of the forest below it, and returns the total.
  double forward(const CaseRow& unaries) const {
    double total = 0;
    for (const std::int64_t constant : forest_->constants) total += tables_[constant];
    for_each_variable([&](std::int64_t variable, std::int64_t first, std::int32_t states) {
      for (std::int32_t state = 0; state < states; ++state) belief(variable)[state] = unaries[first + state];
      const double peak = total_of(Semiring::max, belief(variable), states);
      for (std::int32_t state = 0; state < states; ++state) belief(variable)[state] -= peak;
      total += peak;
    });
    for_each_edge(forest_->priors, [&](const PairForest::Run& run, const PairForest::Edge& edge) {
      for (std::int32_t i = 0; i < run.child_states; ++i) belief(edge.child)[i] = joint(run, edge, i, 0);
    });
    for_each_edge(forest_->edges, [&](const PairForest::Run& run, const PairForest::Edge& edge) {
      double* const logs = message(edge.child);
      for (std::int32_t j = 0; j < run.parent_states; ++j) {
        logs[j] = kImpossible;
        for (std::int32_t i = 0; i < run.child_states; ++i)
          logs[j] = combine(op_->semiring(), logs[j], joint(run, edge, i, j));
      }
      const double peak = total_of(Semiring::max, logs, run.parent_states);
      for (std::int32_t j = 0; j < run.parent_states; ++j) belief(edge.parent)[j] += logs[j] - peak;
      total += peak;
    });
    for_each_edge(forest_->roots, [&](const PairForest::Run& run, const PairForest::Edge& root) {
      total += total_of(op_->semiring(), belief(root.child), run.child_states);
    });
    return total > kImpossible ? total : kImpossible;
  }

  /// Turns each belief into probabilities, after its parent's.
  void backward(const CaseRow& marginals) const {
    for_each_edge(forest_->roots, [&](const PairForest::Run& run, const PairForest::Edge& root) {
      double* const own = belief(root.child);
      const double total = total_of(Semiring::sum, own, run.child_states);
      for (std::int32_t i = 0; i < run.child_states; ++i) own[i] = std::exp(own[i] - total);
    });
    for_each_edge_backwards([&](const PairForest::Run& run, const PairForest::Edge& edge) {
      for (std::int32_t i = 0; i < run.child_states; ++i) {
        double probability = 0;
        for (std::int32_t j = 0; j < run.parent_states; ++j) {
          if (const double given = belief(edge.parent)[j]; given > 0)
            probability += given * std::exp(joint(run, edge, i, j) - message(edge.child)[j]);
        }
        belief(edge.child)[i] = probability;
      }
    });
    for_each_variable([&](std::int64_t variable, std::int64_t first, std::int32_t states) {
      const double sum = std::accumulate(belief(variable), belief(variable) + states, 0.0);
      for (std::int32_t i = 0; i < states; ++i) marginals.set(first + i, belief(variable)[i] / sum);
    });
  }

  void trace_back(const HostView& states, std::int64_t index) const {
    const auto choose = [&](std::int32_t variable, std::int32_t count) {
      const double* const logs = belief(variable);
      put<std::int64_t>(states, {index, variable}, std::max_element(logs, logs + count) - logs);
    };
    for_each_edge(forest_->roots, [&](const PairForest::Run& run, const PairForest::Edge& root) {
      choose(root.child, run.child_states);
    });
    for_each_edge_backwards([&](const PairForest::Run& run, const PairForest::Edge& edge) {
      const auto given = get<std::int64_t>(states, {index, edge.parent});
      for (std::int32_t i = 0; i < run.child_states; ++i) belief(edge.child)[i] = joint(run, edge, i, given);
      choose(edge.child, run.child_states);
    });
  }

 private:
  double* belief(std::int64_t variable) const { return scratch_ + variable * forest_->pitch; }
  double* message(std::int64_t child) const {
    return belief(forest_->variable_count +
                  (op_->answer() == ForwardBackward::Answer::marginals ? child : 0));
  }

  /// The child's belief in its state `i`, times the table there, with the parent in its state `j`.
  double joint(const PairForest::Run& run, const PairForest::Edge& edge, std::int64_t i,
               std::int64_t j) const {
    return belief(edge.child)[i] + tables_[edge.table + i * run.child_stride + j * run.parent_stride];
  }

  static double total_of(Semiring semiring, const double* logs, std::int32_t count) {
    return std::accumulate(logs, logs + count, kImpossible,
                           [&](double total, double log) { return combine(semiring, total, log); });
  }

  template <class Visit>
  void for_each_variable(const Visit& visit) const {
    for (std::int64_t variable = 0, first = 0; const auto [count, states] : forest_->variables) {
      for (std::int32_t i = 0; i < count; ++i, first += states) visit(variable++, first, states);
    }
  }

  template <class Visit>
  static void for_each_edge(const std::vector<PairForest::Run>& runs, const Visit& visit) {
    for (const PairForest::Run& run : runs) {
      for (std::int64_t i = 0; i < run.count; ++i) visit(run, run.at(i));
    }
  }

  template <class Visit>
  void for_each_edge_backwards(const Visit& visit) const {
    std::for_each(forest_->edges.rbegin(), forest_->edges.rend(), [&](const PairForest::Run& run) {
      for (std::int64_t i = run.count - 1; i >= 0; --i) visit(run, run.at(i));
    });
  }

  const ForwardBackward* op_;
  const PairForest* forest_;
  CaseRow tables_;
  double* scratch_;
};

}  // namespace

Fields PairForest::fields() const {
  return {{"variables", bytes_table(variables)},
          {"constants", bytes_table(constants)},
          {"priors", bytes_table(priors)},
          {"edges", bytes_table(edges)},
          {"roots", bytes_table(roots)}};
}

double ForwardBackward::entries() const {
  double entries = 0;
  for (const PairForest::Run& run : forest_->edges)
    entries += static_cast<double>(run.count) * run.child_states * run.parent_states;
  return entries;
}

std::vector<Type> ForwardBackward::infer(Types operands) const {
  expect_operands(name(), operands, 2);
  const std::int64_t cases = leading_batch(name(), operands.subspan(1)).shape[0];
  const Type unaries{DType::float64, {cases, forest_->state_count}};
  expect_types(name(), operands, {{DType::float64, {1, leading_batch(name(), operands).shape[1]}}, unaries});
  std::vector<Type> results = {{DType::float64, {cases}}, {DType::float64, {cases, scratch_size()}}};
  if (answer_ == Answer::marginals) results.push_back(unaries);
  if (answer_ == Answer::assignment) results.push_back({DType::int64, {cases, forest_->variable_count}});
  return results;
}

double ForwardBackward::flops(Types operands) const {
  return (answer_ == Answer::marginals ? 4 : 2) * entries() * static_cast<double>(operands[1].shape[0]);
}

void ForwardBackward::evaluate(Views operands, Views results) const {
  const PairForestCase one(*this, {operands[0], 0}, scratch_in<double>(results[1]));
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    const double total = one.forward({operands[1], index});
    put<double>(results[0], {index}, total);
    if (answer_ == Answer::none) continue;
    if (total == kImpossible) {
      // Zero has the same bits in both types of answer.
      for (std::int64_t i = 0; i < results[2].layout->shape[1]; ++i)
        put<std::int64_t>(results[2], {index, i}, 0);
    } else if (answer_ == Answer::marginals) {
      one.backward({results[2], index});
    } else {
      one.trace_back(results[2], index);
    }
  }
}

}  // namespace plait::ops
