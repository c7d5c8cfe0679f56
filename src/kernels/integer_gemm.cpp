#include "kernels/integer_gemm.hpp"

#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/fetch.hpp"
#include "kernels/gemm.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/dot-inl.hpp"
#include "kernels/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using Floats = Vec<float>;
using Result = IntegerFinish::Result;
template <class T>
using Narrow = hn::Rebind<T, Tag<Word>>;
constexpr std::int64_t kWidth = kPanelWidth<Word>;
constexpr bool kIsX86 = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

bool has_dot_products() {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  std::array<unsigned, 4> id{};
  __get_cpuid_count(7, HWY_TARGET == HWY_AVX2 ? 1 : 0, id.data(), &id[1], &id[2], &id[3]);
  return (HWY_TARGET == HWY_AVX2 ? id[0] & 1U << 4 : id[2] & 1U << 11) != 0;  // AVX-VNNI, or AVX512-VNNI
#elif HWY_TARGET == HWY_NEON && defined(HWCAP_ASIMDDP)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

// ---- Finishing

HWY_INLINE Words load_bytes(const std::uint8_t* from, Whole /*count*/ = {}) {
  return hn::PromoteTo(Tag<Word>(), hn::LoadU(BytesOfWords(), from));
}
HWY_INLINE void store_bytes(Words words, std::uint8_t* into, Whole /*count*/) {
  hn::StoreU(lowest_bytes(words), BytesOfWords(), into);
}
[[maybe_unused]] PLAIT_PART Words load_bytes(const std::uint8_t* from, std::int64_t count) {
  return hn::PromoteTo(Tag<Word>(), load_part(BytesOfWords(), from, count));
}
[[maybe_unused]] PLAIT_PART void store_bytes(Words words, std::uint8_t* into, std::int64_t count) {
  store_part(BytesOfWords(), lowest_bytes(words), into, count);
}

HWY_INLINE Floats clamped(Floats value, float low, float high) {
  return at_most(splat(high), at_least(splat(low), value));
}

/// Sums wait in the first-level cache until there are this many rows, so that one loop finishes all tiles.
constexpr std::int64_t kBandRows = 4 * kTileRows;

template <Result kResult, class Lanes>
HWY_INLINE void finish_vectors(const Word* sums, const Word* header, const IntegerFinish& shared,
                               std::int64_t first_row, std::int64_t rows, std::int64_t column, Lanes lanes) {
  const auto in_header = [&](int row) PLAIT_INLINE { return load(header + row * kWidth); };
  const Words offsets = hn::Sub(in_header(PanelHeader::kOffsets),
                                hn::Mul(splat(shared.left_zero), in_header(PanelHeader::kSums)));
  const Words zeros = in_header(PanelHeader::kZeros);
  const Finish<float> finish = shared.finish.from(first_row, column);
  constexpr bool kMakesBytes = kResult >= Result::bytes;
  const IntegerFinish::Rounding rounding = shared.rounding;
  const IntegerFinish::Sum second = shared.sum;
  const Floats per_step = splat(kMakesBytes ? rounding.per_step : 1);
  Floats scales = hn::BitCast(Tag<float>(), in_header(PanelHeader::kScales));
  if (shared.scales)
    scales = shared.has_one_scale ? splat(*shared.scales) : load(shared.scales + column, lanes);
  scales = hn::Mul(scales, per_step);
  const Floats bias = finish.bias ? hn::Mul(load(finish.bias, lanes), per_step) : splat(-0.0F);
  const std::int32_t* const row_sums = shared.row_sums;
  const float* const row_scales = shared.row_scales;
  const Rows<std::byte> into = shared.into.from(first_row, column * (kMakesBytes ? 1 : 4));

  for (std::int64_t row = 0; row < rows; ++row) {
    Words sum = hn::Add(load(sums + row * kWidth), offsets);
    if (HWY_UNLIKELY(row_sums)) sum = hn::Sub(sum, hn::Mul(zeros, splat(row_sums[first_row + row])));
    if constexpr (kResult == Result::integers) {
      store(sum, reinterpret_cast<Word*>(into.at(row)), lanes);
      continue;
    }
    Floats value = hn::ConvertTo(Tag<float>(), sum);
    if (kResult == Result::floats && row_scales) value = hn::Mul(value, splat(row_scales[first_row + row]));
    value = hn::MulAdd(value, scales, bias);
    if (finish.addend.data) value = hn::MulAdd(load(finish.addend.at(row), lanes), per_step, value);
    if constexpr (kResult == Result::floats) {
      store(finish.clamps ? clamped(value, finish.low, finish.high) : value,
            reinterpret_cast<float*>(into.at(row)), lanes);
      continue;
    }
    value = clamped(value, rounding.low, rounding.high);
    if constexpr (kResult == Result::summed_bytes) {
      const Words other =
          second.bytes.data ? load_bytes(second.bytes.at(first_row + row, column), lanes) : splat(Word{0});
      const Floats addend = hn::MulAdd(hn::ConvertTo(Tag<float>(), hn::Xor(other, splat<Word>(second.flip))),
                                       splat(second.gain), splat(second.shift));
      value = clamped(hn::MulAdd(hn::Round(value), splat(second.result.per_step), addend), second.result.low,
                      second.result.high);
    }
    const Words zero = splat(kResult == Result::summed_bytes ? second.result.zero : rounding.zero);
    store_bytes(hn::Add(nearest_integers(value), zero), reinterpret_cast<std::uint8_t*>(into.at(row)), lanes);
  }
}

/// `sums` are of one panel, which starts at `column`.
template <Result kResult>
HWY_NOINLINE void finish_as(const Word* sums, const std::byte* panel, const IntegerFinish& finish,
                            std::int64_t first_row, std::int64_t rows, std::int64_t column,
                            std::int64_t columns) {
  for_each_vector<Word>(columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
    finish_vectors<kResult>(sums + i, reinterpret_cast<const Word*>(panel) + i, finish, first_row, rows,
                            column + i, lanes);
  });
}

