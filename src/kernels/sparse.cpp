// Sparse products. The order of each sum depends only on the pattern.
#include "kernels/sparse.hpp"

#include "base/memory.hpp"
#include "kernels/fetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sparse.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using Pattern = ops::SlicedPattern;
constexpr int kSliceRows = Pattern::kLanes;

/// One core's own prefetcher keeps too few lines in flight. Much further ahead, this gets in its way.
constexpr std::size_t kBytesAhead = 640;

template <class T>
HWY_INLINE void multiply_diagonals(const T* slots, const std::int32_t* diagonals, int steps, const T* x,
                                   std::int64_t row, T* sums) {
  const hn::CappedTag<T, kSliceRows> d;
  constexpr int kWidth = hn::MaxLanes(decltype(d)());
  hn::Vec<decltype(d)> parts[kSliceRows / kWidth];
  PLAIT_UNROLL for (auto& part : parts) part = hn::Zero(d);
  for (int step = 0; step < steps; ++step, slots += kSliceRows) {
    fetch(slots, kBytesAhead);
    const T* near = x + (row + diagonals[step]);
    PLAIT_UNROLL for (int i = 0; i < kSliceRows / kWidth; ++i) parts[i] =
        hn::MulAdd(hn::LoadU(d, slots + i * kWidth), hn::LoadU(d, near + i * kWidth), parts[i]);
  }
  PLAIT_UNROLL for (int i = 0; i < kSliceRows / kWidth; ++i) hn::StoreU(parts[i], d, sums + i * kWidth);
}

/// Scalar loads are as quick as gather instructions where those are good, and far quicker where they are not.
template <bool kScattered = false, class T, class Column>
HWY_INLINE void multiply_gathered(const T* slots, const Column* columns, std::int64_t steps, const T* x,
                                  T* sums) {
  T lanes[kSliceRows] = {};
  for (std::int64_t step = 0; step < steps; ++step, slots += kSliceRows, columns += kSliceRows) {
    fetch(slots, kBytesAhead);
    fetch(columns, kBytesAhead);
    if constexpr (kScattered) {
      PLAIT_UNROLL for (int lane = 0; lane < kSliceRows; ++lane) fetch(x + columns[kEntriesAhead + lane], 0);
    }
    PLAIT_UNROLL for (int lane = 0; lane < kSliceRows; ++lane) lanes[lane] += slots[lane] * x[columns[lane]];
  }
  PLAIT_UNROLL for (int lane = 0; lane < kSliceRows; ++lane) sums[lane] = lanes[lane];
}

template <class T>
void pieces_times_vector(const SparseMatrix<T>& matrix, std::int64_t first, std::int64_t end, const T* x,
                         T* sums) {
  const Pattern& pattern = *matrix.pattern;
  for (std::int64_t index = first; index < end; ++index) {
    const Pattern::Piece& piece = pattern.pieces[index];
    const T* slots = matrix.slots + pattern.first_long_slot() + piece.first;
    const std::int32_t* columns = &pattern.long_columns[piece.first];
    T lanes[kSliceRows];
    if (piece.first + piece.count + kEntriesAhead <= matrix.scattered_long) {
      multiply_gathered<true>(slots, columns, piece.count / kSliceRows, x, lanes);
    } else {
      multiply_gathered(slots, columns, piece.count / kSliceRows, x, lanes);
    }
    T sum = ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) + ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]));
    for (int at = piece.count / kSliceRows * kSliceRows; at < piece.count; ++at)
      sum += slots[at] * x[columns[at]];
    sums[index] = sum;
  }
}

template <class T>
HWY_INLINE bool has_nan(const T* values, std::int64_t count) {
  auto found = hn::FirstN(Tag<T>(), 0);
  for_each_vector<T>(count, [&](std::int64_t i, auto lanes)
                                PLAIT_INLINE { found = hn::Or(found, hn::IsNaN(load(values + i, lanes))); });
  return !hn::AllFalse(Tag<T>(), found);
}

/// Padding times an infinity or NaN of x is NaN, in a row that should never have seen it.
template <class T>
HWY_NOINLINE void redo_without_padding(const SparseMatrix<T>& matrix, std::int64_t block, const T* x,
                                       T* sums) {
  Pattern::Cursor at = matrix.pattern->blocks[block].start;
  for (const Pattern::Slice& slice : matrix.pattern->slices_of(block)) {
    for (int lane = 0; lane < kSliceRows; ++lane, ++sums) {
      if (!std::isnan(*sums)) continue;
      *sums = 0;
      matrix.pattern->for_each_in_lane(slice, at, lane, [&](std::int64_t column, std::int64_t slot) {
        *sums += matrix.slots[slot] * x[column];
      });
    }
    at.pass(slice);
  }
}

