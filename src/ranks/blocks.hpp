#pragma once

#include <algorithm>
#include <numeric>
#include <ranges>

#include "ranks/halo.hpp"

namespace plait {

/// The numbers from 0, cut into a consecutive block for each rank.
class Blocks {
 public:
  /// Makes blocks of equal size.
  Blocks(std::int64_t total, int ranks) : starts_(ranks + 1) {
    for (int rank = 0; rank <= ranks; ++rank) starts_[rank] = total * rank / ranks;
  }
  /// Makes blocks of the sizes that the ranks give. It is collective.
  Blocks(Ranks& ranks, std::int64_t own_count) : starts_(ranks.size() + 1) {
    const std::vector<std::int64_t> counts = ranks.all_gather(own_count);
    std::partial_sum(counts.begin(), counts.end(), starts_.begin() + 1);
  }

  std::int64_t total() const { return starts_.back(); }
  std::int64_t first(int rank) const { return starts_[rank]; }
  std::int64_t count(int rank) const { return starts_[rank + 1] - starts_[rank]; }

  std::int32_t owner(std::int64_t number) const {
    return static_cast<std::int32_t>(std::ranges::upper_bound(starts_, number) - starts_.begin() - 1);
  }
  std::vector<std::int32_t> owners(std::span<const std::int32_t> numbers) const {
    std::vector<std::int32_t> result(numbers.size());
    std::ranges::transform(numbers, result.begin(), [&](std::int32_t number) { return owner(number); });
    return result;
  }

  /// Returns the halo whose ghosts are these elements of a vector that is cut into these blocks. It is
  /// collective.
  Halo halo(Ranks& ranks, std::vector<std::int32_t> numbers) const {
    std::vector<std::int32_t> holders = owners(numbers);
    for (std::size_t i = 0; i < numbers.size(); ++i)
      numbers[i] -= static_cast<std::int32_t>(first(holders[i]));
    return {ranks, std::move(holders), numbers};
  }

 private:
  std::vector<std::int64_t> starts_;
};

inline std::vector<std::int32_t> consecutive(std::int64_t first, std::int64_t count) {
  std::vector<std::int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), static_cast<std::int32_t>(first));
  return numbers;
}

/// Replaces each number with its position among the distinct numbers, and returns those, ascending.
inline std::vector<std::int32_t> compact(std::span<std::int32_t> numbers) {
  if (numbers.empty()) return {};
  // Where they repeat, as the columns beside a rank's rows do, a table of their range spares the sort.
  if (const auto [least, most] = std::ranges::minmax(numbers);
      std::int64_t{most} - least < 8 * std::ssize(numbers)) {
    std::vector<std::int32_t> places(std::int64_t{most} - least + 1);
    std::vector<std::int32_t> different;
    for (const std::int32_t number : numbers) places[number - least] = 1;
    for (std::int32_t at = 0; at < std::ssize(places); ++at) {
      if (std::exchange(places[at], static_cast<std::int32_t>(different.size())) != 0)
        different.push_back(least + at);
    }
    for (std::int32_t& number : numbers) number = places[number - least];
    return different;
  }
  std::vector<std::int32_t> different(numbers.begin(), numbers.end());
  std::ranges::sort(different);
  different.erase(std::ranges::unique(different).begin(), different.end());
  different.shrink_to_fit();
  for (std::int32_t& number : numbers)
    number = static_cast<std::int32_t>(std::ranges::lower_bound(different, number) - different.begin());
  return different;
}

}  // namespace plait