constexpr std::array kFinishers = {finish_as<Result::integers>, finish_as<Result::floats>,
                                   finish_as<Result::bytes>, finish_as<Result::summed_bytes>};

/// Prefetches what finishing a tile will touch, so that it comes while the tile is summed.
HWY_INLINE void fetch_tile(const IntegerFinish& finish, std::int64_t row, std::int64_t rows,
                           std::int64_t column) {
  if (finish.result >= Result::bytes) {
    fetch_rows(finish.into.from(row, column), rows, kWidth);
  } else {
    fetch_rows(finish.into.from(row, 4 * column), rows, 4 * kWidth);
  }
  if (finish.finish.addend.data) fetch_rows(finish.finish.addend.from(row, column), rows, kWidth);
  if (finish.sum.bytes.data) fetch_rows(finish.sum.bytes.from(row, column), rows, kWidth);
}

// ---- Products

template <class Weight>
struct Strip {
  Rows<const Word> a;
  const Weight* b;
  std::int64_t depth;
  Prefetcher prefetcher;
};

template <class Arithmetic, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(Strip<typename Arithmetic::Weight>& strip, Word* into) {
  Words sums[kRows][kVectors];
  sum_tile<Arithmetic, 1>(sums, strip.a, {strip.b, 0}, strip.depth, strip.prefetcher);
  PLAIT_UNROLL for (int r = 0; r < kRows; ++r) {
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) store(sums[r][v], into + r * kWidth + v * kLanes<Word>);
  }
}

/// Every size of tile, at (vectors - 1) * kTileRows + (rows - 1).
template <class Arithmetic>
constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{&multiply_tile<Arithmetic, kIndex % kTileRows + 1, kIndex / kTileRows + 1>...};
}(std::make_integer_sequence<int, kTileRows * kTileVectors>());

/// A panel at a time, which stays in cache while the tiles that use it fetch the next between them.
template <class Arithmetic>
void multiply(const IntegerBlock& block) {
  using Weight = Arithmetic::Weight;
  constexpr std::int64_t kRowBytes = kWidth * sizeof(Weight);
  alignas(64) Word sums[kBandRows * kWidth];
  const RowSplit split(block.rows, kTileRows);
  for (std::int64_t column = 0; column < block.columns; column += kWidth) {
    const std::byte* panel = block.b.at(column / kWidth);
    const std::int64_t columns = std::min(kWidth, block.columns - column);
    const auto* tiles = &kTiles<Arithmetic>[(columns - 1) / kLanes<Word> * kTileRows];
    Strip<Weight> strip{
        block.a,
        reinterpret_cast<const Weight*>(panel + PanelHeader::kRows * kWidth * sizeof(Word)),
        block.depth,
        {reinterpret_cast<const char*>(panel + block.b.pitch), (kRowBytes + split.tiles - 1) / split.tiles}};
    for (std::int64_t tile = 0, finished = 0, waiting = 0; tile < split.tiles; ++tile) {
      const std::int64_t rows = split.least_rows + (tile < split.taller_tiles ? 1 : 0);
      fetch_tile(block.finish, finished + waiting, rows, column);
      tiles[rows - 1](strip, sums + waiting * kWidth);
      waiting += rows;
      if (waiting + kTileRows <= kBandRows && tile + 1 < split.tiles) continue;
      kFinishers[static_cast<int>(block.finish.result)](sums, panel, block.finish, finished, waiting, column,
                                                        columns);
      finished += std::exchange(waiting, 0);
    }
  }
}

