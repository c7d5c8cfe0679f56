#include "sparse/direct/schedule.hpp"

#include <algorithm>
#include <numeric>

#include "sparse/direct/costs.hpp"

namespace plait::sparse {
namespace {

using Front = AssemblyTree::Front;

/// Subtrees have at most this share of one thread's work, which lets the threads finish nearly together.
constexpr double kSubtreeShare = 0.25;
/// Only the calling thread notices an interruption, so it must not wait long for the others.
constexpr double kMostSubtreeCycles = 2e9;
/// Less work than this does not repay waking a thread.
constexpr double kLeastSharedCycles = 1e6;

/// A solve's subtrees have at most this share of the entries, unless that is under `kLeastTaskEntries`.
constexpr double kSolveShare = 1.0 / 32;
constexpr double kLeastTaskEntries = 50'000;

double cycles_of(const Front& front) {
  return 500 + flops_of(front.pivots, front.border) / kFlopsPerCycle + 2.0 * front.size() * front.size();
}

/// For each front, the sum of `cost` over its subtree.
template <class Cost>
std::vector<double> subtree_sums(const AssemblyTree& tree, const Cost& cost) {
  std::vector<double> sums(tree.fronts.size());
  for (std::size_t index = 0; index < sums.size(); ++index) {
    const Front& front = tree.fronts[index];
    sums[index] += cost(front);
    if (front.parent >= 0) sums[front.parent] += sums[index];
  }
  return sums;
}

}  // namespace

FactorSchedule::FactorSchedule(const AssemblyTree& tree, std::span<const std::int64_t> contributions,
                               int threads)
    : places(tree.fronts.size(), {Store::low_end, 0}) {
  const std::vector<double> cycles = subtree_sums(tree, cycles_of);
  const double total =
      std::transform_reduce(tree.fronts.begin(), tree.fronts.end(), 0.0, std::plus(), cycles_of);
  const double most = threads > 1 && total > kLeastSharedCycles
                          ? std::min(kSubtreeShare * total / threads, kMostSubtreeCycles)
                          : 0;
  for (int index = static_cast<int>(tree.fronts.size()) - 1; index >= 0; --index) {
    const int parent = tree.fronts[index].parent;
    if (parent < 0) continue;
    places[index].store = places[parent].store == Store::low_end ? Store::high_end : Store::low_end;
    if (cycles[index] <= most && cycles[parent] > most) places[index].store = Store::shelf;
  }

  bool is_open = false;
  for (int index = 0; index < std::ssize(tree.fronts); ++index) {
    const Front& front = tree.fronts[index];
    if (cycles[index] <= most && !std::exchange(is_open, true)) subtrees.emplace_back();
    Batch& batch = cycles[index] <= most ? subtrees.back() : top;
    batch.fronts.push_back(index);
    batch.cycles += cycles_of(front);
    batch.entries += front.entries();
    const bool ends_subtree = &batch != &top && (front.parent < 0 || cycles[front.parent] > most);
    if (ends_subtree && batch.cycles > most / 16) is_open = false;
  }
  for (Batch& batch : subtrees)
    batch.first_entry = std::exchange(top.first_entry, top.first_entry + batch.entries);
  std::ranges::sort(subtrees, std::greater(), &Batch::cycles);

  const auto place_contributions = [&](Batch& batch) {
    std::array<std::int64_t, 3> used = {0, 0, shelf_size};
    const auto used_by = [&](int index) -> std::int64_t& {
      return used[static_cast<int>(places[index].store)];
    };
    for (const int index : batch.fronts) {
      used_by(index) += contributions[index];
      places[index].offset =
          used_by(index) - (places[index].store == Store::high_end ? 0 : contributions[index]);
      batch.stack_size = std::max(batch.stack_size, used[0] + used[1]);
      for (int child = tree.fronts[index].first_child; child >= 0; child = tree.fronts[child].next_sibling) {
        if (places[child].store != Store::shelf) used_by(child) -= contributions[child];
      }
    }
    shelf_size = used[2];
  };
  std::ranges::for_each(subtrees, place_contributions);
  place_contributions(top);
}

SolveSchedule::SolveSchedule(const AssemblyTree& tree) : fronts(tree.fronts.size()) {
  const auto entries_of = [](const Front& front) {
    return static_cast<double>(front.entries() + front.size());
  };
  const std::vector<double> entries = subtree_sums(tree, entries_of);
  const double most =
      std::max(kLeastTaskEntries, kSolveShare * std::transform_reduce(tree.fronts.begin(), tree.fronts.end(),
                                                                      0.0, std::plus(), entries_of));

  // Above the subtrees a level is Strahler's number, so each level is some chains that are not related.
  std::vector<int> levels(tree.fronts.size());
  for (std::size_t index = 0; index < levels.size(); ++index) {
    if (entries[index] <= most) continue;
    int highest = 0;
    int second = 0;
    for (int child = tree.fronts[index].first_child; child >= 0; child = tree.fronts[child].next_sibling) {
      second = std::max(second, std::min(highest, levels[child]));
      highest = std::max(highest, levels[child]);
    }
    levels[index] = std::max(highest, second + 1);
  }

  std::iota(fronts.begin(), fronts.end(), 0);
  for (int at = 0; const int end : tree.stage_ends) {
    if (end > at + 1)
      std::stable_sort(fronts.begin() + at, fronts.begin() + end,
                       [&](int a, int b) { return levels[a] < levels[b]; });
    for (double taken = 0; at < end; ++at) {
      const int index = fronts[at];
      const int parent = tree.fronts[index].parent;
      taken += entries_of(tree.fronts[index]);
      const bool ends_level = at + 1 == end || levels[fronts[at + 1]] != levels[index];
      if (!ends_level && (taken < most / 2 || (parent >= 0 && levels[parent] == levels[index]))) continue;
      taken = 0;
      task_ends.push_back(at + 1);
      if (ends_level) level_ends.push_back(static_cast<int>(task_ends.size()));
    }
    stage_ends.push_back(static_cast<int>(level_ends.size()));
  }
}

}  // namespace plait::sparse
