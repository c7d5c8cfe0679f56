// A product's time is the bytes that it reads, so each block takes the arrangement with the fewest.
#include "ops/sliced_pattern.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <limits>
#include <numeric>

#include "base/shape.hpp"
#include "ops/tables.hpp"

namespace plait::ops {
namespace {

using Row = std::span<const std::int32_t>;
constexpr int kLanes = SlicedPattern::kLanes;
constexpr int kBlockRows = SlicedPattern::kBlockRows;
using Lanes = std::span<const Row, kLanes>;

// These are the bytes that one step takes, with float64 values.
constexpr std::int64_t kDiagonalStepBytes = kLanes * 8 + 4;  // at most
constexpr std::int64_t kGatherStepBytes = kLanes * (8 + 2);
constexpr std::int64_t kLongEntryBytes = 8 + 4;
/// A piece costs about as much as this many slots.
constexpr std::int64_t kPieceSlots = 16;

std::int64_t longest(Lanes lanes) {
  std::int64_t most = 0;
#pragma GCC unroll 8
  for (const Row& row : lanes) most = std::max(most, std::ssize(row));
  return most;
}

/// Whether each row is the one before it, a column further on, as in the interior of a grid.
bool are_shifted(Lanes lanes) {
  const std::size_t length = lanes[0].size();
  std::size_t unlike = 0;
#pragma GCC unroll 8
  for (const Row& row : lanes) unlike |= row.size() ^ length;
  if (unlike != 0) return false;
  for (std::size_t step = 0; step < length; ++step) {
    std::int32_t differences = 0;
#pragma GCC unroll 8
    for (int lane = 1; lane < kLanes; ++lane) differences |= (lanes[lane][step] - lane) ^ lanes[0][step];
    if (differences != 0) return false;
  }
  return true;
}

/// A quick test that most slices of an unstructured mesh fail: some rows begin, or end, on the diagonal of
/// the row before. Nearly all do where diagonals would take fewer bytes.
bool have_common_diagonals(Lanes lanes) {
  int common = 0;
  for (int lane = 1; lane < kLanes; ++lane) {
    const Row row = lanes[lane];
    const Row before = lanes[lane - 1];
    if (row.empty() || before.empty()) return true;
    common += (row.front() - before.front() == 1 ? 1 : 0) + (row.back() - before.back() == 1 ? 1 : 0);
  }
  return common >= kLanes / 2;
}

/// Calls `visit(first_column, mask)` for each diagonal that the rows have entries on. Returns false as soon
/// as they are sure to be too many, or one leaves the matrix.
template <class Visit>
bool merge_diagonals(Lanes lanes, std::int64_t cols, const Visit& visit) {
  if (are_shifted(lanes)) {
    for (const std::int32_t first : lanes[0]) visit(first, std::uint8_t{0xff});
    return true;
  }
  if (!have_common_diagonals(lanes)) return false;
  constexpr std::int64_t kDone = std::numeric_limits<std::int64_t>::max();
  std::array<std::size_t, kLanes> next{};
  std::int64_t steps_left = std::min<std::int64_t>(longest(lanes) * kGatherStepBytes / kDiagonalStepBytes,
                                                   SlicedPattern::kMostSteps);
  for (;; --steps_left) {
    std::array<std::int64_t, kLanes> heads;
    std::int64_t first = kDone;
    std::size_t most_left = 0;  // in any row, which takes a step for each
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane) {
      heads[lane] = next[lane] < lanes[lane].size() ? lanes[lane][next[lane]] - lane : kDone;
      first = std::min(first, heads[lane]);
      most_left = std::max(most_left, lanes[lane].size() - next[lane]);
    }
    if (most_left == 0) return true;
    if (std::cmp_greater(most_left, steps_left) || first < 0 || first + kLanes > cols) return false;
    unsigned mask = 0;
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane) {
      mask |= heads[lane] == first ? 1U << lane : 0;
      next[lane] += heads[lane] == first ? 1 : 0;
    }
    visit(static_cast<std::int32_t>(first), static_cast<std::uint8_t>(mask));
  }
}

