// The order in which exact inference sums variables out, which decides its cost.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace plait::bp {

/// For each variable, those that it shares a factor with, in order.
using Neighbors = std::vector<std::vector<std::int32_t>>;

struct Elimination {
  std::vector<std::int32_t> order;
  /// Of all the tables that are summed over, and of those that are left.
  double entries = 0;
  double kept_entries = 0;
  double largest_kept = 0;
  std::int32_t width = 0;
  bool is_complete = false;
};

/// How hard to search. It is counted in steps rather than seconds, so that the result repeats.
struct Effort {
  /// An order is dropped once it has more.
  double most_entries;
  /// For finding an order, and then in all for finding a better one.
  double steps;
  double steps_to_improve;
  /// Lets one try finish on a large graph that is narrow.
  double steps_per_variable;
  /// If not zero, a large graph is given up when this many of its variables, close together, have no order.
  std::int32_t sample = 0;
};

/// The best of a sweep across the graph and of greedy orders by least fill, which are tried again with noise
/// for as long as that costs less than the inference would.
Elimination find_elimination(const Neighbors& neighbors, std::span<const std::int32_t> states,
                             const Effort& effort);

}  // namespace plait::bp
