#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plait/experimental/fields.hpp"

namespace plait::ops {

/// A parity-check matrix, with its checks in the order in which a layered decoder visits them.
class TannerGraph final : public ir::Structure {
 public:
  /// Checks of one degree that share no bit. They give the same result in any order, or all at once.
  struct Layer {
    std::int32_t first_check;
    std::int32_t checks;
    std::int32_t degree;
    /// The k-th bit of the layer's i-th check is `edges[first_edge + k * checks + i]`.
    std::int32_t first_edge;
  };
  /// A layer then stays in the L1 cache. With a power of two, its rows of `edges` would evict each other.
  static constexpr std::int32_t kWidestLayer = 15 * 32;

  /// Each row lists the columns at which it is 1. Refuses one that is out of range or repeated.
  TannerGraph(std::int64_t columns, const std::vector<std::vector<std::int64_t>>& matrix);

  std::int32_t bit_count() const { return static_cast<std::int32_t>(column_starts.size() - 1); }
  std::int32_t check_count() const { return static_cast<std::int32_t>(rows.size()); }
  std::span<const std::int32_t> rows_of(std::int32_t bit) const {
    return std::span(column_rows).subspan(column_starts[bit], column_starts[bit + 1] - column_starts[bit]);
  }

  ir::Fields fields() const override;

  std::vector<Layer> layers;
  /// Each check's row of the matrix, which is its place in a syndrome.
  std::vector<std::int32_t> rows;
  std::vector<std::int32_t> edges;
  /// The same matrix by columns.
  std::vector<std::int32_t> column_starts;
  std::vector<std::int32_t> column_rows;

  std::int32_t most_check_degree = 0;
  std::int32_t most_bit_degree = 0;
  std::int32_t median_bit_degree = 0;
};

}  // namespace plait::ops