/// An assignment of a block's rows to lanes.
struct Arrangement {
  std::array<Row, kBlockRows> lanes{};
  std::array<std::uint8_t, kBlockRows> lane_of{};
  std::array<bool, kBlockRows> is_long{};
  bool is_sorted = false;
  std::int64_t bytes = 0;

  Lanes slice(int index) const { return Lanes(&lanes[index * kLanes], kLanes); }
};

/// Sorts the rows longest first, and leaves out those that are far longer than the rest of their slice.
Arrangement by_length(std::span<const Row> rows) {
  const int count = static_cast<int>(rows.size());
  std::array<std::uint64_t, kBlockRows + kLanes> keys{};  // the length, then the row, counted backwards
  // A counting sort, in which the long rows share the first class.
  constexpr std::size_t kClasses = 128;
  const auto class_of = [&](int row) { return kClasses - 1 - std::min(rows[row].size(), kClasses - 1); };
  std::array<int, kClasses + 1> next{};
  for (int row = 0; row < count; ++row) ++next[class_of(row) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (int row = 0; row < count; ++row)
    keys[next[class_of(row)]++] = (rows[row].size() + 1) * kBlockRows - 1 - row;
  std::sort(keys.begin(), keys.begin() + next[0], std::greater());
  const auto length = [&](int rank) { return static_cast<std::int64_t>(keys[rank] / kBlockRows); };

  Arrangement sorted{.is_sorted = true, .bytes = kBlockRows};
  for (int rank = 0, front = 0, back = count; rank < count; ++rank) {
    const int row = kBlockRows - 1 - static_cast<int>(keys[rank] % kBlockRows);
    if (front % kLanes == 0) {
      std::int64_t zeros = 0;
      for (int lane = 1; lane < kLanes; ++lane) zeros += length(rank) - length(rank + lane);
      sorted.is_long[row] = zeros > kPieceSlots + length(rank) || length(rank) > SlicedPattern::kMostSteps;
      sorted.bytes += sorted.is_long[row] ? (kPieceSlots + length(rank)) * kLongEntryBytes
                                          : length(rank) * kGatherStepBytes;
    }
    sorted.lane_of[row] = static_cast<std::uint8_t>(sorted.is_long[row] ? --back : front++);
    if (!sorted.is_long[row]) sorted.lanes[sorted.lane_of[row]] = rows[row];
  }
  return sorted;
}

Arrangement arrange(std::span<const Row> rows, std::int64_t cols) {
  Arrangement natural;
  std::ranges::copy(rows, natural.lanes.begin());
  const int slices = static_cast<int>(ceil_div(std::ssize(rows), kLanes));
  std::int64_t entries = 0;
  std::int64_t slots = 0;
  for (const Row& row : rows) entries += std::ssize(row);
  for (int slice = 0; slice < slices; ++slice) {
    const std::int64_t steps = longest(natural.slice(slice));
    if (steps > SlicedPattern::kMostSteps) return by_length(rows);
    slots += steps * kLanes;
  }
  if (slots <= entries + entries / 16) return natural;  // sorting would gain too little

  for (int slice = 0; slice < slices; ++slice) {
    std::int64_t steps = 0;
    const bool is_diagonal = merge_diagonals(natural.slice(slice), cols, [&](auto, auto) { ++steps; });
    natural.bytes +=
        is_diagonal ? steps * kDiagonalStepBytes : longest(natural.slice(slice)) * kGatherStepBytes;
  }
  const Arrangement sorted = by_length(rows);
  return sorted.bytes < natural.bytes ? sorted : natural;
}

using Stencils = std::vector<SlicedPattern::Slice>;
constexpr std::size_t kStencils = 256;

/// `slice` is the last in `diagonals`. If an earlier one has the same, it gives up its own.
SlicedPattern::Slice share_diagonals(std::vector<std::int32_t>& diagonals, SlicedPattern::Slice slice,
                                     Stencils& stencils) {
  const auto list = [&](const SlicedPattern::Slice& of) {
    return std::span(diagonals).subspan(of.base, of.steps);
  };
  std::uint32_t hash = 0;
  for (const std::int32_t diagonal : list(slice)) hash = (hash + diagonal + 1) * 0x9e3779b1;
  SlicedPattern::Slice& known = stencils[hash >> 24];
  if (!std::ranges::equal(list(known), list(slice))) return known = slice;
  diagonals.resize(slice.base);
  return known;
}

/// Whether the rows are full, and have the diagonals of the last slice, as nearly all of a grid's do.
bool are_like_last_slice(const SlicedPattern& pattern, Lanes lanes) {
  if (pattern.slices.empty()) return false;
  const auto [base, steps, index] = pattern.slices.back();
  if (index != SlicedPattern::Index::diagonal || steps != lanes[0].size()) return false;
  const std::int64_t first_row = std::ssize(pattern.slices) * kLanes;
  for (int step = 0; step < steps; ++step) {
    if (lanes[0][step] != first_row + pattern.diagonals[base + step]) return false;
  }
  return are_shifted(lanes);
}

bool add_diagonal_slice(SlicedPattern& pattern, Lanes lanes, Stencils& stencils) {
  if (are_like_last_slice(pattern, lanes)) {
    pattern.slices.push_back(pattern.slices.back());
    pattern.masks.insert(pattern.masks.end(), lanes[0].size(), 0xff);
    return true;
  }
  const std::int64_t base = std::ssize(pattern.diagonals);
  const std::int64_t first_row = std::ssize(pattern.slices) * kLanes;
  const std::size_t masks = pattern.masks.size();
  const auto add_step = [&](std::int32_t first, std::uint8_t mask) {
    pattern.diagonals.push_back(static_cast<std::int32_t>(first - first_row));
    pattern.masks.push_back(mask);
  };
  if (std::in_range<std::int32_t>(base) && merge_diagonals(lanes, pattern.cols, add_step)) {
    const auto steps = static_cast<std::uint16_t>(pattern.masks.size() - masks);
    pattern.slices.push_back(
        share_diagonals(pattern.diagonals,
                        {static_cast<std::int32_t>(base), steps, SlicedPattern::Index::diagonal}, stencils));
    return true;
  }
  pattern.diagonals.resize(base);
  pattern.masks.resize(masks);
  return false;
}

/// Appends the columns of each step, less `base`. Padding has the column `least`.
template <class Column>
void add_columns(RawVector<Column>& list, Lanes lanes, std::int32_t least, std::int32_t base,
                 std::size_t expected) {
  const std::size_t first = list.size();
  const std::size_t steps = longest(lanes);
  if (first + steps * kLanes > list.capacity()) list.reserve(std::max(expected, 2 * first));
  list.resize(first + steps * kLanes);
  std::size_t full = steps;
  for (const Row& row : lanes) full = std::min(full, row.size());
  Column* into = list.data() + first;
  for (std::size_t step = 0; step < full; ++step) {
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane) *into++ = static_cast<Column>(lanes[lane][step] - base);
  }
  for (std::size_t step = full; step < steps; ++step) {
    for (const Row& row : lanes)
      *into++ = static_cast<Column>((step < row.size() ? row[step] : least) - base);
  }
}

