// Matrix products: the one register-tiled kernel behind matmul and every dense convolution, and its helpers.
#include <algorithm>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/gemm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

constexpr bool kHas32Registers = HWY_TARGET <= HWY_AVX3 || HWY_TARGET == HWY_NEON;
constexpr int kTileVectors = kHas32Registers ? 4 : 2;
template <class T>
constexpr std::int64_t kPanelWidth = kTileVectors * kLanes<T>;

template <class T>
void finish_rows(Rows<const T> from, T sign, const Finish<T>& shared_finish, Rows<T> into, std::int64_t rows,
                 std::int64_t columns) {
  const Finish<T> finish = shared_finish;  // a copy that stores cannot alias
  for (std::int64_t row = 0; row < rows; ++row) {
    for_each_vector<T>(columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      const Vec<T> sum = hn::Mul(splat(sign), load(from.at(row, i), lanes));
      store(apply(finish, sum, row, i, lanes), into.at(row, i), lanes);
    });
  }
}

/// Walks through memory that will be needed soon, a little on each step of a tile.
struct Prefetcher {
  const char* next;
  std::int64_t step;

  HWY_INLINE void advance() {
    __builtin_prefetch(next, 0, 2);  // to the second-level cache
    next += step;
  }
};

/// Hides a value from the optimiser, which would otherwise derive more from it than the registers can hold.
template <class Value>
HWY_INLINE void make_opaque(Value& value) {
  asm("" : "+r"(value));
}

