#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/raw_vector.hpp"
#include "plait/experimental/fields.hpp"

namespace plait::ops {

/// Compressed sparse rows. The columns of each row ascend.
struct CsrPattern {
  std::int64_t cols;
  std::span<const std::int64_t> starts;  ///< One for each row, and the end of the last.
  std::span<const std::int32_t> columns;

  std::int64_t rows() const { return std::ssize(starts) - 1; }
  std::span<const std::int32_t> row(std::int64_t i) const {
    return columns.subspan(starts[i], starts[i + 1] - starts[i]);
  }
};

/// Where the entries of a sparse matrix lie, in the SELL-C-sigma format (sliced ELLPACK, with C = 8 and sigma
/// = 256). The values are kept apart, one in each *slot*.
///
/// Eight rows make a slice, which is a series of *steps*: an entry of each row, side by side, with zeros for
/// the rows that have none there. Where lengths differ, a block of 32 slices sorts its rows first. A row that
/// would still bring too many zeros is left out of the slices, and cut into pieces that threads can share.
class SlicedPattern final : public ir::Structure {
 public:
  static constexpr int kLanes = 8;
  static constexpr int kBlockSlices = 32;
  static constexpr int kBlockRows = kLanes * kBlockSlices;
  /// The most steps in a slice, and the most entries in a piece.
  static constexpr int kMostSteps = 2048;

  /// How a step says which columns it has.
  enum class Index : std::uint8_t {
    diagonal,  ///< They are consecutive, from the slice's first row plus one of `diagonals`.
    near,      ///< The slice's base, plus eight of `near`.
    far,       ///< Eight of `far`.
  };

  struct Slice {
    /// A column; or for a diagonal slice, where its steps begin in `diagonals`, which like slices share.
    std::int32_t base;
    std::uint16_t steps;
    Index index;
  };

  /// A position in the slots, the rows and the lists of gathered columns.
  struct Cursor {
    std::int64_t slot = 0;
    std::int64_t row = 0;
    std::int64_t near = 0;
    std::int64_t far = 0;

    void pass(const Slice& slice) {
      slot += kLanes * slice.steps;
      row += kLanes;
      near += slice.index == Index::near ? kLanes * slice.steps : 0;
      far += slice.index == Index::far ? kLanes * slice.steps : 0;
    }
  };

  struct RowBlock {
    Cursor start;
    std::int64_t first_piece;
    /// Where its part of `lanes` begins, if its rows are sorted.
    std::optional<std::int64_t> first_lane;
  };

  /// Some consecutive entries of a long row. Their slots follow those of all the slices.
  struct Piece {
    std::int32_t row;
    std::int32_t count;
    std::int64_t first;  ///< Its first position in `long_columns`.
  };

  explicit SlicedPattern(const CsrPattern& csr);
  /// Makes one with no rows, for `append`.
  explicit SlicedPattern(std::int64_t column_count);
  /// Adds rows before the pattern is shared. Those so far must be whole blocks.
  void append(const CsrPattern& csr);

  std::int64_t block_count() const { return std::ssize(blocks) - 1; }
  int rows_in(std::int64_t block) const {
    return static_cast<int>(std::min<std::int64_t>(kBlockRows, rows - block * kBlockRows));
  }
  std::span<const Slice> slices_of(std::int64_t block) const {
    return std::span(slices).subspan(block * kBlockSlices, (rows_in(block) + kLanes - 1) / kLanes);
  }
  std::int64_t first_long_slot() const { return blocks.back().start.slot; }
  std::int64_t slot_count() const { return first_long_slot() + std::ssize(long_columns); }

  /// Calls `visit(column, slot)` for each entry in one lane of a slice that begins at `start`, in order.
  template <class Visit>
  void for_each_in_lane(const Slice& slice, const Cursor& start, int lane, const Visit& visit) const {
    for (std::int64_t step = 0; step < slice.steps; ++step) {
      if ((masks[start.slot / kLanes + step] >> lane & 1) == 0) continue;
      const std::int64_t at = step * kLanes + lane;
      if (slice.index == Index::diagonal) {
        visit(static_cast<std::int32_t>(start.row + diagonals[slice.base + step] + lane), start.slot + at);
      } else {
        visit(slice.index == Index::near ? slice.base + near[start.near + at] : far[start.far + at],
              start.slot + at);
      }
    }
  }

  /// Calls `body` with a function from a step and a lane of the slice to their column.
  template <class Body>
  void with_columns(const Slice& slice, const Cursor& start, const Body& body) const {
    if (slice.index == Index::diagonal) {
      body([list = diagonals.data() + slice.base, row = start.row](std::int64_t step, int lane) {
        return static_cast<std::int32_t>(row + list[step] + lane);
      });
    } else if (slice.index == Index::near) {
      body([list = near.data() + start.near, base = slice.base](std::int64_t step, int lane) {
        return base + list[step * kLanes + lane];
      });
    } else {
      body([list = far.data() + start.far](std::int64_t step, int lane) {
        return list[step * kLanes + lane];
      });
    }
  }

