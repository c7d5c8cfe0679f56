#include "sparse/matrix/row_sums.hpp"

#include <array>

namespace plait::sparse {

// A column's place is the number of smaller ones. Counting those is quadratic, but runs in vectors and has no
// branch to mispredict, so it is the quicker way for all but long rows.
void sort_columns(std::span<const std::int32_t> columns, std::int32_t* into) {
  constexpr std::size_t kLongestCounted = 256;
  constexpr std::size_t kGroup = 8;
  if (columns.size() > kLongestCounted) return std::sort(into, std::ranges::copy(columns, into).out);
  for (std::size_t first = 0; first < columns.size(); first += kGroup) {
    std::array<std::int32_t, kGroup> keys;
    std::array<std::int32_t, kGroup> places{};
    // The last group repeats its last column.
    for (std::size_t i = 0; i < kGroup; ++i) keys[i] = columns[std::min(first + i, columns.size() - 1)];
    for (const std::int32_t other : columns) {
#pragma GCC unroll 2
      for (std::size_t i = 0; i < kGroup; ++i) places[i] += other < keys[i] ? 1 : 0;
    }
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kGroup; ++i) into[places[i]] = keys[i];
  }
}

}  // namespace plait::sparse