void add_gather_slice(SlicedPattern& pattern, Lanes lanes) {
  std::int32_t least = std::numeric_limits<std::int32_t>::max();
  std::int32_t most = 0;
  for (const Row& row : lanes) {
    if (row.empty()) continue;
    least = std::min(least, row.front());
    most = std::max(most, row.back());
  }
  const bool is_near = most - least <= std::numeric_limits<std::uint16_t>::max();
  const auto steps = static_cast<std::uint16_t>(longest(lanes));
  if (is_near) {
    add_columns(pattern.near, lanes, least, least, pattern.expected_slots);
  } else {
    add_columns(pattern.far, lanes, least, 0, pattern.expected_slots);
  }
  pattern.masks.resize(pattern.masks.size() + steps, 0xff);
  const std::span masks = std::span(pattern.masks).last(steps);
  for (int lane = 0; lane < kLanes; ++lane) {
    for (std::size_t step = lanes[lane].size(); step < steps; ++step) masks[step] &= ~(1U << lane);
  }
  pattern.slices.push_back(
      {is_near ? least : 0, steps, is_near ? SlicedPattern::Index::near : SlicedPattern::Index::far});
}

void add_long_row(SlicedPattern& pattern, std::int64_t row, Row columns) {
  for (std::int64_t done = 0; done < std::ssize(columns); done += SlicedPattern::kMostSteps) {
    const std::int64_t count = std::min<std::int64_t>(SlicedPattern::kMostSteps, std::ssize(columns) - done);
    pattern.pieces.push_back({static_cast<std::int32_t>(row), static_cast<std::int32_t>(count),
                              std::ssize(pattern.long_columns) + done});
  }
  pattern.long_columns.insert(pattern.long_columns.end(), columns.begin(), columns.end());
}

