#include "ops/ldpc/ordered_statistics.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/interruption.hpp"
#include "base/shape.hpp"

namespace plait::ops {
namespace {

constexpr std::int64_t kWordBits = 64;
/// A large matrix takes about a millisecond for each step of its elimination or its sweep.
constexpr std::int64_t kStepsPerPoll = 256;

std::uint64_t mask_of(std::int64_t row) { return std::uint64_t{1} << (row % kWordBits); }

}  // namespace

OrderedStatistics::OrderedStatistics(const TannerGraph& graph, std::int64_t order, Carver& memory)
    : graph_(&graph),
      order_(order),
      words_(ceil_div(graph.check_count(), kWordBits)),
      ranked_(memory.take<std::int32_t>(graph.bit_count())),
      spare_(memory.take<std::int32_t>(graph.bit_count())),
      pivot_bits_(memory.take<std::int32_t>(graph.check_count())),
      pivot_rows_(memory.take<std::int32_t>(graph.check_count())),
      flip_costs_(memory.take<double>(graph.check_count())),
      transform_(memory.take<Word>(graph.check_count() * words_)),
      free_rows_(memory.take<Word>(words_)),
      column_(memory.take<Word>(words_)) {}

inline void OrderedStatistics::add(const Word* from, Word* into) const {
  for (std::int64_t word = 0, words = words_; word < words; ++word) into[word] ^= from[word];
}

inline void OrderedStatistics::add_column(std::int32_t bit, Word* into) const {
  for (const std::int32_t row : graph_->rows_of(bit)) add(image_of_row(row), into);
}

inline std::uint64_t OrderedStatistics::column_word(std::int32_t bit, std::int64_t word) const {
  Word sum = 0;
  for (const std::int32_t row : graph_->rows_of(bit)) sum ^= image_of_row(row)[word];
  return sum;
}

void OrderedStatistics::flip_pivots(std::uint8_t* bits) const {
  for (std::int32_t row = 0; row < graph_->check_count(); ++row) {
    if ((column_[row / kWordBits] & mask_of(row)) != 0) bits[pivot_bits_[row]] ^= 1;
  }
}

bool OrderedStatistics::decode(const float* channel, const float* posteriors, const std::uint8_t* syndrome,
                               std::uint8_t* bits) {
  sort_by_reliability(channel, posteriors);
  eliminate();

  std::fill_n(column_, words_, 0);
  for (std::int32_t row = 0; syndrome != nullptr && row < graph_->check_count(); ++row) {
    if (syndrome[row] != 0) add(image_of_row(row), column_);
  }
  for (std::int32_t bit = 0; bit < graph_->bit_count(); ++bit) {
    if (bits[bit] != 0) add_column(bit, column_);
  }
  for (std::int64_t word = 0; word < words_; ++word) {
    if ((column_[word] & free_rows_[word]) != 0) return false;
  }
  flip_pivots(bits);
  sweep(channel, bits);
  return true;
}

/// A radix sort on the exponent and eight bits of the fraction, which is as fine as the beliefs deserve.
void OrderedStatistics::sort_by_reliability(const float* channel, const float* posteriors) {
  count_ = 0;
  for (std::int32_t bit = 0; bit < graph_->bit_count(); ++bit) {
    if (!std::isinf(channel[bit])) ranked_[count_++] = bit;
  }
  for (const int shift : {15, 23}) {
    const auto digit = [&](std::int32_t bit) {
      return std::bit_cast<std::uint32_t>(posteriors[bit]) >> shift & 0xFF;
    };
    const std::span<const std::int32_t> unsorted(ranked_, count_);
    std::array<std::int32_t, 257> starts{};
    for (const std::int32_t bit : unsorted) ++starts[digit(bit) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const std::int32_t bit : unsorted) spare_[starts[digit(bit)]++] = bit;
    std::swap(ranked_, spare_);
  }
}

/// Gauss-Jordan elimination. Only the row operations are stored, so the matrix itself stays sparse.
void OrderedStatistics::eliminate() {
  const std::int32_t checks = graph_->check_count();
  std::fill_n(transform_, checks * words_, 0);
  for (std::int32_t row = 0; row < checks; ++row) image_of_row(row)[row / kWordBits] = mask_of(row);
  std::fill_n(free_rows_, words_, ~Word{0});
  std::fill_n(pivot_bits_, checks, -1);

  std::int32_t rank = 0;
  std::int32_t others = 0;
  for (const std::int32_t bit : std::span(ranked_, count_)) {
    std::int64_t word = rank < checks ? 0 : words_;
    while (word < words_ && (free_rows_[word] == 0 || (column_word(bit, word) & free_rows_[word]) == 0))
      ++word;
    if (word == words_) {
      ranked_[others++] = bit;
      continue;
    }
    for (std::int64_t each = 0; each < words_; ++each) column_[each] = column_word(bit, each);
    const std::int64_t pivot = word * kWordBits + std::countr_zero(column_[word] & free_rows_[word]);
    const Word mask = mask_of(pivot);
    free_rows_[word] ^= mask;
    column_[word] ^= mask;
    pivot_bits_[pivot] = bit;
    pivot_rows_[rank++] = static_cast<std::int32_t>(pivot);
    // The images of the free rows are still unit vectors, which this step leaves alone.
    for (const std::int32_t row : std::span(pivot_rows_, rank)) {
      if ((image_of_row(row)[word] & mask) != 0) add(column_, image_of_row(row));
    }
    if (rank % kStepsPerPoll == 0) poll_interruption();
  }
  count_ = others;
}

void OrderedStatistics::sweep(const float* channel, std::uint8_t* bits) {
  const auto flip_cost = [&](std::int32_t bit) -> double {
    return bits[bit] != 0 ? -channel[bit] : channel[bit];
  };
  for (std::int32_t row = 0; row < graph_->check_count(); ++row) {
    if (pivot_bits_[row] >= 0) flip_costs_[row] = flip_cost(pivot_bits_[row]);
  }
  // Flipping a bit flips the pivots of the rows in its column.
  std::array<std::int32_t, 2> best = {-1, -1};
  double least = 0;
  const auto consider = [&](std::int32_t bit, std::int32_t other) {
    double cost = flip_cost(bit) + (other >= 0 ? flip_cost(other) : 0);
    for (std::int64_t word = 0; word < words_; ++word) {
      Word rows = column_word(bit, word) ^ (other >= 0 ? column_word(other, word) : 0);
      for (; rows != 0; rows &= rows - 1) cost += flip_costs_[word * kWordBits + std::countr_zero(rows)];
    }
    if (cost >= least) return;
    least = cost;
    best = {bit, other};
  };
  for (std::int32_t i = 0; i < count_; ++i) {
    consider(ranked_[i], -1);
    for (std::int32_t j = 0; i < order_ && j < i; ++j) consider(ranked_[i], ranked_[j]);
    if ((i + 1) % kStepsPerPoll == 0) poll_interruption();
  }

  std::fill_n(column_, words_, 0);
  for (const std::int32_t bit : best) {
    if (bit < 0) break;
    bits[bit] ^= 1;
    add_column(bit, column_);
  }
  flip_pivots(bits);
}

}  // namespace plait::ops