template <class T>
void block_times_vector(const SparseMatrix<T>& matrix, std::int64_t block, const T* x, const T* piece_sums,
                        T* y) {
  const Pattern& pattern = *matrix.pattern;
  const auto& [start, first_piece, first_lane] = pattern.blocks[block];
  const int rows = pattern.rows_in(block);
  T by_lane[Pattern::kBlockRows];
  T* const sums = first_lane || rows < Pattern::kBlockRows ? by_lane : y;

  const T* slots = matrix.slots + start.slot;
  const std::int32_t* repeats = matrix.repeats + block * Pattern::kBlockSlices;
  const std::uint16_t* near = pattern.near.data() + start.near;
  const std::int32_t* far = pattern.far.data() + start.far;
  const bool is_scattered = pattern.blocks[block + 1].start.far + kEntriesAhead <= matrix.scattered_far;
  T* next = sums;
  for (const auto [base, steps, index] : pattern.slices_of(block)) {
    const T* values = slots - std::int64_t{*repeats++} * kSliceRows;
    if (index == Pattern::Index::diagonal) {
      multiply_diagonals(values, pattern.diagonals.data() + base, steps, x, start.row + (next - sums), next);
    } else if (index == Pattern::Index::near) {
      multiply_gathered(values, std::exchange(near, near + steps * kSliceRows), steps, x + base, next);
    } else if (is_scattered) {
      multiply_gathered<true>(values, std::exchange(far, far + steps * kSliceRows), steps, x, next);
    } else {
      multiply_gathered(values, std::exchange(far, far + steps * kSliceRows), steps, x, next);
    }
    slots += steps * kSliceRows;
    next += kSliceRows;
  }
  // Memory would be idle until the next block.
  for (std::size_t ahead = kBytesAhead; repeats[-1] == 0 && ahead < 2 * kBytesAhead; ahead += kAlignment)
    fetch(slots, ahead);
  if (has_nan(sums, next - sums)) redo_without_padding(matrix, block, x, sums);

  if (first_lane) {
    const std::uint8_t* lanes = &pattern.lanes[*first_lane];
    for (int row = 0; row < rows; ++row) y[row] = by_lane[lanes[row]];
  } else if (sums != y) {
    copy_elements(sums, y, rows);
  }
  for (std::int64_t piece = first_piece; piece < pattern.blocks[block + 1].first_piece; ++piece)
    y[pattern.pieces[piece].row % Pattern::kBlockRows] += piece_sums[piece];
}

/// y = the sum of rows of x, each times its entry. `for_each_entry` lists them, once for each group of
/// columns.
template <class T, class Entries>
HWY_INLINE void mix_rows(const Entries& for_each_entry, const T* slots, Rows<const T> x, std::int64_t width,
                         T* y) {
  std::int64_t done = 0;
  const auto take = [&]<int kVectors>(auto d) PLAIT_INLINE {
    constexpr std::int64_t kStep = hn::MaxLanes(decltype(d)());
    for (; done + kVectors * kStep <= width; done += kVectors * kStep) {
      hn::Vec<decltype(d)> sums[kVectors];
      PLAIT_UNROLL for (auto& sum : sums) sum = hn::Zero(d);
      for_each_entry([&](std::int64_t column, std::int64_t slot) PLAIT_INLINE {
        PLAIT_UNROLL for (int i = 0; i < kVectors; ++i) sums[i] =
            hn::MulAdd(hn::Set(d, slots[slot]), hn::LoadU(d, x.at(column, done + i * kStep)), sums[i]);
      });
      PLAIT_UNROLL for (int i = 0; i < kVectors; ++i) hn::StoreU(sums[i], d, y + done + i * kStep);
    }
  };
  take.template operator()<4>(Tag<T>());
  take.template operator()<1>(Tag<T>());
  take.template operator()<1>(hn::CappedTag<T, 2>());
  take.template operator()<1>(hn::CappedTag<T, 1>());
}