void begin_block(SlicedPattern& pattern) {
  pattern.blocks.push_back({{std::ssize(pattern.masks) * kLanes, std::ssize(pattern.slices) * kLanes,
                             std::ssize(pattern.near), std::ssize(pattern.far)},
                            std::ssize(pattern.pieces),
                            std::nullopt});
}

void add_block(SlicedPattern& pattern, std::int64_t first_row, std::span<const Row> rows,
               Stencils& stencils) {
  const Arrangement arrangement = arrange(rows, pattern.cols);
  begin_block(pattern);
  if (arrangement.is_sorted) {
    pattern.blocks.back().first_lane = std::ssize(pattern.lanes);
    pattern.lanes.insert(pattern.lanes.end(), arrangement.lane_of.begin(),
                         arrangement.lane_of.begin() + std::ssize(rows));
  }
  for (int slice = 0; slice * kLanes < std::ssize(rows); ++slice) {
    if (!add_diagonal_slice(pattern, arrangement.slice(slice), stencils))
      add_gather_slice(pattern, arrangement.slice(slice));
  }
  for (int row = 0; row < std::ssize(rows); ++row) {
    if (arrangement.is_long[row]) add_long_row(pattern, first_row + row, rows[row]);
  }
}

template <class Pattern, class Visit>
void for_each_list(Pattern& pattern, const Visit& visit) {
  const auto each = [&](auto&... lists) { (visit(lists), ...); };
  each(pattern.blocks, pattern.slices, pattern.lanes, pattern.masks, pattern.diagonals, pattern.near,
       pattern.far, pattern.pieces, pattern.long_columns);
}

}  // namespace

SlicedPattern::SlicedPattern(std::int64_t column_count) : cols(column_count), stencils_(kStencils) {
  begin_block(*this);
}

SlicedPattern::SlicedPattern(const CsrPattern& csr) : SlicedPattern(csr.cols) {
  expected_slots = std::ssize(csr.columns) * 5 / 4;
  append(csr);
  stencils_ = Stencils();
}

void SlicedPattern::append(const CsrPattern& csr) {
  blocks.pop_back();
  std::array<Row, kBlockRows> block_rows;
  for (std::int64_t first = 0; first < csr.rows(); first += kBlockRows) {
    const std::int64_t count = std::min<std::int64_t>(kBlockRows, csr.rows() - first);
    for (int row = 0; row < count; ++row) block_rows[row] = csr.row(first + row);
    block_entries_.push_back(entries + csr.starts[first]);
    add_block(*this, rows + first, std::span(block_rows).first(count), stencils_);
  }
  begin_block(*this);
  rows += csr.rows();
  entries += std::ssize(csr.columns);
}

