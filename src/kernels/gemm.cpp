// Matrix products: the one register-tiled kernel behind matmul and every dense convolution, and its helpers.
#include "kernels/gemm.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#define PLAIT_UNROLLS_SCALARS
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// A last panel of one vector would wait on its few sums, so a wider and lower tile takes it along with the
/// panel before: 4 x 3 in 16 registers, and 5 x 5 in 32.
constexpr int kWideVectors = kTileVectors + 1;
constexpr int kWideRows = (kRegisters - 1) / kWideVectors - 1;

template <class T>
void finish_rows(Rows<const T> from, T sign, const Finish<T>& shared_finish, Rows<T> into, std::int64_t rows,
                 std::int64_t columns) {
  const Finish<T> finish = shared_finish;  // a copy that stores cannot alias
  // Part of a vector is slow to load and store, and the product of a matrix and a vector has one in each row.
  for (std::int64_t row = 0; columns == 1 && row < rows; ++row) {
    T sum = sign * *from.at(row);
    if (finish.bias) sum += *finish.bias;
    if (finish.addend.data) sum += *finish.addend.at(row);
    *into.at(row) = finish.clamps ? std::min(std::max(sum, finish.low), finish.high) : sum;
  }
  for (std::int64_t row = 0; columns > 1 && row < rows; ++row) {
    for_each_vector<T>(columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      const Vec<T> sum = hn::Mul(splat(sign), load(from.at(row, i), lanes));
      store(apply(finish, sum, row, i, lanes), into.at(row, i), lanes);
    });
  }
}

template <class T>
struct FloatArithmetic {
  using Lane = T;
  using Weight = T;
  static HWY_INLINE Vec<T> load(const T* weights) { return HWY_NAMESPACE::load(weights); }
  static HWY_INLINE void multiply_add(Vec<T>& sum, Vec<T> a, Vec<T> b) {
    HWY_NAMESPACE::multiply_add<T>(sum, a, b);
  }
};

template <int kRows, class T>
HWY_INLINE void prefetch_column(const T* first, std::int64_t pitch) {
  PLAIT_UNROLL for (int r = 0; r < kRows; ++r, first += pitch) {
    make_opaque(first);
    __builtin_prefetch(first);
  }
}

/// Moves the first `count` lanes of a vector to its end.
template <class T>
HWY_INLINE auto lanes_to_end(std::int64_t count) {
  static constexpr auto kTwice = [] {
    std::array<hwy::MakeSigned<T>, 2 * kLanes<T>> indices{};
    for (int i = 0; i < 2 * kLanes<T>; ++i) indices[i] = i % kLanes<T>;
    return indices;
  }();
  return hn::SetTableIndices(Tag<T>(), kTwice.data() + count);
}

/// Finishes and stores a tile of `columns`, which fill at least a vector. `finish` starts at its corner.
template <class T, int kRows, int kVectors>
HWY_INLINE void finish_tile(Vec<T> (&sums)[kRows][kVectors], const Finish<T>& finish, const T* addend,
                            Rows<T> c, std::int64_t columns) {
  // A ragged last vector is moved back over the one before, which is stored later and so prevails.
  constexpr int kLast = kVectors - 1;
  const std::int64_t last = kLast == 0 ? 0 : columns - kLanes<T>;
  if constexpr (kLast > 0 && kLanes<T> > 1) {
    if (columns < kVectors * kLanes<T>) {
      const auto shift = lanes_to_end<T>(columns - kLast * kLanes<T>);
      PLAIT_UNROLL for (auto& row : sums) row[kLast] = hn::TableLookupLanes(row[kLast], shift);
    }
  }
  const auto for_each_sum = [&](auto* row, std::int64_t pitch, const auto& visit) PLAIT_INLINE {
    PLAIT_UNROLL for (int r = 0; r < kRows; ++r, row += pitch) {
      if (!__builtin_constant_p(pitch)) make_opaque(row);
      PLAIT_UNROLL for (int v = kLast; v >= 0; --v)
          visit(sums[r][v], row + (v == kLast ? last : v * kLanes<T>));
    }
  };
  const auto add = [](Vec<T>& sum, const T* term) PLAIT_INLINE { sum = hn::Add(sum, load(term)); };
  if (finish.bias) for_each_sum(finish.bias, 0, add);
  if (addend) for_each_sum(addend, finish.addend.pitch, add);
  if (finish.clamps) {
    const Vec<T> low = splat(finish.low);
    for_each_sum(c.data, 0, [&](Vec<T>& sum, T*) PLAIT_INLINE { sum = at_least(low, sum); });
    if (finish.high < std::numeric_limits<T>::infinity()) {
      const Vec<T> high = splat(finish.high);
      for_each_sum(c.data, 0, [&](Vec<T>& sum, T*) PLAIT_INLINE { sum = at_most(high, sum); });
    }
  }
  for_each_sum(c.data, c.pitch, [](Vec<T>& sum, T* into) PLAIT_INLINE { store(sum, into); });
}

