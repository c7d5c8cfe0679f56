#pragma once

#include <vector>

#include "ops/sliced_pattern.hpp"

namespace plait::sparse {

/// Finds the slots of single entries quickly, for 8 bytes an entry.
class SlotIndex {
 public:
  explicit SlotIndex(const ops::SlicedPattern& pattern);

  /// Returns -1 for a position outside the pattern. `last` is the entry that was found before, since an
  /// element's next is often the one after it.
  [[gnu::always_inline]] std::int64_t find(std::uint64_t row, std::int64_t column, std::int64_t& last) const {
    if (row >= rows_.size() - 1) return -1;
    const auto [start, first_slot] = rows_[row];
    const std::int64_t end = rows_[row + 1].start;
    std::int64_t at = last + 1;
    if (at < start || at >= end || entries_[at].column != column) {
      if (start == end) return -1;
      at = start;
      for (std::uint64_t left = end - start; left > 1; left -= left / 2)
        at = entries_[at + left / 2].column <= column ? at + static_cast<std::int64_t>(left / 2) : at;
      if (entries_[at].column != column) return -1;
    }
    last = at;
    return first_slot + entries_[at].offset;
  }

 private:
  struct Row {
    std::int64_t start = 0;  // among the entries
    std::int64_t first_slot = 0;
  };
  struct Entry {
    std::int32_t column;
    std::int32_t offset;  // from the row's first slot
  };

  std::vector<Row> rows_;
  std::vector<Entry> entries_;
};

}  // namespace plait::sparse
