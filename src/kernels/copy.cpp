// Strided copies, which also serve to transpose, broadcast and pack.
#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/copy.cpp"
#include <hwy/foreach_target.h>

#include "kernels/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR
/// Transposes 4 x 4 words of 32 bits. Pitches are in bytes.
HWY_INLINE void transpose_4x4(const std::byte* from, std::int64_t from_pitch, std::byte* into,
                              std::int64_t into_pitch) {
  const hn::FixedTag<std::uint8_t, 16> bytes;
  const hn::FixedTag<std::uint32_t, 4> words;
  hn::Vec<decltype(words)> rows[4];
  PLAIT_UNROLL for (int i = 0; i < 4; ++i) {
    rows[i] =
        hn::BitCast(words, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from + i * from_pitch)));
  }
  PLAIT_UNROLL for (int round = 0; round < 2; ++round) {
    const auto [a, b, c, d] = rows;
    rows[0] = hn::InterleaveLower(words, a, c);
    rows[1] = hn::InterleaveUpper(words, a, c);
    rows[2] = hn::InterleaveLower(words, b, d);
    rows[3] = hn::InterleaveUpper(words, b, d);
  }
  PLAIT_UNROLL for (int i = 0; i < 4; ++i) {
    hn::StoreU(hn::BitCast(bytes, rows[i]), bytes, reinterpret_cast<std::uint8_t*>(into + i * into_pitch));
  }
}

template <class Word>
HWY_INLINE Vec<Word> load_words(const std::byte* from, std::int64_t first) {
  return hn::BitCast(Tag<Word>(),
                     load(reinterpret_cast<const std::uint8_t*>(from) + first * std::int64_t{sizeof(Word)}));
}

/// From contiguous columns to contiguous rows, in blocks with `kSide` words each way: a vector, or else 4 of
/// 32 bits. The last block of each row and column overlaps the one before.
template <class Word, int kSide>
void transpose(Strided<const std::byte> from, Strided<std::byte> into, std::int64_t rows,
               std::int64_t columns) {
  const auto block = [&](std::int64_t row, std::int64_t column) PLAIT_INLINE {
    row = std::min(row, rows - kSide);
    column = std::min(column, columns - kSide);
    if constexpr (kSide == kLanes<Word>) {
      Vec<Word> square[kSide];
      PLAIT_UNROLL for (int i = 0; i < kSide; ++i) square[i] =
          load_words<Word>(from.data, row + (column + i) * from.column_stride);
      transpose_square<Word>(square);
      PLAIT_UNROLL for (int i = 0; i < kSide; ++i)
          store(square[i], reinterpret_cast<Word*>(into.data) + (row + i) * into.row_stride + column);
    } else {
      transpose_4x4(from.data + 4 * (row + column * from.column_stride), 4 * from.column_stride,
                    into.data + 4 * (row * into.row_stride + column), 4 * into.row_stride);
    }
  };
  // The side with the longer stride goes through in order, since its lines would not stay in the cache.
  if (from.column_stride > into.row_stride) {
    for (std::int64_t column = 0; column < columns; column += kSide) {
      for (std::int64_t row = 0; row < rows; row += kSide) block(row, column);
    }
  } else {
    for (std::int64_t row = 0; row < rows; row += kSide) {
      for (std::int64_t column = 0; column < columns; column += kSide) block(row, column);
    }
  }
}

/// From `kColumns` contiguous columns to rows that touch, as pictures and channel shuffles need. There is at
/// least a vector of rows.
template <int kColumns>
void interleave(Strided<const std::byte> from, std::byte* into, std::int64_t rows) {
  using Word = std::uint32_t;
  const Tag<Word> words;
  for (std::int64_t first = 0; first < rows; first += kLanes<Word>) {
    const std::int64_t row = std::min(first, rows - kLanes<Word>);
    const auto column = [&](int i) PLAIT_INLINE {
      return hn::BitCast(
          words, load(reinterpret_cast<const std::uint8_t*>(from.data) + 4 * (row + i * from.column_stride)));
    };
    Word* target = reinterpret_cast<Word*>(into) + row * kColumns;
    if constexpr (kColumns == 2) hn::StoreInterleaved2(column(0), column(1), words, target);
    if constexpr (kColumns == 3) hn::StoreInterleaved3(column(0), column(1), column(2), words, target);
    if constexpr (kColumns == 4)
      hn::StoreInterleaved4(column(0), column(1), column(2), column(3), words, target);
  }
}