/// Finishes and stores a tile of fewer `columns` than a vector has.
template <class T>
HWY_NOINLINE void finish_narrow(const Vec<T>* sums, const Finish<T>& finish, const T* addend, Rows<T> c,
                                int rows, std::int64_t columns) {
  // Adding a negative zero changes nothing, not even a zero's sign.
  const Vec<T> bias = finish.bias ? load_part(Tag<T>(), finish.bias, columns) : splat(-T{0});
  for (int r = 0; r < rows; ++r) {
    Vec<T> sum = hn::Add(sums[r], bias);
    if (addend) sum = hn::Add(sum, load_part(Tag<T>(), addend + r * finish.addend.pitch, columns));
    if (finish.clamps) sum = at_most(splat(finish.high), at_least(splat(finish.low), sum));
    store_part(Tag<T>(), sum, c.at(r), columns);
  }
}

/// The part of a GemmBlock that is one tile wide. Its rows are used up from the top.
template <class T>
struct Strip {
  std::int64_t columns;
  std::int64_t depth;
  Rows<const T> a;
  Rows<const T> b;
  std::int64_t b_step;
  Rows<T> c;
  Finish<T> finish;
  Prefetcher prefetcher;
  std::int64_t lead;  ///< By how many rows the fetching of c and the addend runs ahead.
};

/// The next `tiles` register tiles of the strip.
template <class T, int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(Strip<T>& strip, std::int64_t tiles) {
  do {
    prefetch_column<kRows>(strip.c.at(strip.lead, strip.columns - 1), strip.c.pitch);
    if (const Rows<const T> addend = strip.finish.addend; addend.data)
      prefetch_column<kRows>(addend.at(strip.lead, strip.columns - 1), addend.pitch);
    Vec<T> sums[kRows][kVectors];
    // Tiles at the edges take little of the time, so they are unrolled less, for size.
    constexpr bool kIsMain = kRows >= kTileRows - 1 && kVectors == kTileVectors;
    sum_tile<FloatArithmetic<T>, kIsMain || (kVectors == 1 && kRows == kTileRows) ? 4 : 2>(
        sums, strip.a, strip.b, strip.depth, strip.prefetcher, strip.b_step);

    const Rows<T> c = strip.c;
    const T* const addend = strip.finish.addend.data;
    strip.c.data = c.at(kRows);
    if (addend) strip.finish.addend.data = strip.finish.addend.at(kRows);
    if (kVectors > 1 || strip.columns == kLanes<T>) {
      finish_tile(sums, strip.finish, addend, c, strip.columns);
    } else {
      Vec<T> narrow[kRows];
      PLAIT_UNROLL for (int r = 0; r < kRows; ++r) narrow[r] = sums[r][0];
      finish_narrow(narrow, strip.finish, addend, c, kRows, strip.columns);
    }
  } while (--tiles > 0);
}

/// Every size of tile, at (vectors - 1) * kTileRows + (rows - 1).
template <class T>
constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{&multiply_tiles<T, kIndex % kTileRows + 1, kIndex / kTileRows + 1>...};
}(std::make_integer_sequence<int, kTileRows * kTileVectors + kWideRows>());

