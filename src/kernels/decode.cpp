#include "kernels/decode.hpp"

#include <algorithm>

#include "base/element.hpp"
#include "kernels/integer_gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/decode.cpp"
#include <hwy/foreach_target.h>

#include "kernels/dot-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using Floats = Vec<float>;
using Codes = Vec<std::uint32_t>;
constexpr std::int64_t kWidth = kPanelWidth<float>;
constexpr std::int64_t kStep = kLanes<float>;

/// One stream from memory is slow unless it is asked for this many bytes ahead.
constexpr std::int64_t kLead = 8192;
HWY_INLINE void fetch_ahead(const void* now) { __builtin_prefetch(static_cast<const char*>(now) + kLead); }

template <Format kFormat>
struct Halves {
  static HWY_INLINE Floats widen(const std::uint16_t* from) {
    const hn::Rebind<std::uint16_t, Tag<float>> codes;
    if constexpr (kFormat == Format::bfloat16) {
      return hn::BitCast(Tag<float>(),
                         hn::ShiftLeft<16>(hn::PromoteTo(Tag<std::uint32_t>(), hn::LoadU(codes, from))));
    } else {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
      float values[kStep];  // Highway's portable conversion knows no infinity
      for (int i = 0; i < kStep; ++i) values[i] = convert<float>(plait::load<half>(from, i));
      return load(values);
#else
      return hn::PromoteTo(Tag<float>(), hn::LoadU(hn::Rebind<hwy::float16_t, Tag<float>>(),
                                                   reinterpret_cast<const hwy::float16_t*>(from)));
#endif
    }
  }

  static bool encode(const float* from, std::int64_t count, std::byte* into) {
    auto* const codes = reinterpret_cast<std::uint16_t*>(into);
    const Tag<std::uint32_t> words;
    Codes lost = hn::Zero(words);
    for (std::int64_t i = 0; i < count; i += kStep) {
      const Floats values = load(from + i);
      if constexpr (kFormat == Format::bfloat16) {
        const hn::Rebind<std::uint16_t, Tag<float>> halves;
        hn::StoreU(hn::DemoteTo(halves, hn::BitCast(Tag<std::int32_t>(),
                                                    hn::ShiftRight<16>(hn::BitCast(words, values)))),
                   halves, codes + i);
      } else {
        const hn::Rebind<hwy::float16_t, Tag<float>> halves;
        hn::StoreU(hn::DemoteTo(halves, values), halves, reinterpret_cast<hwy::float16_t*>(codes + i));
      }
      lost = hn::Or(lost, hn::BitCast(words, hn::Xor(values, widen(codes + i))));
    }
    return hn::AllTrue(words, hn::Eq(lost, hn::Zero(words)));
  }

  static void decode(const EncodedPanel& panel, std::int64_t first, std::int64_t count, float* into) {
    const auto* from = reinterpret_cast<const std::uint16_t*>(panel.data) + first * kWidth;
    for (std::int64_t i = 0; i < count * kWidth; i += kStep) {
      fetch_ahead(from + i);
      store(widen(from + i), into + i);
    }
  }

  static void multiply_row(const EncodedPanel& panel, const float* x, std::int64_t depth, float* y) {
    constexpr int kChains = 8 / kTileVectors;  // which hide the latency of the sums
    Floats sums[kChains][kTileVectors];
    PLAIT_UNROLL for (auto& chain : sums) { PLAIT_UNROLL for (Floats& sum : chain) sum = splat(0.0F); }
    const auto add = [&](std::int64_t k, Floats(&chain)[kTileVectors]) PLAIT_INLINE {
      const auto* row = reinterpret_cast<const std::uint16_t*>(panel.data) + k * kWidth;
      PLAIT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
        if (v % 2 == 0) fetch_ahead(row + v * kStep);
        chain[v] = hn::MulAdd(splat(x[k]), widen(row + v * kStep), chain[v]);
      }
    };
    std::int64_t k = 0;
    for (; k + kChains <= depth; k += kChains) {
      PLAIT_UNROLL for (int c = 0; c < kChains; ++c) add(k + c, sums[c]);
    }
    for (; k < depth; ++k) add(k, sums[0]);
    PLAIT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
      PLAIT_UNROLL for (int c = 1; c < kChains; ++c) sums[0][v] = hn::Add(sums[0][v], sums[c][v]);
      store(sums[0][v], y + v * kStep);
    }
  }
};

template <int kBits>
struct Integers {
  static constexpr int kPerWord = 32 / kBits;
  static constexpr int kPerHalf = kPerWord / 2;
  static constexpr std::uint32_t kMask = (1U << kBits) - 1;