/// Lists where each tap of `count` pixels reads, from the start of the input.
void find_taps(const DepthwiseBlock& block, std::int64_t first, std::int64_t count, std::int64_t padding,
               std::int64_t* sources) {
  const auto [slides, map, output] = *block.geometry;
  for (std::int64_t done = 0; done < count;) {
    const Geometry::Line line = block.geometry->line((first + done) / output[2]);
    const std::int64_t first_x = (first + done) % output[2];
    const std::int64_t pixels = std::min(count - done, output[2] - first_x);
    std::int64_t* next = sources + done;
    for (std::int64_t i = 0; i < slides[0].kernel; ++i) {
      for (std::int64_t j = 0; j < slides[1].kernel; ++j) {
        const std::int64_t z = slides[0].source(line.z, i);
        const std::int64_t y = slides[1].source(line.y, j);
        const bool is_inside = z >= 0 && z < map.extents[0] && y >= 0 && y < map.extents[1];
        for (std::int64_t k = 0; k < slides[2].kernel; ++k, next += DepthwiseBlock::kPixels) {
          // All are first taken to be inside, since only a few at the ends are not.
          const std::int64_t x = slides[2].source(first_x, k);
          const std::int64_t stride = slides[2].stride;
          std::int64_t at = map.at(line.image, z, y, x);
          PLAIT_UNROLL for (std::int64_t pixel = 0; pixel < pixels; ++pixel, at += stride * map.strides[2])
              next[pixel] = at;
          for (std::int64_t pixel = 0; pixel < pixels && (x + pixel * stride < 0 || !is_inside); ++pixel)
            next[pixel] = padding;
          for (std::int64_t pixel = pixels - 1; pixel >= 0 && x + pixel * stride >= map.extents[2]; --pixel)
            next[pixel] = padding;
        }
      }
    }
    done += pixels;
  }
}

template <class Arithmetic>
void depthwise(const DepthwiseBlock& block) {
  constexpr std::int64_t kAtOnce = 8;
  constexpr std::int64_t kPixels = DepthwiseBlock::kPixels;
  const std::int64_t taps = block.geometry->taps();
  const std::int64_t channels = block.geometry->input.channels;
  auto* const sources = reinterpret_cast<std::int64_t*>(block.scratch);
  auto* const zeros = reinterpret_cast<std::uint8_t*>(sources + taps * kPixels);
  std::fill_n(zeros, channels + kLanes<Word>, block.finish.left_zero);
  const std::int64_t padding =
      reinterpret_cast<std::intptr_t>(zeros) - reinterpret_cast<std::intptr_t>(block.input);
  std::fill_n(sources, taps * kPixels, padding);

  alignas(64) Word results[kPixels * kWidth];
  for (std::int64_t first = 0; first < block.pixels; first += kPixels) {
    const std::int64_t count = std::min(kPixels, block.pixels - first);
    find_taps(block, block.first_pixel + first, count, padding, sources);
    for (std::int64_t column = 0; column < channels; column += kWidth) {
      const std::byte* panel = block.b.at(column / kWidth);
      const Word* weights = reinterpret_cast<const Word*>(panel) + PanelHeader::kRows * kWidth;
      const std::int64_t columns = std::min(kWidth, channels - column);
      for (std::int64_t pixel = 0; pixel < count; pixel += kAtOnce) {
        for (std::int64_t i = 0; i < columns; i += kLanes<Word>) {
          Words sums[kAtOnce];
          PLAIT_UNROLL for (Words& sum : sums) sum = splat(Word{0});
          for (std::int64_t tap = 0; tap < taps; ++tap) {
            const Words weight = load(weights + tap * kWidth + i);
            PLAIT_UNROLL for (int p = 0; p < kAtOnce; ++p) {
              Arithmetic::multiply_add(
                  sums[p], load_bytes(block.input + column + i + sources[tap * kPixels + pixel + p]), weight);
            }
          }
          PLAIT_UNROLL for (int p = 0; p < kAtOnce; ++p) store(sums[p], results + (pixel + p) * kWidth + i);
        }
      }
      kFinishers[static_cast<int>(block.finish.result)](results, panel, block.finish, first, count, column,
                                                        columns);
    }
  }
}