std::array<std::uint8_t, kBlockRows> SlicedPattern::rows_by_lane(std::int64_t block) const {
  std::array<std::uint8_t, kBlockRows> row_in;
  std::iota(row_in.begin(), row_in.end(), 0);
  if (!blocks[block].first_lane) return row_in;
  for (std::uint8_t row = 0;
       const std::uint8_t lane : std::span(lanes).subspan(*blocks[block].first_lane, rows_in(block)))
    row_in[lane] = row++;
  return row_in;
}

std::array<std::int64_t, kBlockRows> SlicedPattern::row_starts(std::int64_t block) const {
  const std::array<std::uint8_t, kBlockRows> row_in = rows_by_lane(block);
  std::array<std::int64_t, kBlockRows> starts{};
  const std::uint8_t* mask = masks.data() + blocks[block].start.slot / kLanes;
  for (int first = 0; const Slice& slice : slices_of(block)) {
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane) starts[row_in[first + lane]] = slice.steps;
    for (const std::uint8_t* end = mask + slice.steps; mask < end; ++mask) {
      for (unsigned gaps = *mask ^ 0xffU; gaps != 0; gaps &= gaps - 1)
        --starts[row_in[first + std::countr_zero(gaps)]];
    }
    first += kLanes;
  }
  for (std::int64_t index = blocks[block].first_piece; index < blocks[block + 1].first_piece; ++index)
    starts[pieces[index].row % kBlockRows] += pieces[index].count;
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), block_entries_[block]);
  return starts;
}

SlicedPattern::Rows::Rows(const SlicedPattern& pattern, std::int64_t block)
    : pattern_(&pattern), slices_(pattern.slices_of(block)) {
  const auto& [start, first_piece, first_lane] = pattern.blocks[block];
  pieces_ =
      std::span(pattern.pieces).subspan(first_piece, pattern.blocks[block + 1].first_piece - first_piece);
  if (first_lane) lanes_ = &pattern.lanes[*first_lane];
  Cursor cursor = start;
  for (std::size_t slice = 0; slice < slices_.size(); ++slice) {
    starts_[slice] = cursor;
    cursor.pass(slices_[slice]);
  }
}

ir::Fields SlicedPattern::fields() const {
  const auto block_row = [](const RowBlock& block) {
    const auto& [slot, row, near_at, far_at] = block.start;
    return std::array{slot, row, near_at, far_at, block.first_piece, block.first_lane.value_or(-1)};
  };
  const auto slice_row = [](const Slice& slice) {
    return std::array<std::int64_t, 3>{slice.base, slice.steps, static_cast<std::int64_t>(slice.index)};
  };
  return {{"rows", rows},
          {"cols", cols},
          {"entries", entries},
          {"blocks", integer_table(blocks, block_row)},
          {"slices", integer_table(slices, slice_row)},
          {"lanes", bytes_table(lanes)},
          {"masks", bytes_table(masks)},
          {"diagonals", bytes_table(diagonals)},
          {"near", bytes_table(near)},
          {"far", bytes_table(far)},
          {"pieces", bytes_table(pieces)},
          {"long_columns", bytes_table(long_columns)}};
}

std::size_t SlicedPattern::size_bytes() const {
  std::size_t bytes = 0;
  for_each_list(*this, [&](const auto& list) { bytes += std::span(list).size_bytes(); });
  return bytes;
}

std::string SlicedPattern::describe() const {
  if (entries == 0) return "empty";
  const auto percent = [&](std::int64_t slots) {
    return 100 * static_cast<double>(slots) / static_cast<double>(slot_count());
  };
  std::vector<std::string> parts;
  for (const auto& [name, slots] :
       {std::pair{"diagonal slices", first_long_slot() - std::ssize(near) - std::ssize(far)},
        {"16-bit slices", std::ssize(near)},
        {"32-bit slices", std::ssize(far)},
        {"CSR pieces", std::ssize(long_columns)}}) {
    if (slots > 0) parts.push_back(fmt::format("{:.1f}% {}", percent(slots), name));
  }
  return fmt::format("{}; {:.1f}% padding", fmt::join(parts, ", "), percent(slot_count() - entries));
}

}  // namespace plait::ops