/// Takes every `kStep`th word of each row, which has more than a vector of them. No load passes the last.
template <int kStep>
void decimate(Strided<const std::byte> from, Strided<std::byte> into, std::int64_t rows,
              std::int64_t columns) {
  using Word = std::uint32_t;
  const Tag<Word> words;
  const auto thirds = hn::Mul(hn::Iota(words, 0), splat<Word>(3));
  const auto lanes = hn::IndicesFromVec(words, hn::And(thirds, splat<Word>(kLanes<Word> - 1)));
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::byte* source = from.data + 4 * row * from.row_stride;
    Word* target = reinterpret_cast<Word*>(into.data) + row * into.row_stride;
    for (std::int64_t first = 0; first < columns - 1; first += kLanes<Word>) {
      const std::int64_t i = std::min(first, columns - 1 - kLanes<Word>);
      const auto part = [&](int v)
                            PLAIT_INLINE { return load_words<Word>(source, kStep * i + v * kLanes<Word>); };
      if constexpr (kStep == 2) {
        store(hn::ConcatEven(words, part(1), part(0)), target + i);
      } else {
        Vec<Word> picked = hn::TableLookupLanes(part(0), lanes);
        PLAIT_UNROLL for (int v = 1; v < 3; ++v) {
          picked = hn::IfThenElse(hn::FirstN(words, (v * kLanes<Word> + 2) / 3), picked,
                                  hn::TableLookupLanes(part(v), lanes));
        }
        store(picked, target + i);
      }
    }
    target[columns - 1] = plait::load<Word>(source, kStep * (columns - 1));
  }
}
#endif

/// From this many bytes memcpy is quicker, since it need not read the cache lines that it fills.
constexpr std::int64_t kLongRow = 1024;

template <class Word>
void copy(Strided<const std::byte> from, Strided<std::byte> into, std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t kBytes = sizeof(Word);
  const auto exchange_axes = [&] {
    std::swap(rows, columns);
    std::swap(from.row_stride, from.column_stride);
    std::swap(into.row_stride, into.column_stride);
  };
  if (into.row_stride == 1 && into.column_stride != 1 && rows > 1) exchange_axes();
#if HWY_TARGET != HWY_SCALAR
  if (kBytes == 4 && into.column_stride == 1 && into.row_stride == columns && from.row_stride == 1 &&
      rows >= kLanes<Word>) {
    if (columns == 2) return interleave<2>(from, into.data, rows);
    if (columns == 3) return interleave<3>(from, into.data, rows);
    if (columns == 4) return interleave<4>(from, into.data, rows);
  }
#endif
  if (into.column_stride == 1 && columns >= 4) {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (kBytes >= 4) {
      if (from.row_stride == 1 && from.column_stride > 1) {
        if (std::min(rows, columns) >= kLanes<Word>)
          return transpose<Word, kLanes<Word>>(from, into, rows, columns);
        if (kBytes == 4 && rows >= 4) return transpose<std::uint32_t, 4>(from, into, rows, columns);
      }
    }
    if (kBytes == 4 && columns > kLanes<Word>) {
      if (from.column_stride == 2) return decimate<2>(from, into, rows, columns);
      if (from.column_stride == 3) return decimate<3>(from, into, rows, columns);
    }
#endif
    if (from.column_stride == 1) {
      for (std::int64_t row = 0; row < rows; ++row) {
        const std::byte* source = from.data + row * from.row_stride * kBytes;
        std::byte* target = into.data + row * into.row_stride * kBytes;
        if (kLanes<std::uint8_t> == 1 || columns * kBytes >= kLongRow) {
          std::memcpy(target, source, columns * kBytes);
        } else {
          copy_elements(reinterpret_cast<const std::uint8_t*>(source),
                        reinterpret_cast<std::uint8_t*>(target), columns * kBytes);
        }
      }
      return;
    }
    if (from.column_stride == 0) {
      for (std::int64_t row = 0; row < rows; ++row) {
        Word* target = reinterpret_cast<Word*>(into.data) + row * into.row_stride;
        fill_elements(plait::load<Word>(from.data, row * from.row_stride), target, columns);
      }
      return;
    }
  }
  if (columns < std::min<std::int64_t>(rows, 8)) exchange_axes();  // make the inner loop the long one
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::byte* source = from.data + row * from.row_stride * kBytes;
    std::byte* target = into.data + row * into.row_stride * kBytes;
    HWY_UNROLL(4) for (std::int64_t i = 0; i < columns; ++i) {
      plait::store(target, i * into.column_stride, plait::load<Word>(source, i * from.column_stride));
    }
  }
}

CopyKernel find_copy(std::size_t element_bytes) {
  switch (element_bytes) {
    case 1: return copy<std::uint8_t>;
    case 2: return copy<std::uint16_t>;
    case 4: return copy<std::uint32_t>;
    default: return copy<std::uint64_t>;
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(find_copy);
CopyKernel copy_kernel(std::size_t element_bytes) { return HWY_DYNAMIC_DISPATCH(find_copy)(element_bytes); }

}  // namespace plait::cpu
#endif