// ---- Preparing the factors

/// Sets the lowest `channels` bytes of each word. It reads a whole word from each pixel.
void widen_pixels(Rows<const std::byte> from, std::uint8_t flip, Word* into, std::int64_t count,
                  std::int64_t channels) {
  const auto kept = static_cast<Word>(~std::uint64_t{0} << 8 * channels);
  const auto flips = static_cast<Word>(0x01010101U * flip);
  PLAIT_UNROLL for (std::int64_t i = 0; i < count; ++i) into[i] =
      (into[i] & kept) | ((plait::load<Word>(from.at(i), 0) ^ flips) & ~kept);
}

template <class Into>
HWY_INLINE void copy_bytes_as(Strided<const std::byte> from, std::uint8_t flip, Rows<std::byte> into,
                              std::int64_t rows, std::int64_t columns) {
  const hn::Rebind<std::uint8_t, Tag<Into>> bytes;
  if (columns <= 4) {  // as a picture has
    // A word from one of the last three pixels might reach past the end.
    const bool takes_words = sizeof(Into) == 1 && into.pitch == sizeof(Word) && from.column_stride == 1 &&
                             from.row_stride == columns;
    const std::int64_t done = takes_words ? std::max<std::int64_t>(rows - 3, 0) : 0;
    widen_pixels({from.data, from.row_stride}, flip, reinterpret_cast<Word*>(into.data), done, columns);
    for (std::int64_t i = 0; i < columns; ++i) {
      const auto* source = reinterpret_cast<const std::uint8_t*>(from.data) + i * from.column_stride;
      PLAIT_UNROLL for (std::int64_t row = done; row < rows; ++row) reinterpret_cast<Into*>(into.at(row))[i] =
          source[row * from.row_stride] ^ flip;
    }
    return;
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto* source = reinterpret_cast<const std::uint8_t*>(from.data) + row * from.row_stride;
    auto* target = reinterpret_cast<Into*>(into.at(row));
    std::int64_t i = 0;
    for (; from.column_stride == 1 && i + kLanes<Into> <= columns; i += kLanes<Into>) {
      const auto flipped = hn::Xor(hn::LoadU(bytes, source + i), hn::Set(bytes, flip));
      if constexpr (sizeof(Into) == 1) {
        store(flipped, target + i);
      } else {
        store(hn::PromoteTo(Tag<Into>(), flipped), target + i);
      }
    }
    for (; i < columns; ++i) target[i] = source[i * from.column_stride] ^ flip;
  }
}

void copy_bytes(Strided<const std::byte> from, std::uint8_t flip, bool widens, Rows<std::byte> into,
                std::int64_t rows, std::int64_t columns) {
  if (widens) return copy_bytes_as<std::uint16_t>(from, flip, into, rows, columns);
  copy_bytes_as<std::uint8_t>(from, flip, into, rows, columns);
}

/// `kOnes` has a 1 for each number of a word.
template <class Arithmetic, Word kOnes>
std::int32_t sum_words(const Word* words, std::int64_t count) {
  Words sums = splat(Word{0});
  for_each_vector<Word>(count, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
    Arithmetic::multiply_add(sums, load(words + i, lanes), splat(kOnes));
  });
  return hn::GetLane(hn::SumOfLanes(Tag<Word>(), sums));
}

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

/// The step of a run, given its largest magnitude and its 2-norm over that. With 2-norms of at most 46,300,
/// by Cauchy and Schwarz no sum passes 2^31. A NaN or an infinity makes the step NaN.
HWY_INLINE Floats step_for(Floats largest, Floats relative_norm) {
  return hn::Mul(largest, at_least(splat(1.0F / 32700), hn::Mul(relative_norm, splat(1.0F / 46200))));
}

/// Smaller runs are taken for zeros, as denormals are.
constexpr float kLeastMagnitude = 0x1p-110F;

