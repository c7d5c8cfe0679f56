// Sums of products within 32-bit lanes, as Arithmetics for `sum_tile`. Highway 1.0 has no dot products, so
// they are named here. It is compiled once for each instruction set.
#if defined(PLAIT_KERNELS_DOT_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_DOT_INL_HPP_
#undef PLAIT_KERNELS_DOT_INL_HPP_
#else
#define PLAIT_KERNELS_DOT_INL_HPP_
#endif

#include "kernels/integer_gemm.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

using Words = Vec<Word>;

/// Four bytes times four, in one instruction. On x86 the first are unsigned.
struct Quads {
  using Lane = Word;
  using Weight = Word;
  static HWY_INLINE Words load(const Word* weights) { return HWY_NAMESPACE::load(weights); }
  static HWY_INLINE void multiply_add([[maybe_unused]] Words& sum, [[maybe_unused]] Words a,
                                      [[maybe_unused]] Words b) {
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
    auto raw = sum.raw;  // an array whose element is an operand would stay in memory
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(raw) : "x"(a.raw), "x"(b.raw));
#elif HWY_TARGET == HWY_NEON
    asm(".arch armv8.2-a+crypto+dotprod\nsdot %0.4s, %1.16b, %2.16b" : "+w"(raw) : "w"(a.raw), "w"(b.raw));
#endif
    sum = Words{raw};
#endif
  }
};

/// Two int16 times two. The weights are a Word of them, or else two int8, which are widened in registers.
template <class Stored, bool kUsesDotProduct = false>
struct Pairs {
  using Lane = Word;
  using Weight = Stored;

  static HWY_INLINE Words load(const Weight* weights) {
    if constexpr (std::is_same_v<Weight, Word>) {
      return HWY_NAMESPACE::load(weights);
    } else {
#if HWY_TARGET == HWY_SCALAR
      return splat<Word>(static_cast<std::uint16_t>(static_cast<std::int8_t>(*weights)) |
                         *weights >> 8 << 16);
#else
      const hn::Rebind<std::int8_t, Tag<std::int16_t> > bytes;
      const auto pairs = hn::LoadU(bytes, reinterpret_cast<const std::int8_t*>(weights));
      return hn::BitCast(Tag<Word>(), hn::PromoteTo(Tag<std::int16_t>(), pairs));
#endif
    }
  }

  /// g++ spills the sums unless it is told the very instructions.
  static HWY_INLINE void multiply_add(Words& sum, Words a, Words b) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    auto raw = sum.raw;
    if constexpr (!kUsesDotProduct) {
      Words products;
      asm("vpmaddwd %3, %2, %1\nvpaddd %1, %0, %0" : "+v"(raw), "=&v"(products.raw) : "v"(a.raw), "v"(b.raw));
    } else if constexpr (HWY_TARGET == HWY_AVX3) {
      asm("vpdpwssd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
    } else {
      asm("%{vex%} vpdpwssd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
    }
    sum = Words{raw};
#elif HWY_TARGET == HWY_NEON
    const int16x8_t x = vreinterpretq_s16_s32(a.raw);
    const int16x8_t y = vreinterpretq_s16_s32(b.raw);
    sum = hn::Add(sum, Words(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y))));
#else
    const auto lower = [](Words x) PLAIT_INLINE { return hn::ShiftRight<16>(hn::ShiftLeft<16>(x)); };
    sum = hn::Add(
        sum, hn::Add(hn::Mul(lower(a), lower(b)), hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<16>(b))));
#endif
  }
};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
/// Quads without a dot product. Its 16-bit sums saturate, so the unsigned bytes must be below 128.
struct SmallQuads {
  static HWY_INLINE void multiply_add(Words& sum, Words a, Words b) {
    auto pairs = a.raw;
    asm("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(a.raw), "v"(b.raw));
    Pairs<Word>::multiply_add(sum, Words{pairs}, splat(Word{0x10001}));
  }
};
#endif

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
