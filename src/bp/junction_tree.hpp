// Turns an order of elimination into the contractions that do exact inference.
#pragma once

#include "bp/elimination.hpp"
#include "bp/simplify.hpp"
#include "ops/contraction.hpp"

namespace plait::bp {

/// Each variable has a bucket, whose product is never formed. Going up, a bucket sums its variable out and
/// passes what is left, over its separator, to the bucket of the next variable there. Coming down, it is told
/// the posterior over that separator.
struct JunctionTree {
  /// The first `visible` variables have unaries and marginals. The rest were made by `shorten_factors`.
  JunctionTree(const FactorList& factors, const Domains& domains, std::span<const std::int32_t> order,
               std::int32_t visible, Task task);

  /// In the upward pass, each contraction sums over one variable or over none.
  std::vector<ops::Contraction> contractions;

  /// The tables hold one entry for a weight of zero, and then the entries of these factors that the domains
  /// allow.
  std::vector<std::int32_t> tabulated;
  std::int64_t tables_size = 1;
  /// For each of the unaries that the contractions read, its position among every state of every variable.
  std::vector<std::int64_t> unaries;

  std::int64_t work_size = 0;
  // These are positions in the workspace.
  std::int64_t total = 0;               ///< The weight of all assignments, or of the best one.
  std::vector<std::int64_t> marginals;  ///< One for each state of every visible variable.
};

/// The variables of a factor whose domains hold more than one state.
std::vector<std::int32_t> open_scope(const Factor& factor, const Domains& domains);

}  // namespace plait::bp