  struct Block {
    HWY_INLINE Block(const EncodedPanel& panel, std::int64_t index) {
      const std::int64_t header = panel.has_zeros ? 2 : 1;
      scales =
          reinterpret_cast<const float*>(panel.data) + index * (header + panel.block / kPerWord) * kWidth;
      words = reinterpret_cast<const std::uint32_t*>(scales + header * kWidth);
    }
    HWY_INLINE Floats zeros(const EncodedPanel& panel, std::int64_t column) const {
      return panel.has_zeros ? load(scales + kWidth + column) : splat(panel.zero);
    }
    const float* scales;
    const std::uint32_t* words;
  };

  static void decode(const EncodedPanel& panel, std::int64_t first, std::int64_t count, float* into) {
    for (std::int64_t k = first; k < first + count; k += kPerWord, into += kPerWord * kWidth) {
      const Block block(panel, k >> __builtin_ctzll(panel.block));
      const std::uint32_t* row = block.words + (k & (panel.block - 1)) / kPerWord * kWidth;
      for (std::int64_t i = 0; i < kWidth; i += kStep) {
        fetch_ahead(row + i);
        const Floats scales = load(block.scales + i);
        const Floats zeros = block.zeros(panel, i);
        Codes words = load(row + i);
        PLAIT_UNROLL for (int j = 0; j < kPerWord; ++j, words = hn::ShiftRight<kBits>(words)) {
          const Floats codes =
              hn::ConvertTo(Tag<float>(), hn::BitCast(Tag<std::int32_t>(), hn::And(words, splat(kMask))));
          store(hn::Mul(hn::Sub(codes, zeros), scales), into + j * kWidth + i);
        }
      }
    }
  }

  /// The float32 whose bit `kBits * place` counts 1. A code can be written into it where it lies, with no
  /// shift and no conversion.
  static constexpr float carrier(int place) { return static_cast<float>(1 << (23 - kBits * place)); }

  static void multiply_row(const EncodedPanel& shared_panel, const float* x, std::int64_t depth, float* y) {
    const EncodedPanel panel = shared_panel;
    std::fill_n(y, kWidth, 0.0F);
    float last[EncodedPanel::kDeepestBlock];
    for (std::int64_t first = 0, index = 0; first < depth; first += panel.block, ++index) {
      const float* factors = x + first;
      if (depth - first < panel.block) {
        std::fill(std::copy(factors, x + depth, last), last + panel.block, 0.0F);
        factors = last;
      }
      const Block block(panel, index);
      for (std::int64_t i = 0; i < kWidth; i += kStep) {
        constexpr int kChains = 4;
        Floats sums[kChains];
        Floats origins[kPerHalf];
        PLAIT_UNROLL for (Floats& sum : sums) sum = splat(0.0F);
        PLAIT_UNROLL for (int j = 0; j < kPerHalf; ++j) origins[j] =
            hn::Add(splat(carrier(j)), block.zeros(panel, i));
        fetch_ahead(block.scales + i);
        const std::uint32_t* row = block.words + i;
        for (const float* factor = factors; factor < factors + panel.block;
             factor += kPerWord, row += kWidth) {
          fetch_ahead(row);
          const Codes halves[] = {load(row), hn::ShiftRight<16>(load(row))};
          PLAIT_UNROLL for (int j = 0; j < kPerWord; ++j) {
            const int place = j % kPerHalf;
            const Codes bits = hn::OrAnd(hn::BitCast(Tag<std::uint32_t>(), splat(carrier(place))),
                                         halves[j / kPerHalf], splat(kMask << kBits * place));
            sums[j % kChains] = hn::MulAdd(hn::Sub(hn::BitCast(Tag<float>(), bits), origins[place]),
                                           splat(factor[j]), sums[j % kChains]);
          }
        }
        const Floats sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
        store(hn::MulAdd(sum, load(block.scales + i), load(y + i)), y + i);
      }
    }
  }
};

/// A block of a rounded row. Its bytes follow, with the even ones of each 8 first, as the nibbles of a word
/// come apart.
struct RoundedBlock {
  float step;
  float sum;  ///< Of its bytes.
};

