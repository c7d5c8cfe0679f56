// What the approximate methods for the likeliest assignment have in common.
#pragma once

#include "ops/cases.hpp"
#include "ops/message_graph.hpp"

namespace plait::ops {

/// Local moves count a weight of zero as this logarithm, so that of two impossible assignments they prefer
/// the one that breaks fewer factors. It outweighs the `largest_message` of a hundred others.
constexpr double penalty_of_zero(DType dtype) { return -100 * largest_message(dtype); }

inline double penalised(double log, DType dtype) { return std::max(log, penalty_of_zero(dtype)); }

/// Rounding could keep local moves going round for ever.
inline constexpr std::int32_t kMostPassesOfMoves = 64;

/// A bound is raised by this share of each term. That covers the rounding of unaries to `dtype`, and of the
/// sum by which any other method would score an assignment.
constexpr double rounding_slack(DType dtype) { return dtype == DType::float32 ? 0x1p-23 : 0x1p-42; }

/// The logarithm of the weight of case `index` of `assignments`, int64 [cases, variables].
inline double log_score(const FactorList& factors, const HostView& unaries, const HostView& assignments,
                        std::int64_t index) {
  const auto state_of = [data = assignments.data, first = assignments.layout->at(Index{index}),
                         stride = assignments.layout->strides[1]](std::int32_t variable) {
    return load<std::int64_t>(data, first + variable * stride);
  };
  const CaseRow logs(unaries, index);
  double score = 0;
  for (std::int32_t variable = 0; variable < factors.variable_count(); ++variable)
    score += logs[factors.first_state(variable) + state_of(variable)];
  factors.for_each_factor(
      [&](std::int32_t /*number*/, const Factor& factor) { score += factors.log_weight(factor, state_of); });
  return score;
}

}  // namespace plait::ops
