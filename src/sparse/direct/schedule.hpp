// How the fronts of an assembly tree are shared among threads.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sparse/direct/assembly_tree.hpp"

namespace plait::sparse {

/// Each thread takes whole subtrees, and then all work together on each of the fronts above those. No result
/// depends on which fronts those are.
struct FactorSchedule {
  /// `contributions` are the numbers that each front leaves for its parent.
  FactorSchedule(const AssemblyTree& tree, std::span<const std::int64_t> contributions, int threads);

  /// Fronts that one workspace takes in turn.
  struct Batch {
    std::vector<int> fronts{};
    double cycles = 0;
    /// Its part of one factor, if no pivot is delayed.
    std::int64_t first_entry = 0;
    std::int64_t entries = 0;
    std::int64_t stack_size = 0;
  };
  std::vector<Batch> subtrees;  ///< The most work first.
  Batch top;

  /// Where a contribution waits. Those that stay in a batch take turns between the two ends of its stack, so
  /// that a front's own is never in the way of its children's.
  enum class Store : std::uint8_t { low_end, high_end, shelf };
  struct Place {
    Store store;
    std::int64_t offset;  ///< Of its far end from the stack's end, for `high_end`.
  };
  std::vector<Place> places;
  std::int64_t shelf_size = 0;
};

/// The order of the fronts in a solve, as the tasks and levels of an ops::TriangularPattern. The order of the
/// sums follows it, and so it is the same for any number of threads.
struct SolveSchedule {
  explicit SolveSchedule(const AssemblyTree& tree);

  std::vector<int> fronts;
  // Where each ends: among the fronts, the tasks, and the levels.
  std::vector<int> task_ends;
  std::vector<int> level_ends;
  std::vector<int> stage_ends;
};

}  // namespace plait::sparse
