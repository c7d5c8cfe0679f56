// Moving the elements of arrays that are spread over ranks. All calls are collective. An element is `width`
// numbers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "ranks/ranks.hpp"

namespace plait {

/// Sends each element to the rank that `destinations` names for it. Returns those that were sent here, by
/// sender and then in their order.
template <class T>
std::vector<T> scatter(Ranks& ranks, std::span<const std::int32_t> destinations, std::span<const T> values,
                       std::int64_t width = 1) {
  std::vector<std::int64_t> counts(ranks.size());
  for (const std::int32_t rank : destinations) counts[rank] += width;
  std::vector<std::vector<T>> lists(ranks.size());
  for (int rank = 0; rank < ranks.size(); ++rank) lists[rank].reserve(counts[rank]);
  for (auto value = values.begin(); const std::int32_t rank : destinations) {
    for (std::int64_t i = 0; i < width; ++i) lists[rank].push_back(*value++);
  }
  return ranks.deliver(lists);
}

/// A halo exchange: the elements that each rank needs from the others. Its copies of them are its *ghosts*.
class Halo {
 public:
  Halo() = default;
  /// Ghost i stands for the element `positions[i]` of the rank `owners[i]`, which may be this one.
  Halo(Ranks& ranks, std::vector<std::int32_t> owners, std::span<const std::int32_t> positions);

  std::int64_t ghost_count() const { return std::ssize(owners_); }
  std::span<const std::int32_t> owners() const { return owners_; }
  /// The positions of this rank's elements that are wanted, rank by rank, and how many each wants.
  std::span<const std::int32_t> wanted() const { return wanted_; }
  std::span<const std::int64_t> wanted_counts() const { return wanted_counts_; }

  /// Where each rank's elements begin when they arrive, and then their end.
  std::vector<std::int64_t> arrival_starts() const;

  /// Returns this rank's ghosts, given the elements that it owns.
  template <class T>
  std::vector<T> fetch(std::span<const T> own, std::int64_t width = 1) const {
    std::vector<std::vector<T>> lists(ranks_->size());
    auto position = wanted_.begin();
    for (int rank = 0; rank < ranks_->size(); ++rank) {
      lists[rank].resize(wanted_counts_[rank] * width);
      for (auto into = lists[rank].begin(); into != lists[rank].end(); into += width)
        std::copy_n(own.begin() + *position++ * width, width, into);
    }
    const std::vector<T> arrived = ranks_->deliver(std::exchange(lists, {}));
    std::vector<T> ghosts(arrived.size());
    std::vector<std::int64_t> next = arrival_starts();
    for (auto into = ghosts.begin(); const std::int32_t owner : owners_)
      into = std::copy_n(arrived.begin() + next[owner]++ * width, width, into);
    return ghosts;
  }

  /// The reverse of `fetch`: adds each ghost to the element that it stands for.
  template <class T>
  void add_back(std::span<const T> ghosts, std::span<T> own, std::int64_t width = 1) const {
    const std::vector<T> arrived = scatter(*ranks_, owners_, ghosts, width);
    for (auto value = arrived.begin(); const std::int32_t position : wanted_) {
      for (std::int64_t i = 0; i < width; ++i) own[position * width + i] += *value++;
    }
  }

 private:
  Ranks* ranks_ = nullptr;
  std::vector<std::int32_t> owners_;
  std::vector<std::int64_t> ghost_counts_;
  std::vector<std::int32_t> wanted_;
  std::vector<std::int64_t> wanted_counts_;
};

}  // namespace plait
