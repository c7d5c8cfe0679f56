// What the message kernels read beside the MessageGraph itself.
#pragma once

#include "backends/cpu/lowerings.hpp"
#include "kernels/inference.hpp"

namespace plait::cpu {

/// The Runs of one of the graph's lists of positions.
class DerivedRuns {
 public:
  /// `name` tells the list from the graph's others, and `length` is that of a chunk.
  DerivedRuns(PlanBuilder& builder, const MessageGraph& graph, std::string_view name,
              std::span<const std::int32_t> positions, std::int32_t length);

  Runs in(const Frame& frame) const {
    const auto* starts = frame.at<std::int32_t>(starts_);
    return {starts, whole_list_ ? whole_list_ : starts + chunks_};
  }

 private:
  Address starts_;
  std::int64_t chunks_;
  /// Where the scattered chunks are few, they are copied together instead, so that they stay in the cache.
  const std::int32_t* whole_list_ = nullptr;
};

/// The factors' values, as weights for sums and as logarithms for maxima, the largest being one:
/// - of a table or any binary pair, its entries;
/// - of a clause, 1 for each literal that state 1 satisfies, and -1 for the others;
/// - of a parity check, 1 if even and -1 if odd;
/// - of a distance, the weights of no distance, of each step, of the cap, and of as many steps as reach it.
struct PackedValues {
  Address places;
  Address values;
};
PackedValues derive_values(PlanBuilder& builder, const ops::MessageGraph& graph, ops::Semiring semiring,
                           DType dtype, std::int32_t lanes);

}  // namespace plait::cpu
