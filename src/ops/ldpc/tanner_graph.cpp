#include "ops/ldpc/tanner_graph.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "ops/tables.hpp"

namespace plait::ops {
namespace {

using CheckLists = std::vector<std::vector<std::int64_t>>;

/// Gives each check the first colour that none of its bits has yet, which finds the block rows of a
/// quasi-cyclic code. Past 64 colours it takes the one after its bits' last, so the time stays linear.
std::vector<std::int64_t> colour_checks(std::int64_t bits, const CheckLists& matrix) {
  constexpr std::int64_t kListed = 64;
  std::vector<std::uint64_t> taken(bits);
  std::vector<std::int64_t> next(bits, kListed);
  std::vector<std::int64_t> colours;
  for (const auto& row : matrix) {
    std::uint64_t any = 0;
    std::int64_t after = kListed;
    for (const std::int64_t bit : row) {
      any |= taken[bit];
      after = std::max(after, next[bit]);
    }
    const std::int64_t colour = colours.emplace_back(~any != 0 ? std::countr_one(any) : after);
    for (const std::int64_t bit : row) {
      if (colour < kListed) {
        taken[bit] |= std::uint64_t{1} << colour;
      } else {
        next[bit] = colour + 1;
      }
    }
  }
  return colours;
}

/// How many checks each bit is in.
std::vector<std::int32_t> count_checks(std::int64_t bits, const CheckLists& matrix) {
  // Positions take 32 bits, even where one check is padded to a vector.
  constexpr std::int64_t kMostBits = limits::kEdges / 32;
  if (bits < 1 || bits > kMostBits || std::ssize(matrix) > kMostBits) {
    fail("a parity-check matrix must have from 1 to {0} columns and at most {0} rows, not {1} by {2}",
         kMostBits, matrix.size(), bits);
  }
  std::vector<std::int32_t> degrees(bits);
  std::vector<std::int32_t> last_row(bits, -1);
  std::int64_t ones = 0;
  for (std::int32_t row = 0; row < std::ssize(matrix); ++row) {
    ones += std::ssize(matrix[row]);
    if (ones > limits::kEdges) fail("a parity-check matrix may have at most {} ones", limits::kEdges);
    for (const std::int64_t bit : matrix[row]) {
      if (bit < 0 || bit >= bits) fail("check {} has bit {}, but the bits are 0 to {}", row, bit, bits - 1);
      if (std::exchange(last_row[bit], row) == row) fail("check {} has bit {} twice", row, bit);
      ++degrees[bit];
    }
  }
  return degrees;
}

}  // namespace

TannerGraph::TannerGraph(std::int64_t columns, const CheckLists& matrix) {
  std::vector<std::int32_t> degrees = count_checks(columns, matrix);
  column_starts.resize(columns + 1);
  std::partial_sum(degrees.begin(), degrees.end(), column_starts.begin() + 1);
  most_bit_degree = std::ranges::max(degrees);
  std::ranges::nth_element(degrees, degrees.begin() + columns / 2);
  median_bit_degree = degrees[columns / 2];

  column_rows.resize(column_starts.back());
  std::vector<std::int32_t> ends = column_starts;
  for (std::int32_t row = 0; row < std::ssize(matrix); ++row) {
    for (const std::int64_t bit : matrix[row]) column_rows[ends[bit]++] = row;
  }

  const std::vector<std::int64_t> colours = colour_checks(columns, matrix);
  const auto kind_of = [&](std::int32_t row) { return std::pair(colours[row], std::ssize(matrix[row])); };
  rows.resize(matrix.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::stable_sort(rows, {}, kind_of);

  // Each row's next edge, and the distance to the one after it.
  std::vector<std::pair<std::int32_t, std::int32_t>> places(rows.size());
  for (std::int32_t first = 0, end = 0, edge = 0; first < check_count(); first = end) {
    while (end < std::min(check_count(), first + kWidestLayer) && kind_of(rows[end]) == kind_of(rows[first]))
      ++end;
    const auto degree = static_cast<std::int32_t>(matrix[rows[first]].size());
    layers.push_back({first, end - first, degree, edge});
    for (std::int32_t check = first; check < end; ++check)
      places[rows[check]] = {edge + check - first, end - first};
    edge += degree * (end - first);
    most_check_degree = std::max(most_check_degree, degree);
  }
  edges.resize(column_rows.size());
  for (std::int32_t bit = 0; bit < columns; ++bit) {
    for (const std::int32_t row : rows_of(bit)) {
      edges[places[row].first] = bit;
      places[row].first += places[row].second;
    }
  }
}

ir::Fields TannerGraph::fields() const {
  // The rest follows from these.
  return {{"checks", check_count()},
          {"bits", bit_count()},
          {"column_starts", bytes_table(column_starts)},
          {"column_rows", bytes_table(column_rows)}};
}

}  // namespace plait::ops