float round_row(const float* from, std::int64_t depth, Word* into) {
  Floats largest = splat(kLeastMagnitude);
  for_each_vector<float>(depth, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
    largest = hn::Max(hn::Abs(load(from + i, lanes)), largest);
  });
  largest = hn::MaxOfLanes(Tag<float>(), largest);
  const Floats unit = hn::Div(splat(1.0F), largest);
  Floats squares = splat(0.0F);
  for_each_vector<float>(depth, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
    const Floats x = hn::Mul(load(from + i, lanes), unit);
    squares = hn::MulAdd(x, x, squares);
  });
  const Floats step = step_for(largest, hn::Sqrt(hn::SumOfLanes(Tag<float>(), squares)));
  const Floats per_step = hn::Div(splat(1.0F), step);
  for_each_vector<float>(depth, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
    const Words steps = nearest_integers(hn::Mul(load(from + i, lanes), per_step));
    hn::StoreU(hn::DemoteTo(Narrow<std::int16_t>(), steps), Narrow<std::int16_t>(),
               reinterpret_cast<std::int16_t*>(into) + i);
  });
  return hn::GetLane(step);
}

void round_panel(const float* from, std::int64_t depth, std::byte* into) {
  auto* const header = reinterpret_cast<Word*>(into);
  std::fill_n(header, PanelHeader::kScales * kWidth, 0);
  for (std::int64_t i = 0; i < kWidth; i += kLanes<float>) {
    const auto at = [&](std::int64_t k)
                        PLAIT_INLINE { return k < depth ? load(from + k * kWidth + i) : splat(0.0F); };
    Floats largest = splat(kLeastMagnitude);
    for (std::int64_t k = 0; k < depth; k += 2)
      largest = hn::Max(hn::Max(hn::Abs(at(k)), hn::Abs(at(k + 1))), largest);
    const Floats unit = hn::Div(splat(1.0F), largest);
    Floats squares = splat(0.0F);
    for (std::int64_t k = 0; k < depth; k += 2) {
      const Floats x = hn::Mul(at(k), unit);
      const Floats y = hn::Mul(at(k + 1), unit);
      squares = hn::Add(squares, hn::MulAdd(x, x, hn::Mul(y, y)));
    }
    const Floats step = step_for(largest, hn::Sqrt(squares));
    const Floats per_step = hn::Div(splat(1.0F), step);
    store(hn::BitCast(Tag<Word>(), step), header + PanelHeader::kScales * kWidth + i);
    for (std::int64_t k = 0; k < depth; k += 2) {
      const Words lower = hn::And(nearest_integers(hn::Mul(at(k), per_step)), splat(Word{0xFFFF}));
      const Words upper = hn::ShiftLeft<16>(nearest_integers(hn::Mul(at(k + 1), per_step)));
      store(hn::Or(lower, upper), header + (PanelHeader::kRows + k / 2) * kWidth + i);
    }
  }
}

#endif

IntegerKernels integer_table([[maybe_unused]] bool may_use_dot_products) {
  using Left = IntegerKernel::Left;
  [[maybe_unused]] static const bool is_able = has_dot_products();  // a virtual machine takes long to answer
  IntegerKernels kernels{{Left::int16, multiply<Pairs<std::int16_t>>},
                         nullptr,
                         depthwise<Pairs<Word>>,
                         copy_bytes,
                         sum_words<Pairs<Word>, 0x10001>,
                         nullptr,
                         nullptr};
  if constexpr (kIsX86 || HWY_TARGET == HWY_NEON) {
    if (may_use_dot_products && is_able) {
      kernels.bytes = {kIsX86 ? Left::uint8 : Left::int8, multiply<Quads>};
      kernels.depthwise = depthwise<Pairs<Word, kIsX86>>;
      kernels.sum_words = sum_words<Quads, 0x1010101>;
    }
  }
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  kernels.multiply_rounded =
      may_use_dot_products && is_able ? multiply<Pairs<Word, true>> : multiply<Pairs<Word>>;
  kernels.round_row = round_row;
  kernels.round_panel = round_panel;
#endif
  return kernels;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
namespace {

std::atomic<bool>& may_use_dot_products() {
  static std::atomic<bool> allowed = true;
  return allowed;
}

}  // namespace

HWY_EXPORT(integer_table);
IntegerKernels integer_kernels() { return HWY_DYNAMIC_DISPATCH(integer_table)(may_use_dot_products()); }

void allow_dot_products(bool allowed) { may_use_dot_products() = allowed; }

}  // namespace plait::cpu
#endif