[[maybe_unused]] void round_row(const float* x, std::int64_t depth, std::int64_t block, std::byte* into) {
  for (std::int64_t first = 0; first < depth; first += block, into += sizeof(RoundedBlock) + block) {
    const std::int64_t count = std::min(block, depth - first);
    Floats largest = splat(0x1p-110F);  // a smaller block is taken for zeros, as denormals are
    Floats nan_unless_finite = splat(0.0F);
    for_each_vector<float>(count, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      largest = hn::Max(hn::Abs(load(x + first + i, lanes)), largest);
      nan_unless_finite = hn::MulAdd(load(x + first + i, lanes), splat(0.0F), nan_unless_finite);
    });
    largest = hn::MaxOfLanes(Tag<float>(), largest);
    const Floats per_step = hn::Div(splat(127.0F), largest);
    std::array<std::uint8_t, EncodedPanel::kDeepestBlock>
        bytes;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    if (count < block) bytes.fill(0);
    Floats sums = nan_unless_finite;
    for_each_vector<float>(count, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      const Floats steps = hn::Round(hn::Mul(load(x + first + i, lanes), per_step));
      sums = hn::Add(sums, steps);
      hn::StoreU(lowest_bytes(nearest_integers(steps)), BytesOfWords(), bytes.data() + i);
    });
    plait::store(
        into, 0,
        RoundedBlock{hn::GetLane(largest) * (1.0F / 127), hn::GetLane(hn::SumOfLanes(Tag<float>(), sums))});
    for (std::int64_t i = 0; i < block / 8; ++i) {
      auto eight = plait::load<std::uint64_t>(bytes.data(), i);
      for (const auto& [shift, mask] : {std::pair(8, 0x0000FF000000FF00ULL), {16, 0x00000000FFFF0000ULL}}) {
        const std::uint64_t changes = (eight ^ eight >> shift) & mask;
        eight ^= changes | changes << shift;
      }
      plait::store(into + sizeof(RoundedBlock), i, eight);
    }
  }
}

template <class Arithmetic>
void multiply_rounded_row(const EncodedPanel& shared_panel, const std::byte* x, std::int64_t depth,
                          float* y) {
  const EncodedPanel panel = shared_panel;
  Floats totals[kTileVectors];
  PLAIT_UNROLL for (Floats& total : totals) total = splat(0.0F);
  for (std::int64_t first = 0, index = 0; first < depth; first += panel.block, ++index) {
    const Integers<4>::Block block(panel, index);
    const auto [step, sum] = plait::load<RoundedBlock>(x);
    x += sizeof(RoundedBlock);
    Words sums[2][kTileVectors];
    PLAIT_UNROLL for (int v = 0; v < kTileVectors; ++v) sums[0][v] = sums[1][v] = splat(Word{0});
    for (std::int64_t row = 0; row < panel.block / 8; ++row, x += 8) {
      PLAIT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
        const auto* codes = reinterpret_cast<const Word*>(block.words) + row * kWidth + v * kStep;
        fetch_ahead(codes);
        const Words nibbles = splat(Word{0x0F0F0F0F});
        Arithmetic::multiply_add(sums[0][v], hn::And(load(codes), nibbles), splat(plait::load<Word>(x, 0)));
        Arithmetic::multiply_add(sums[1][v], hn::And(hn::ShiftRight<4>(load(codes)), nibbles),
                                 splat(plait::load<Word>(x, 1)));
      }
    }
    PLAIT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
      fetch_ahead(block.scales + v * kStep);
      const Floats centred = hn::NegMulAdd(block.zeros(panel, v * kStep), splat(sum),
                                           hn::ConvertTo(Tag<float>(), hn::Add(sums[0][v], sums[1][v])));
      totals[v] = hn::MulAdd(centred, hn::Mul(load(block.scales + v * kStep), splat(step)), totals[v]);
    }
  }
  PLAIT_UNROLL for (int v = 0; v < kTileVectors; ++v) store(totals[v], y + v * kStep);
}

template <class Decoder>
constexpr DecodeKernels kRow = {Decoder::decode, Decoder::multiply_row};
template <Format kFormat, class Decoder = Halves<kFormat>>
constexpr DecodeKernels kHalvesRow = {Decoder::decode, Decoder::multiply_row, Decoder::encode};

DecodeKernels decode_table(Format format) {
  if (format == Format::float16) return kHalvesRow<Format::float16>;
  if (format == Format::bfloat16) return kHalvesRow<Format::bfloat16>;
  if (format == Format::bytes) return kRow<Integers<8>>;
  DecodeKernels kernels = kRow<Integers<4>>;
  if constexpr (kStep > 1) {
    kernels.round_row = round_row;
    if (integer_kernels().bytes.per_word() == 4) kernels.multiply_rounded_row = multiply_rounded_row<Quads>;
  }
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if (kernels.multiply_rounded_row == nullptr)
    kernels.multiply_rounded_row = multiply_rounded_row<SmallQuads>;
#endif
  return kernels;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(decode_table);
DecodeKernels decode_kernels(Format format) { return HWY_DYNAMIC_DISPATCH(decode_table)(format); }

}  // namespace plait::cpu
#endif