  /// For each lane of a block's slices, the row that it has, counted in the block.
  std::array<std::uint8_t, kBlockRows> rows_by_lane(std::int64_t block) const;
  /// Where each row of a block begins in CSR order.
  std::array<std::int64_t, kBlockRows> row_starts(std::int64_t block) const;

  /// Calls `visit(row, column, slot)` for each entry of a block, in the order of the slots. Each row's
  /// entries come in order, but among those of others. It mispredicts far fewer branches than CSR order does.
  template <class Visit>
  [[gnu::flatten]] void for_each_slot(std::int64_t block, const Visit& visit) const {
    const std::array<std::uint8_t, kBlockRows> row_in = rows_by_lane(block);
    Cursor start = blocks[block].start;
    for (const Slice& slice : slices_of(block)) {
      std::array<std::int64_t, kLanes> own_rows;
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane)
        own_rows[lane] = block * kBlockRows + row_in[start.row % kBlockRows + lane];
      const std::uint8_t* const own_masks = masks.data() + start.slot / kLanes;
      const Slice own = slice;  // a copy that stores cannot alias
      for (std::int64_t step = 0; step < own.steps; ++step) {
        // Decoding comes apart, so that `visit` is not compiled again for each kind of index.
        std::array<std::int32_t, kLanes> columns;
        with_columns(own, start, [&](const auto& column_at) {
#pragma GCC unroll 8
          for (int lane = 0; lane < kLanes; ++lane) columns[lane] = column_at(step, lane);
        });
        const unsigned mask = own_masks[step];
#pragma GCC unroll 8
        for (int lane = 0; lane < kLanes; ++lane) {
          if ((mask >> lane & 1) != 0)
            visit(own_rows[lane], columns[lane], start.slot + step * kLanes + lane);
        }
      }
      start.pass(slice);
    }
    for (std::int64_t index = blocks[block].first_piece; index < blocks[block + 1].first_piece; ++index) {
      const auto [row, count, first] = pieces[index];
      for (std::int64_t at = first; at < first + count; ++at)
        visit(std::int64_t{row}, long_columns[at], first_long_slot() + at);
    }
  }

  /// The rows of one block.
  class Rows {
   public:
    Rows(const SlicedPattern& pattern, std::int64_t block);

    /// Calls `visit(column, slot)` for each entry of `row`, counted in the whole matrix, in order.
    template <class Visit>
    void for_each(std::int64_t row, const Visit& visit) const {
      const int place = lanes_ != nullptr ? lanes_[row % kBlockRows] : static_cast<int>(row % kBlockRows);
      pattern_->for_each_in_lane(slices_[place / kLanes], starts_[place / kLanes], place % kLanes, visit);
      if (pieces_.empty()) return;
      for (const Piece& piece : std::ranges::equal_range(pieces_, row, {}, &Piece::row)) {
        for (std::int64_t at = piece.first; at < piece.first + piece.count; ++at)
          visit(pattern_->long_columns[at], pattern_->first_long_slot() + at);
      }
    }

   private:
    const SlicedPattern* pattern_;
    std::span<const Slice> slices_;
    std::span<const Piece> pieces_;
    const std::uint8_t* lanes_ = nullptr;
    std::array<Cursor, kBlockSlices> starts_;
  };

  /// Calls `visit(row, column, slot)` for each entry, in CSR order.
  template <class Visit>
  void for_each_entry(const Visit& visit) const {
    for (std::int64_t block = 0; block < block_count(); ++block) {
      const Rows reader(*this, block);
      for (std::int64_t row = block * kBlockRows; row < block * kBlockRows + rows_in(block); ++row)
        reader.for_each(row, [&](std::int32_t column, std::int64_t slot) { visit(row, column, slot); });
    }
  }

  /// Calls `visit(slice, start)` for each slice, in order.
  template <class Visit>
  void for_each_slice(const Visit& visit) const {
    Cursor start;
    for (const Slice& slice : slices) {
      visit(slice, std::as_const(start));
      start.pass(slice);
    }
  }

  ir::Fields fields() const override;
  std::size_t size_bytes() const;
  /// The share of the slots that each kind of index has, for people.
  std::string describe() const;

  std::int64_t rows = 0;
  std::int64_t cols;
  std::int64_t entries = 0;
  /// A list of columns that must grow makes room for this many at once.
  std::int64_t expected_slots = 0;
  std::vector<RowBlock> blocks;  ///< An extra one marks the end.
  std::vector<Slice> slices;
  /// For each row of a sorted block: its slice in the block times eight, plus its lane.
  std::vector<std::uint8_t> lanes;
  /// For each step, a bit for each lane that holds an entry. The others have a valid column all the same.
  std::vector<std::uint8_t> masks;
  std::vector<std::int32_t> diagonals;
  RawVector<std::uint16_t> near;
  RawVector<std::int32_t> far;
  std::vector<Piece> pieces;  ///< In CSR order.
  std::vector<std::int32_t> long_columns;

 private:
  std::vector<Slice> stencils_;              // recent diagonal slices, by a hash of their diagonals
  std::vector<std::int64_t> block_entries_;  // where those of each block begin in CSR order
};

}  // namespace plait::ops