template <class T>
void pieces_times_rows(const SparseMatrix<T>& matrix, std::int64_t first, std::int64_t end, Rows<const T> x,
                       std::int64_t width, Rows<T> sums) {
  const Pattern& pattern = *matrix.pattern;
  for (std::int64_t index = first; index < end; ++index) {
    const Pattern::Piece& piece = pattern.pieces[index];
    const auto entries = [&](const auto& visit) PLAIT_INLINE {
      for (std::int64_t at = piece.first; at < piece.first + piece.count; ++at)
        visit(pattern.long_columns[at], at);
    };
    mix_rows(entries, matrix.slots + pattern.first_long_slot(), x, width, sums.at(index));
  }
}

/// `kRows` rows of a slice times a block of 1 or 2 vectors' width. The second vector overlaps the first as
/// far as it must, so that no width needs partial loads.
template <int kVectors, int kRows, class D, class T, class Columns>
HWY_INLINE void mix_lanes(D d, const T* slots, const Columns& column_at, int first_lane, std::int64_t steps,
                          Rows<const T> x, std::int64_t width, T* const* y, std::int64_t first_column) {
  const std::int64_t offsets[] = {0, width - static_cast<std::int64_t>(hn::MaxLanes(d))};
  hn::Vec<D> sums[kRows * kVectors];
  PLAIT_UNROLL for (auto& sum : sums) sum = hn::Zero(d);
  for (std::int64_t step = 0; step < steps; ++step, slots += kSliceRows) {
    fetch(slots, kBytesAhead);
    PLAIT_UNROLL for (int lane = 0; lane < kRows; ++lane) {
      const T* const row = x.at(column_at(step, first_lane + lane), first_column);
      const auto value = hn::Set(d, slots[first_lane + lane]);
      PLAIT_UNROLL for (int i = 0; i < kVectors; ++i) sums[lane * kVectors + i] =
          hn::MulAdd(value, hn::LoadU(d, row + offsets[i]), sums[lane * kVectors + i]);
    }
  }
  PLAIT_UNROLL for (int at = kRows * kVectors - 1; at >= 0; --at)
      hn::StoreU(sums[at], d, y[first_lane + at / kVectors] + first_column + offsets[at % kVectors]);
}

/// The slices of a block, times up to two vectors' worth of the columns of x.
template <int kVectors, int kVectorLanes, class T>
void mix_slices(const SparseMatrix<T>& matrix, std::int64_t block, Rows<const T> x, std::int64_t first,
                std::int64_t width, T* const* y) {
  constexpr int kRows = kSliceRows * kVectors < kRegisters ? kSliceRows : kSliceRows / 2;
  const Pattern& pattern = *matrix.pattern;
  Pattern::Cursor at = pattern.blocks[block].start;
  for (const Pattern::Slice& slice : pattern.slices_of(block)) {
    pattern.with_columns(slice, at, [&](const auto& column_at) HWY_ATTR {
      for (int lane = kSliceRows - kRows; lane >= 0; lane -= kRows) {
        mix_lanes<kVectors, kRows>(hn::CappedTag<T, kVectorLanes>(), matrix.slots + at.slot, column_at, lane,
                                   slice.steps, x, width, y, first);
      }
    });
    at.pass(slice);
    y += kSliceRows;
  }
}

/// Takes the widest vectors that `width` columns fill.
template <int kVectorLanes, class T>
void mix_columns(const SparseMatrix<T>& matrix, std::int64_t block, Rows<const T> x, std::int64_t first,
                 std::int64_t width, T* const* y) {
  if constexpr (kVectorLanes > 2) {
    if (width < kVectorLanes) return mix_columns<kVectorLanes / 2>(matrix, block, x, first, width, y);
  }
  (width == kVectorLanes ? mix_slices<1, kVectorLanes, T> : mix_slices<2, kVectorLanes, T>)(matrix, block, x,
                                                                                            first, width, y);
}

