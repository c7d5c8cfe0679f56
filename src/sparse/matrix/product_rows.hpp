// The product of two sparse matrices, row by row (Gustavson).
#pragma once

#include <optional>

#include "sparse/matrix/row_sums.hpp"

namespace plait::sparse {

/// A matrix's pattern as bits, 64 columns to a word. The union of some rows then takes few steps, and comes
/// out in order.
struct BitRows {
  BitRows(const HostMatrix& matrix, const Workers& workers);

  struct Word {
    std::uint64_t bits;
    std::int32_t index;
  };
  /// A row's words begin where its entries do. There are none if the rows are short.
  RawVector<Word> words;
  RawVector<std::int32_t> counts;
  /// Whether each row is the one before it, a column further on, as in the interior of a grid.
  RawVector<std::uint8_t> is_shifted;
};

/// One thread's scratch for the rows of a b. The arguments must outlive it.
class ProductRows {
 public:
  ProductRows(const HostMatrix& a, const HostMatrix& b, const BitRows& bits_of_b);

  /// Appends the rows from `first` to `end`.
  void append(HostMatrix& into, std::int64_t first, std::int64_t end);

 private:
  /// If the row has the pattern of the one before it, 0 or 1 columns further on, this is how many.
  std::optional<int> shift_of(std::int64_t row) const;
  void append_columns(HostMatrix& into, std::int64_t row);

  const HostMatrix* a_;
  const HostMatrix* b_;
  const BitRows* bits_of_b_;
  RowSums<> sums_;
  std::vector<std::uint64_t> bits_;
  // The words of the row, as they come and in order.
  RawVector<std::int32_t> found_;
  RawVector<std::int32_t> sorted_;
};

HostMatrix multiply(const HostMatrix& a, const HostMatrix& b, const Workers& workers = Workers(1));

}  // namespace plait::sparse