/// The distance from one row of a panel to the next.
template <class T>
std::int64_t step_of_b(const GemmBlock<T>& block) {
  return block.unpacked_pitch != 0 ? block.unpacked_pitch : kPanelWidth<T>;
}

/// Panels that a lone row takes at once: enough sums to hide their latency, and several streams from memory.
constexpr int kRowPanels = 4;

/// The sums of a block of one row, in the same order as a tile's, for `kRowPanels` panels from `first`.
template <class T>
void multiply_row(const GemmBlock<T>& block, std::int64_t first) {
  Vec<T> sums[kRowPanels * kTileVectors];
  PLAIT_UNROLL for (Vec<T>& sum : sums) sum = splat(T{0});
  const Rows<const T> b = block.b.from(first);
  const std::int64_t b_step = step_of_b(block);
  for (std::int64_t k = 0; k < block.depth; ++k) {
    const Vec<T> value = splat(block.a.data[k]);
    PLAIT_UNROLL for (int v = 0; v < kRowPanels * kTileVectors; ++v) {
      const T* weights = b.at(v / kTileVectors, k * b_step + v % kTileVectors * kLanes<T>);
      sums[v] = hn::MulAdd(value, load(weights), sums[v]);
    }
  }
  T spilled[kRowPanels * kPanelWidth<T>];
  PLAIT_UNROLL for (int v = 0; v < kRowPanels * kTileVectors; ++v) store(sums[v], spilled + v * kLanes<T>);
  const std::int64_t column = first * kPanelWidth<T>;
  finish_rows<T>({spilled, 0}, 1, block.finish.from(0, column), block.c.from(0, column), 1,
                 std::min(kRowPanels * kPanelWidth<T>, block.columns - column));
}

/// A panel at a time, which stays in cache while the tiles that use it fetch the next between them.
template <class T>
void multiply_band(const GemmBlock<T>& block, std::int64_t first_row, std::int64_t rows, bool prefetches) {
  constexpr std::int64_t kRowBytes = kPanelWidth<T> * sizeof(T);
  const std::int64_t panels = (block.columns + kPanelWidth<T> - 1) / kPanelWidth<T>;
  std::int64_t panel = 0;
  for (; block.rows == 1 && panel + kRowPanels <= panels; panel += kRowPanels) multiply_row(block, panel);

  // A shallow tile is over before its lines could come from memory.
  const std::int64_t lead = block.depth < 64 ? 2 * kTileRows : 0;
  RowSplit split(rows, kTileRows);
  const std::int64_t step = prefetches ? (2 * kRowBytes + split.tiles - 1) / split.tiles : 0;
  for (std::int64_t column = panel * kPanelWidth<T>; column < block.columns; ++panel) {
    const std::int64_t left = block.columns - column;
    const bool is_last = left <= kWideVectors * kLanes<T>;
    const std::int64_t columns = is_last ? left : kPanelWidth<T>;
    if (columns > kPanelWidth<T>) split = RowSplit(rows, kWideRows);
    const T* next = is_last ? block.next_b : block.b.at(panel + 1);
    Strip<T> strip{columns,
                   block.depth,
                   block.a.from(first_row),
                   {block.b.at(panel), block.b.pitch},
                   step_of_b(block),
                   block.c.from(first_row, column),
                   block.finish.from(first_row, column),
                   {reinterpret_cast<const char*>(next ? next : block.b.data), next ? step : 0},
                   lead};
    const auto* tiles = &kTiles<T>[(columns - 1) / kLanes<T> * kTileRows + split.least_rows - 1];
    if (split.taller_tiles > 0) tiles[1](strip, split.taller_tiles);
    tiles[0](strip, split.tiles - split.taller_tiles);
    column += columns;
  }
}

