#pragma once

#include <cstdint>

#include "ops/ldpc/carver.hpp"
#include "ops/ldpc/tanner_graph.hpp"

namespace plait::ops {

/// Ordered-statistics decoding (Fossorier and Lin), with Roffe's combination sweep. It solves the checks for
/// the least reliable bits that are independent. Then it tries flipping each other bit, and each pair among
/// the `order` least reliable of those, and keeps the word that the channel finds likeliest.
class OrderedStatistics {
 public:
  OrderedStatistics(const TannerGraph& graph, std::int64_t order, Carver& memory);

  /// Changes `bits`, the signs of `posteriors`, to meet `syndrome`, which is null for zeros. A bit whose
  /// `channel` LLR is infinite stays. Returns false, having changed nothing, if that cannot be done.
  bool decode(const float* channel, const float* posteriors, const std::uint8_t* syndrome,
              std::uint8_t* bits);

 private:
  using Word = std::uint64_t;

  void sort_by_reliability(const float* channel, const float* posteriors);
  void eliminate();
  void sweep(const float* channel, std::uint8_t* bits);

  Word* image_of_row(std::int64_t row) const { return transform_ + row * words_; }
  void add(const Word* from, Word* into) const;
  /// Adds the bit's column of the matrix, after the row operations so far.
  void add_column(std::int32_t bit, Word* into) const;
  Word column_word(std::int32_t bit, std::int64_t word) const;
  /// Flips the pivot of each row in `column_`.
  void flip_pivots(std::uint8_t* bits) const;

  const TannerGraph* graph_;
  std::int64_t order_;
  std::int64_t words_;
  /// The bits that may change, least reliable first. After the elimination, those that are no pivot.
  std::int32_t* ranked_;
  std::int32_t count_ = 0;
  std::int32_t* spare_;
  std::int32_t* pivot_bits_;  // by row
  std::int32_t* pivot_rows_;  // in the order in which they were found
  double* flip_costs_;        // of each row's pivot
  /// The row operations, as a matrix of bits stored by columns.
  Word* transform_;
  Word* free_rows_;
  Word* column_;
};

}  // namespace plait::ops
