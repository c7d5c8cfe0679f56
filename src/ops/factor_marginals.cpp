#include "ops/factor_marginals.hpp"

namespace plait::ops {
namespace {

void write_joint(const MessageGraph& graph, const MessageGraph::Group& group, std::int32_t factor,
                 const double* cavities, const CaseRow& result) {
  const std::span<const MessageGraph::Slot> slots = graph.slots_of(group);
  const double* const table = graph.values_of(group, factor);
  const auto log_at = [&](std::int64_t entry) {
    double log = table[entry];
    const double* own = cavities + group.states;
    for (auto slot = slots.rbegin(); slot != slots.rend(); entry /= slot++->states) {
      own -= slot->states;
      log += own[entry % slot->states];
    }
    return log;
  };
  std::int64_t size = 1;
  for (const MessageGraph::Slot& slot : slots) size *= slot.states;
  double peak = kImpossible;
  for (std::int64_t entry = 0; entry < size; ++entry) peak = std::max(peak, log_at(entry));
  const std::int64_t first = graph.values[group.values + factor];
  double sum = 0;
  for (std::int64_t entry = 0; entry < size; ++entry) {
    const double weight = peak > kImpossible ? std::exp(log_at(entry) - peak) : 0;
    result.set(first + entry, weight);
    sum += weight;
  }
  for (std::int64_t entry = 0; sum > 0 && entry < size; ++entry)
    result.set(first + entry, result[first + entry] / sum);
}

}  // namespace

std::vector<Type> FactorMarginals::infer(Types operands) const {
  const Batch batch = batch_of(operands);
  expect_types(name(), operands, {batch.states, batch.messages, batch.beliefs, batch.active});
  return {{batch.states.dtype, {batch.active.shape[0], std::ssize(graph()->factors->values())}},
          batch.scratch};
}

void FactorMarginals::evaluate(Views operands, Views results) const {
  const MessageGraph& graph = *this->graph();
  auto* const cavities = scratch_in<double>(results[1]);
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    const CaseRow result(results[0], index);
    if (!get<bool>(operands[3], {index})) {
      for (std::int64_t entry = 0; entry < results[0].layout->shape[1]; ++entry) result.set(entry, 0);
      continue;
    }
    const CaseRow marginals(operands[0], index);
    for_each_ungrouped(
        [&](std::int64_t entry, std::int64_t state) { result.set(entry, state < 0 ? 1 : marginals[state]); });
    for (const MessageGraph::Group& group : graph.groups) {
      for (std::int32_t factor = 0; factor < group.count; ++factor) {
        load_cavities(graph, group, factor, {operands[1], index}, {operands[2], index}, cavities);
        write_joint(graph, group, factor, cavities, result);
      }
    }
  }
}

}  // namespace plait::ops