template <class T>
void multiply(const GemmBlock<T>& block) {
  // If all of b stays near, a and c can stream through once, a few rows at a time.
  constexpr std::int64_t kNearBytes = 16 << 10;
  constexpr std::int64_t kBandRows = 4 * kTileRows;
  const bool is_near = block.columns * block.depth * std::int64_t{sizeof(T)} <= kNearBytes;
  std::int64_t row = 0;
  for (; is_near && block.rows - row >= 2 * kBandRows; row += kBandRows)
    multiply_band(block, row, kBandRows, row == 0);
  multiply_band(block, row, block.rows - row, true);
}

/// Calls `body` with a function from (offset, lanes) to a vector of the sum of 1, 2 or 4 terms.
template <class T, class Body>
HWY_INLINE void with_sum(std::span<const Term<T>> terms, const Body& body) {
  const auto with_count = [&]<int kCount>() PLAIT_INLINE {
    std::array<Term<T>, kCount> local;
    std::copy_n(terms.begin(), kCount, local.begin());
    body([&](std::int64_t offset, auto lanes) PLAIT_INLINE {
      Vec<T> sum = hn::Mul(splat(local[0].sign), load(local[0].data + offset, lanes));
      PLAIT_UNROLL for (int i = 1; i < kCount; ++i) {
        sum = hn::MulAdd(splat(local[i].sign), load(local[i].data + offset, lanes), sum);
      }
      return sum;
    });
  };
  if (terms.size() == 1) return with_count.template operator()<1>();
  if (terms.size() == 2) return with_count.template operator()<2>();
  with_count.template operator()<4>();
}

template <class T>
void sum_rows(std::span<const Term<T>> terms, std::int64_t pitch, Rows<T> into, std::int64_t rows,
              std::int64_t columns) {
  with_sum(terms, [&](const auto& sum) PLAIT_INLINE {
    for (std::int64_t row = 0; row < rows; ++row) {
      for_each_vector<T>(columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
        store(sum(row * pitch + i, lanes), into.at(row, i), lanes);
      });
    }
  });
}

template <class T>
void sum_panels(std::span<const Term<T>> terms, std::int64_t pitch, Rows<T> panels, std::int64_t rows,
                std::int64_t columns) {
  // Few enough rows at a time for the hardware to prefetch each, and enough to write several lines in a row.
  constexpr std::int64_t kBand = 8;
  with_sum(terms, [&](const auto& sum) PLAIT_INLINE {
    for (std::int64_t band = 0; band < rows; band += kBand) {
      for (std::int64_t column = 0; column < columns; column += kPanelWidth<T>) {
        for (std::int64_t row = band; row < std::min(band + kBand, rows); ++row) {
          T* into = panels.at(column / kPanelWidth<T>, row * kPanelWidth<T>);
          PLAIT_UNROLL for (std::int64_t i = 0; i < kPanelWidth<T>; i += kLanes<T>) {
            const std::int64_t left = columns - column - i;
            const std::int64_t offset = row * pitch + column + i;
            store(left >= kLanes<T> ? sum(offset, Whole()) : sum(offset, std::max<std::int64_t>(left, 0)),
                  into + i);
          }
        }
      }
    }
  });
}

/// Rows that the matrix-vector kernels read side by side. They are bound by memory, which several streams use
/// best.
constexpr int kStreams = 8;

/// Calls `body.operator()<count>(first)` on groups of rows.
template <class Body>
HWY_INLINE void for_each_row_group(std::int64_t rows, const Body& body) {
  std::int64_t row = 0;
  for (; row + kStreams <= rows; row += kStreams) body.template operator()<kStreams>(row);
  for (; row < rows; ++row) body.template operator()<1>(row);
}