/// sum += a * b. With one register to spare, g++ moves the sums about and spills them unless it is told the
/// very instruction. That costs a tenth of the speed whenever another thread shares the core.
template <class T>
HWY_INLINE void multiply_add(Vec<T>& sum, Vec<T> a, Vec<T> b) {
#if HWY_TARGET == HWY_AVX2 && !defined(__clang__)
  if constexpr (std::is_same_v<T, float>) {
    asm("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
  } else {
    asm("vfmadd231pd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
  }
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

template <int kRows, class T>
HWY_INLINE void prefetch_column(const T* first, std::int64_t pitch) {
  PLAIT_UNROLL for (int r = 0; r < kRows; ++r, first += pitch) {
    make_opaque(first);
    __builtin_prefetch(first);
  }
}

/// Finishes and stores the first `kWhole` vectors of each row of a tile, which starts at `column`.
template <int kWhole, class T, int kRows, int kVectors>
HWY_INLINE void finish_tile(Vec<T> (&sums)[kRows][kVectors], const Finish<T>& finish, std::int64_t column,
                            Rows<const T> addend, Rows<T> c) {
  const auto for_each_sum = [&](const auto& visit) PLAIT_INLINE {
    PLAIT_UNROLL for (int r = 0; r < kRows; ++r) {
      PLAIT_UNROLL for (int v = 0; v < kWhole; ++v) visit(sums[r][v], r, v * kLanes<T>);
    }
  };
  if (const T* bias = finish.bias) {
    for_each_sum([&](Vec<T>& sum, int, std::int64_t i)
                     PLAIT_INLINE { sum = hn::Add(sum, load(bias + column + i)); });
  }
  if (addend.data) {
    for_each_sum([&](Vec<T>& sum, int r, std::int64_t i)
                     PLAIT_INLINE { sum = hn::Add(sum, load(addend.at(r, i))); });
  }
  if (finish.clamps) {
    const Vec<T> low = splat(finish.low);
    const Vec<T> high = splat(finish.high);
    for_each_sum([&](Vec<T>& sum, int, std::int64_t)
                     PLAIT_INLINE { sum = at_most(high, at_least(low, sum)); });
  }
  for_each_sum([&](Vec<T>& sum, int r, std::int64_t i) PLAIT_INLINE { store(sum, c.at(r, i)); });
}

/// Likewise for the last vector of each row, where only some of its `lanes` are wanted.
template <class T>
HWY_NOINLINE void finish_ragged(const Vec<T>* sums, const Finish<T>& finish, Rows<T> c, int rows,
                                std::int64_t lanes) {
  // Adding a negative zero changes nothing, not even a zero's sign.
  const Vec<T> bias = finish.bias ? load_part(Tag<T>(), finish.bias, lanes) : splat(-T{0});
  for (int r = 0; r < rows; ++r) {
    Vec<T> sum = hn::Add(sums[r], bias);
    if (finish.addend.data) sum = hn::Add(sum, load_part(Tag<T>(), finish.addend.at(r), lanes));
    if (finish.clamps) sum = at_most(splat(finish.high), at_least(splat(finish.low), sum));
    store_part(Tag<T>(), sum, c.at(r), lanes);
  }
}

/// One register tile of the block, of which `columns` are wanted.
template <class T, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const Block<T>& block, std::int64_t row, std::int64_t column,
                                std::int64_t columns, const T* HWY_RESTRICT b, Prefetcher prefetcher) {
  Vec<T> sums[kRows][kVectors];
  const T* a[kRows];
  PLAIT_UNROLL for (int r = 0; r < kRows; ++r) make_opaque(a[r] = block.a.at(row + r));
  const Rows<T> c = {block.c.at(row, column), block.c.pitch};
  const Rows<const T> addend = block.finish.addend.from(row, column);
  prefetch_column<kRows>(c.at(0, columns - 1), c.pitch);
  if (addend.data) prefetch_column<kRows>(addend.at(0, columns - 1), addend.pitch);
  PLAIT_UNROLL for (int r = 0; r < kRows; ++r) {
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = splat(T{0});
  }

  const auto accumulate = [&](std::int64_t k) PLAIT_INLINE {
    Vec<T> weights[kVectors];
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes<T>);
    PLAIT_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vec<T> value = splat(a[r][k]);
      PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) multiply_add<T>(sums[r][v], value, weights[v]);
    }
    b += kPanelWidth<T>;
  };
  const std::int64_t depth = block.depth;
  std::int64_t k = 0;
  for (; k < depth - 3; make_opaque(k += 4)) {
    PLAIT_UNROLL for (int step = 0; step < 4; ++step) {
      if (step % 2 == 0) prefetcher.advance();
      accumulate(k + step);
    }
  }
  for (; k < depth; make_opaque(++k)) accumulate(k);

  constexpr int kLast = kVectors - 1;
  const std::int64_t lanes = columns - kLast * kLanes<T>;
  if (lanes == kLanes<T>) return finish_tile<kVectors>(sums, block.finish, column, addend, c);
  Vec<T> ragged[kRows];
  PLAIT_UNROLL for (int r = 0; r < kRows; ++r) ragged[r] = sums[r][kLast];
  finish_tile<kLast>(sums, block.finish, column, addend, c);
  finish_ragged(ragged, block.finish.from(row, column + kLast * kLanes<T>), c.from(0, kLast * kLanes<T>),
                kRows, lanes);
}

/// Every size of tile, at (rows - 1) * kTileVectors + (vectors - 1).
template <class T>
constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{&multiply_tile<T, kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
}(std::make_integer_sequence<int, kTileRows * kTileVectors>());

/// Panels that a lone row takes at once: enough sums to hide their latency, and several streams from memory.
constexpr int kRowPanels = 4;

