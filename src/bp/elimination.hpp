// The order in which exact inference sums variables out, which decides its cost.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace plait::bp {

/// Each variable has a sorted list of the variables that it shares a factor with.
using Neighbors = std::vector<std::vector<std::int32_t>>;

struct Elimination {
  std::vector<std::int32_t> order;
  /// These count the entries of all the tables that are summed over, and of the tables that those sums leave.
  double entries = 0;
  double kept_entries = 0;
  double largest_kept = 0;
  std::int32_t width = 0;
  bool is_complete = false;
};

/// How hard to search. It is counted in steps rather than seconds, so that the result repeats.
struct Effort {
  /// An order is dropped once its tables have more entries than this.
  double most_entries;
  /// The budget for finding an order, and the total budget once a better one is being sought.
  double steps;
  double steps_to_improve;
  /// This extra budget lets one attempt finish on a large graph that is narrow.
  double steps_per_variable;
  /// If not zero, a large graph is given up when this many of its variables, close together, have no order.
  std::int32_t sample = 0;
  /// The most steps to spend on a better order, for each entry of the best so far.
  double steps_per_entry = 1;
};

/// Returns the best of a breadth-first order and of greedy minimum-fill orders. The greedy search is repeated
/// with noise for as long as that costs less than the inference would. The first `kept` variables are left
/// out.
Elimination find_elimination(const Neighbors& neighbors, std::span<const std::int32_t> states,
                             const Effort& effort, std::int32_t kept = 0);

}  // namespace plait::bp