template <class T>
void dot_rows(Rows<const T> matrix, const T* x, T* y, std::int64_t rows, std::int64_t columns) {
  // Part of a vector is slow to load, so a row's last few elements come with those before them, or with the
  // next rows.
  const std::int64_t whole = columns / kLanes<T> * kLanes<T>;
  const std::int64_t start = std::max<std::int64_t>(columns - kLanes<T>, 0);
  const auto in_tail = hn::AndNot(hn::FirstN(Tag<T>(), whole - start), hn::FirstN(Tag<T>(), columns - start));
  const Vec<T> tail = hn::IfThenElseZero(in_tail, whole > 0 ? load(x + start) : load(x, columns));
  for_each_row_group(rows, [&]<int kRows>(std::int64_t row) PLAIT_INLINE {
    Vec<T> sums[kRows];
    PLAIT_UNROLL for (int r = 0; r < kRows; ++r) sums[r] = splat(T{0});
    for (std::int64_t i = 0; i < whole; i += kLanes<T>) {
      const Vec<T> factor = load(x + i);
      PLAIT_UNROLL for (int r = 0; r < kRows; ++r) sums[r] =
          hn::MulAdd(load(matrix.at(row + r, i)), factor, sums[r]);
    }
    const bool has_room =
        whole > 0 || (matrix.pitch == columns && (rows - row - kRows + 1) * columns >= kLanes<T>);
    if (whole < columns && has_room) {
      PLAIT_UNROLL for (int r = 0; r < kRows; ++r) sums[r] =
          hn::MulAdd(hn::IfThenElseZero(in_tail, load(matrix.at(row + r, start))), tail, sums[r]);
    } else if (whole < columns) {
      PLAIT_UNROLL for (int r = 0; r < kRows; ++r) sums[r] =
          hn::MulAdd(load(matrix.at(row + r), columns), tail, sums[r]);
    }
    PLAIT_UNROLL for (int r = 0; r < kRows; ++r) y[row + r] = hn::GetLane(hn::SumOfLanes(Tag<T>(), sums[r]));
  });
}

template <class T>
void mix_rows(Rows<const T> matrix, const T* x, T* y, std::int64_t rows, std::int64_t columns) {
  fill_elements(T{0}, y, columns);
  for_each_row_group(rows, [&]<int kRows>(std::int64_t row) PLAIT_INLINE {
    Vec<T> factors[kRows];
    PLAIT_UNROLL for (int r = 0; r < kRows; ++r) factors[r] = splat(x[row + r]);
    for_each_vector<T>(columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      Vec<T> sum = load(y + i, lanes);
      PLAIT_UNROLL for (int r = 0; r < kRows; ++r) sum =
          hn::MulAdd(load(matrix.at(row + r, i), lanes), factors[r], sum);
      store(sum, y + i, lanes);
    });
  });
}

template <class T>
Spread<T> measure(Rows<const T> matrix, T* column_sums, std::int64_t rows, std::int64_t columns) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  fill_elements(T{0}, column_sums, columns);
  Vec<T> largest = splat(T{0});
  T least_row = kInfinity;
  for (std::int64_t row = 0; row < rows; ++row) {
    Vec<T> sums = splat(T{0});
    for_each_vector<T>(columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      const Vec<T> magnitude = hn::Abs(load(matrix.at(row, i), lanes));
      largest = hn::Max(largest, magnitude);
      sums = hn::Add(sums, magnitude);
      store(hn::Add(load(column_sums + i, lanes), magnitude), column_sums + i, lanes);
    });
    const T sum = hn::GetLane(hn::SumOfLanes(Tag<T>(), sums));
    if (!std::isfinite(sum)) return {kInfinity, 0};
    least_row = std::min(least_row, sum);
  }
  const T least_column = *std::min_element(column_sums, column_sums + columns);
  return {hn::GetLane(hn::MaxOfLanes(Tag<T>(), largest)),
          std::min(least_row / static_cast<T>(columns), least_column / static_cast<T>(rows))};
}

template <class T>
GemmKernels<T> table() {
  return {kLanes<T>,     kPanelWidth<T>, multiply<T>, finish_rows<T>, sum_rows<T>,
          sum_panels<T>, dot_rows<T>,    mix_rows<T>, measure<T>};
}

PerType<GemmKernels> gemm_tables() { return {table<float>(), table<double>()}; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(gemm_tables);
PerType<GemmKernels> gemm_kernels() { return HWY_DYNAMIC_DISPATCH(gemm_tables)(); }

}  // namespace plait::cpu
#endif
