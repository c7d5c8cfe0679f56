#include "sparse/matrix/padded_rows.hpp"

namespace plait::sparse {
namespace {

/// One thread's scratch for the rows of a block.
class BlockReader {
 public:
  BlockReader(const Packed& own, std::span<const std::int64_t> border_rows, const HostMatrix& border)
      : own_(&own), pattern_(own.pattern.get()), border_rows_(border_rows), border_(&border) {}

  std::span<const PaddedRow> read(std::int64_t block) {
    read_slices(block);
    complete_rows(block);
    return std::span(rows_).first(pattern_->rows_in(block));
  }

 private:
  static constexpr int kLanes = ops::SlicedPattern::kLanes;
  static constexpr int kRows = ops::SlicedPattern::kBlockRows;

  const double* values_at(std::int64_t first, std::int64_t count, RawVector<double>& room) const {
    if (own_->dtype() == DType::float64) return own_->slots.values<double>().data() + first;
    const std::span narrow = own_->slots.values<float>().subspan(first, count);
    room.assign(narrow.begin(), narrow.end());
    return room.data();
  }

  [[gnu::flatten]] void read_slices(std::int64_t block) {
    ops::SlicedPattern::Cursor start = pattern_->blocks[block].start;
    const std::int64_t slots = pattern_->blocks[block + 1].start.slot - start.slot;
    const std::array row_in = pattern_->rows_by_lane(block);
    columns_.resize(slots);
    std::int32_t* columns = columns_.data();
    const double* values = values_at(start.slot, slots, values_);
    for (int first = 0; const ops::SlicedPattern::Slice& slice : pattern_->slices_of(block)) {
      const std::int64_t end = std::int64_t{slice.steps} * kLanes;
      for (int lane = 0; lane < kLanes; ++lane, ++first) {
        rows_[first] = {columns + (end > 0 ? lane : 0), values + (end > 0 ? lane : 0), end, kLanes,
                        static_cast<std::int32_t>(block * kRows + row_in[first])};
      }
      pattern_->with_columns(slice, start, [&](const auto& column_at) {
        for (std::int64_t step = 0; step < slice.steps; ++step) {
          std::array<std::int32_t, kLanes> own;  // which the compiler vectorises
          for (int lane = 0; lane < kLanes; ++lane) own[lane] = column_at(step, lane);
          std::memcpy(columns + step * kLanes, own.data(), sizeof own);
        }
      });
      columns += end;
      values += end;
      start.pass(slice);
    }
  }

  /// Long rows, and those with ghosts, have entries outside the slices.
  void complete_rows(std::int64_t block) {
    const auto& [start, first_piece, first_lane] = pattern_->blocks[block];
    std::span pieces = std::span(pattern_->pieces)
                           .subspan(first_piece, pattern_->blocks[block + 1].first_piece - first_piece);
    std::int64_t bordered = std::ranges::lower_bound(border_rows_, start.row) - border_rows_.begin();
    copies_.starts.resize(1);
    copies_.resize(0);
    copied_.clear();
    for (;;) {
      const std::int64_t end = start.row + kRows;
      const std::int64_t with_ghosts = bordered < std::ssize(border_rows_) ? border_rows_[bordered] : end;
      const std::int64_t index = std::min(pieces.empty() ? end : pieces.front().row, with_ghosts);
      if (index >= end) break;
      PaddedRow& row = rows_[first_lane ? pattern_->lanes[*first_lane + index % kRows] : index % kRows];
      if (with_ghosts != index && own_->dtype() == DType::float64) {
        // A long row has no entries in its slice, and its pieces lie end to end.
        const std::int64_t first = pieces.front().first;
        row = {&pattern_->long_columns[first], values_at(pattern_->first_long_slot() + first, 0, piece_), 0,
               1, row.index};
        for (; !pieces.empty() && pieces.front().row == index; pieces = pieces.subspan(1))
          row.end += pieces.front().count;
        continue;
      }
      row.for_each([&](std::int32_t column, double value) { copies_.add(column, value); });
      for (; !pieces.empty() && pieces.front().row == index; pieces = pieces.subspan(1)) {
        const auto [own, count, first] = pieces.front();
        const std::int64_t at = copies_.entries();
        copies_.resize(at + count);
        std::copy_n(&pattern_->long_columns[first], count, &copies_.columns[at]);
        std::copy_n(values_at(pattern_->first_long_slot() + first, count, piece_), count,
                    &copies_.values[at]);
      }
      if (with_ghosts == index) {
        border_->for_each_in(bordered++, [&](std::int32_t ghost, double value) {
          copies_.add(pattern_->cols + ghost, value);
        });
      }
      copies_.end_row();
      copied_.push_back(&row);
    }
    for (std::size_t i = 0; i < copied_.size(); ++i) {
      const std::int64_t first = copies_.starts[i];
      *copied_[i] = {copies_.columns.data() + first, copies_.values.data() + first,
                     copies_.starts[i + 1] - first, 1, copied_[i]->index};
    }
  }

  const Packed* own_;
  const ops::SlicedPattern* pattern_;
  std::span<const std::int64_t> border_rows_;
  const HostMatrix* border_;
  std::array<PaddedRow, kRows> rows_;  // by lane
  RawVector<std::int32_t> columns_;
  // For float32.
  RawVector<double> values_;
  RawVector<double> piece_;
  HostMatrix copies_;
  std::vector<PaddedRow*> copied_;
};

}  // namespace

void for_each_row_block(const Packed& own, const Share* share, const Workers& workers,
                        const std::function<void(std::span<const PaddedRow>)>& visit) {
  const HostMatrix border = share != nullptr ? unpack(share->border) : HostMatrix();
  for_each_run_of_blocks(*own.pattern, workers, [&](std::int64_t first, std::int64_t end) {
    BlockReader reader(own, share != nullptr ? share->border_rows : std::span<const std::int64_t>(), border);
    for (std::int64_t block = first; block < end; ++block) visit(reader.read(block));
  });
}

std::vector<double> diagonal_of(const Packed& matrix, const Workers& workers, bool is_complex) {
  std::vector<double> diagonal(matrix.rows());
  for_each_row(matrix, nullptr, workers, [&](const PaddedRow& row) {
    double sum = 0;
    // A complex entry's parts are the first column of its block.
    row.for_each([&, own = is_complex ? row.index & ~1 : row.index](std::int32_t column, double value) {
      sum += if_so(column == own, value);
    });
    diagonal[row.index] = sum;
  });
  return diagonal;
}

}  // namespace plait::sparse
