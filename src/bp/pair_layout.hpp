#pragma once

#include "bp/inference.hpp"
#include "ops/pair_graph.hpp"

namespace plait::bp {

/// Whether no factor has more than two variables, not counting those with one state.
bool is_pairwise(const FactorList& factors);

struct PairLayout {
  std::shared_ptr<const ops::PairGraph> graph;
  /// The factors' values after some noise, [1, the graph's `value_size`].
  Array values;
};

/// The factors must be pairwise. `dtype` is the widest type that messages may have.
PairLayout lay_out_pairs(const Factors& factors, DType dtype);

}  // namespace plait::bp
