// Turns what a Query says about the variables into a logarithm for every state.
#pragma once

#include <span>

#include "base/fail.hpp"
#include "plait/bp.hpp"

namespace plait::bp {

/// The unaries of some cases, with their evidence added.
struct Unaries {
  void restore_offset(std::int64_t index, Result& result) const;

  Array rows;
  /// The constant that has been subtracted from each case's logarithms.
  std::vector<double> offsets;
};

/// Reads `count` of the queries, from `first`. The rows may view their unaries.
Unaries read_unaries(const FactorGraph& graph, std::span<const Query> queries, std::int64_t first,
                     std::int64_t count, DType dtype);

/// Calls `work`, and names the case in a refusal if there are several.
template <class Work>
void in_case(std::span<const Query> queries, std::int64_t index, const Work& work) {
  if (queries.size() == 1) return work();
  with_context([&] { return fmt::format("case {}", index); }, work);
}

}  // namespace plait::bp