/// The sums of a block of one row, in the same order as a tile's, for `kRowPanels` panels from `first`.
template <class T>
void multiply_row(const Block<T>& block, std::int64_t first) {
  Vec<T> sums[kRowPanels * kTileVectors];
  PLAIT_UNROLL for (Vec<T>& sum : sums) sum = splat(T{0});
  const Rows<const T> b = block.b.from(first);
  for (std::int64_t k = 0; k < block.depth; ++k) {
    const Vec<T> value = splat(block.a.data[k]);
    PLAIT_UNROLL for (int v = 0; v < kRowPanels * kTileVectors; ++v) {
      const T* weights = b.at(v / kTileVectors, k * kPanelWidth<T> + v % kTileVectors * kLanes<T>);
      sums[v] = hn::MulAdd(value, load(weights), sums[v]);
    }
  }
  T spilled[kRowPanels * kPanelWidth<T>];
  PLAIT_UNROLL for (int v = 0; v < kRowPanels * kTileVectors; ++v) store(sums[v], spilled + v * kLanes<T>);
  const std::int64_t column = first * kPanelWidth<T>;
  finish_rows<T>({spilled, 0}, 1, block.finish.from(0, column), block.c.from(0, column), 1,
                 std::min(kRowPanels * kPanelWidth<T>, block.columns - column));
}

template <class T>
void multiply(const Block<T>& block) {
  // Rows are dealt out evenly, since a last tile of one or two would wait on the latency of its sums.
  const std::int64_t tiles = (block.rows + kTileRows - 1) / kTileRows;
  const std::int64_t least_rows = block.rows / tiles;
  const std::int64_t taller_tiles = block.rows % tiles;
  const std::int64_t panels = (block.columns + kPanelWidth<T> - 1) / kPanelWidth<T>;

  const auto run = [&](std::int64_t tile, std::int64_t panel, Prefetcher prefetcher) PLAIT_INLINE {
    const std::int64_t rows = least_rows + (tile < taller_tiles ? 1 : 0);
    const std::int64_t column = panel * kPanelWidth<T>;
    const std::int64_t columns = std::min(kPanelWidth<T>, block.columns - column);
    kTiles<T>[(rows - 1) * kTileVectors + (columns - 1) / kLanes<T>](
        block, tile * least_rows + std::min(tile, taller_tiles), column, columns, block.b.at(panel),
        prefetcher);
  };

  // If all of b stays in the first-level cache, a and c can stream through once, in order.
  constexpr std::int64_t kRowBytes = kPanelWidth<T> * sizeof(T);
  if (panels * block.depth * kRowBytes <= (16 << 10) && tiles > 4) {
    for (std::int64_t tile = 0; tile < tiles; ++tile) {
      for (std::int64_t panel = 0; panel < panels; ++panel)
        run(tile, panel, {reinterpret_cast<const char*>(block.b.data), 0});
    }
    return;
  }
  // Otherwise one panel does, while the tiles that use it fetch the next between them.
  const std::int64_t step = (2 * kRowBytes + tiles - 1) / tiles;
  std::int64_t panel = 0;
  for (; block.rows == 1 && panel + kRowPanels <= panels; panel += kRowPanels) multiply_row(block, panel);
  for (; panel < panels; ++panel) {
    const T* next = panel + 1 < panels ? block.b.at(panel + 1) : block.next_b;
    Prefetcher prefetcher = {reinterpret_cast<const char*>(next ? next : block.b.data), next ? step : 0};
    for (std::int64_t tile = 0; tile < tiles; ++tile) {
      run(tile, panel, prefetcher);
      prefetcher.next += prefetcher.step * (block.depth / 2);
    }
  }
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
  for_each_row_group(rows, [&]<int kRows>(std::int64_t row) PLAIT_INLINE {
    Vec<T> sums[kRows];
    PLAIT_UNROLL for (int r = 0; r < kRows; ++r) sums[r] = splat(T{0});
    for_each_vector<T>(columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      const Vec<T> factor = load(x + i, lanes);
      PLAIT_UNROLL for (int r = 0; r < kRows; ++r) sums[r] =
          hn::MulAdd(load(matrix.at(row + r, i), lanes), factor, sums[r]);
    });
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
GemmKernels<T> table() {
  return {kLanes<T>,   kPanelWidth<T>, multiply<T>, finish_rows<T>,
          sum_rows<T>, sum_panels<T>,  dot_rows<T>, mix_rows<T>};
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