template <class T>
void block_times_rows(const SparseMatrix<T>& matrix, std::int64_t block, Rows<const T> x, std::int64_t width,
                      Rows<const T> piece_sums, Rows<T> y) {
  const Pattern& pattern = *matrix.pattern;
  const int rows = pattern.rows_in(block);
  const std::array row_in = pattern.rows_by_lane(block);
  // A lane past the last row has no entries. It writes to that of the slice's first lane, which comes after
  // it.
  T* by_lane[Pattern::kBlockRows];
  for (int lane = 0; lane < Pattern::kBlockRows; ++lane)
    by_lane[lane] = y.at(row_in[lane < rows ? lane : lane / kSliceRows * kSliceRows]);
  for (std::int64_t first = 0; first < width; first += 2 * kLanes<T>) {
    // One column that is left over takes the one before it along.
    const std::int64_t count = std::clamp<std::int64_t>(width - first, 2, 2 * kLanes<T>);
    mix_columns<kLanes<T>>(matrix, block, x, std::min(first, width - count), count, by_lane);
  }

  if (has_nan(y.data, rows * width)) {
    const Pattern::Rows reader(pattern, block);
    for (int row = 0; row < rows; ++row) {
      if (!has_nan(y.at(row), width)) continue;
      // As in `redo_without_padding`. A long row has only padding here.
      std::fill_n(y.at(row), width, 0);
      reader.for_each(block * Pattern::kBlockRows + row, [&](std::int64_t column, std::int64_t slot) {
        for (std::int64_t k = 0; k < width && slot < pattern.first_long_slot(); ++k)
          *y.at(row, k) += matrix.slots[slot] * *x.at(column, k);
      });
    }
  }
  for (std::int64_t piece = pattern.blocks[block].first_piece; piece < pattern.blocks[block + 1].first_piece;
       ++piece) {
    T* sums = y.at(pattern.pieces[piece].row % Pattern::kBlockRows);
    for (std::int64_t k = 0; k < width; ++k) sums[k] += *piece_sums.at(piece, k);
  }
}

/// A vector holds up to `kRows` rows of a block's column. Lanes past the block's height hold parts of the
/// next column, and are never stored. `kWidth` is that of the blocks, or 0 for any.
template <int kRows, int kWidth, class T>
void multiply_bsr(const ops::BlockPattern& pattern, std::int64_t first, std::int64_t end, const T* values,
                  const T* x, T* y) {
  const hn::CappedTag<T, kRows> d;
  constexpr int kStep = hn::MaxLanes(decltype(d)());
  const std::int64_t height = pattern.height;
  const std::int64_t width = kWidth > 0 ? kWidth : pattern.width;
  const std::int32_t* const columns = pattern.columns.data();
  for (std::int64_t row = first; row < end; ++row) {
    for (std::int64_t top = 0; top < height; top += kStep) {
      // Three sums hide the latency of the additions.
      hn::Vec<decltype(d)> sums[] = {hn::Zero(d), hn::Zero(d), hn::Zero(d)};
      const T* block = values + pattern.starts[row] * height * width + top;
      for (std::int64_t at = pattern.starts[row]; at < pattern.starts[row + 1]; ++at) {
        const T* const part = x + columns[at] * width;
        for (std::size_t line = 0; line < kRows * width * sizeof(T); line += kAlignment)
          fetch(block, 2 * kBytesAhead + line);
        PLAIT_UNROLL for (int j = 0; j < width; ++j, block += height) {
          auto& sum = sums[kWidth > 0 ? j % 3 : 0];
          sum = hn::MulAdd(hn::LoadU(d, block), hn::Set(d, part[j]), sum);
        }
      }
      const auto total = hn::Add(hn::Add(sums[0], sums[1]), sums[2]);
      if (T* const into = y + row * height + top; top + kStep <= height) {
        hn::StoreU(total, d, into);
      } else {
        store_part(d, total, into, height - top);
      }
    }
  }
}

template <class T>
void bsr_times_vector(const ops::BlockPattern& pattern, std::int64_t first, std::int64_t end, const T* values,
                      const T* x, T* y) {
  const auto run = [&]<int kWidth>() {
    (pattern.height <= 4
         ? multiply_bsr<4, kWidth, T>
         : multiply_bsr<ops::BlockPattern::kPadding, kWidth, T>)(pattern, first, end, values, x, y);
  };
  if (pattern.width == 2) return run.template operator()<2>();
  if (pattern.width == 3) return run.template operator()<3>();
  if (pattern.width == 6) return run.template operator()<6>();
  run.template operator()<0>();
}

template <class T>
SparseKernels<T> table() {
  return {pieces_times_vector<T>, block_times_vector<T>, pieces_times_rows<T>, block_times_rows<T>,
          bsr_times_vector<T>};
}

PerType<SparseKernels> sparse_tables() { return {table<float>(), table<double>()}; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(sparse_tables);
PerType<SparseKernels> sparse_kernels() { return HWY_DYNAMIC_DISPATCH(sparse_tables)(); }

}  // namespace plait::cpu
#endif
