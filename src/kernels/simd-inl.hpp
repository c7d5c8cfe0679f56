// Helpers for all kernels. Like each of them, this file is compiled once for each instruction set.
#if defined(PLAIT_KERNELS_SIMD_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_SIMD_INL_HPP_
#undef PLAIT_KERNELS_SIMD_INL_HPP_
#else
#define PLAIT_KERNELS_SIMD_INL_HPP_
#endif

#include <hwy/highway.h>

#include <type_traits>

#include "kernels/kernels.hpp"

// Arrays of vectors live in registers only if every loop over them is unrolled and every lambda inlined.
// Without vectors few of those arrays would fit, so the scalar fallback, which is compiled last, is made
// small instead. A file whose tile does fit defines PLAIT_UNROLLS_SCALARS.
#undef PLAIT_UNROLL
#if HWY_TARGET == HWY_SCALAR && !defined(PLAIT_UNROLLS_SCALARS)
#define PLAIT_UNROLL
#if defined(__OPTIMIZE__) && !defined(__clang__)
#pragma GCC optimize("Os")
#endif
#else
#define PLAIT_UNROLL _Pragma("GCC unroll 16")
#endif
#define PLAIT_INLINE HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class T>
inline constexpr auto kLanes = static_cast<std::int64_t>(hn::MaxLanes(Tag<T>()));
/// Vectors in a cache line.
inline constexpr int kLineVectors = 64 / HWY_MAX(hn::MaxLanes(Tag<std::uint8_t>()), 16);
inline constexpr int kRegisters = HWY_TARGET <= HWY_AVX3 || HWY_TARGET == HWY_NEON ? 32 : 16;
/// The width of the matrix product's register tile, and so of the panels that its right-hand side is packed
/// in.
inline constexpr int kTileVectors = kRegisters / 8;
template <class T>
inline constexpr std::int64_t kPanelWidth = kTileVectors * kLanes<T>;

template <class T>
HWY_INLINE Vec<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}

/// Hides a value from the optimiser, which would otherwise derive more from it than the registers can hold.
template <class T>
HWY_INLINE void make_opaque(T& value) {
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

// A load or store takes a count of lanes: a number for part of a vector, or Whole. Without AVX-512 parts go
// by halves, since other masked moves can fault on some processors and are slow on others.
struct Whole {};

template <class T>
HWY_INLINE Vec<T> load(const T* from, Whole /*count*/ = {}) {
  return hn::LoadU(Tag<T>(), from);
}

template <class T>
HWY_INLINE void store(Vec<T> value, T* into, Whole /*count*/ = {}) {
  hn::StoreU(value, Tag<T>(), into);
}

#undef PLAIT_PART
#if HWY_TARGET == HWY_AVX3
#define PLAIT_PART HWY_INLINE

template <class D>
HWY_INLINE hn::Mask<D> first_lanes(D /*d*/, std::int64_t count) {
  return {static_cast<decltype(hn::Mask<D>().raw)>(_bzhi_u64(~std::uint64_t{0}, count))};
}
#else
#define PLAIT_PART HWY_NOINLINE
#endif

/// `count` is less than the number of lanes, and not negative. The others are zero.
template <class D>
HWY_INLINE hn::Vec<D> load_part(D d, [[maybe_unused]] const hn::TFromD<D>* from,
                                [[maybe_unused]] std::int64_t count) {
#if HWY_TARGET == HWY_AVX3
  return hn::MaskedLoad(first_lanes(d, count), d, from);
#elif HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr std::int64_t kHalf = hn::MaxLanes(D()) / 2; kHalf > 0) {
    const hn::Half<D> half;
    if (count < kHalf) return hn::Combine(d, hn::Zero(half), load_part(half, from, count));
    return hn::Combine(d, load_part(half, from + kHalf, count - kHalf), hn::LoadU(half, from));
  }
#endif
  return hn::Zero(d);
}

template <class D>
HWY_INLINE void store_part(D /*d*/, [[maybe_unused]] hn::Vec<D> value, [[maybe_unused]] hn::TFromD<D>* into,
                           [[maybe_unused]] std::int64_t count) {
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(value, first_lanes(D(), count), D(), into);
#elif HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr std::int64_t kHalf = hn::MaxLanes(D()) / 2; kHalf > 0) {
    const hn::Half<D> half;
    if (count < kHalf) return store_part(half, hn::LowerHalf(half, value), into, count);
    hn::StoreU(hn::LowerHalf(half, value), half, into);
    store_part(half, hn::UpperHalf(half, value), into + kHalf, count - kHalf);
  }
#endif
}

template <class T>
PLAIT_PART Vec<T> load(const T* from, std::int64_t count) {
  return load_part(Tag<T>(), from, count);
}

template <class T>
PLAIT_PART void store(Vec<T> value, T* into, std::int64_t count) {
  store_part(Tag<T>(), value, into, count);
}

/// Calls `body(first, lanes)` for each vector of `count` elements.
template <class T, class Body>
HWY_INLINE void for_each_vector(std::int64_t count, const Body& body) {
  std::int64_t first = 0;
  for (; first + kLanes<T> <= count; first += kLanes<T>) body(first, Whole());
  if constexpr (kLanes<T> > 1) {
    if (first < count) body(first, count - first);
  }
}

/// Copies `count` elements between ranges that do not overlap; much quicker than memcpy for short ones.
template <class T>
HWY_INLINE void copy_elements(const T* from, T* into, std::int64_t count) {
  if (count < kLanes<T>) return store_part(Tag<T>(), load_part(Tag<T>(), from, count), into, count);
  const std::int64_t last = count - kLanes<T>;
  for (std::int64_t i = 0; i < last; i += kLanes<T>) store(load(from + i), into + i);
  store(load(from + last), into + last);
}

template <class T>
HWY_INLINE void fill_elements(T value, T* into, std::int64_t count) {
  for_each_vector<T>(count,
                     [&](std::int64_t i, auto lanes) PLAIT_INLINE { store(splat(value), into + i, lanes); });
}

// x86 gives the second operand when either is NaN, which is just what these two need. `bound` is not NaN.
inline constexpr bool kSecondWinsOnNan = HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;

template <class V>
HWY_INLINE V at_least(V bound, V value) {
  return kSecondWinsOnNan ? hn::Max(bound, value) : hn::IfThenElse(hn::Gt(bound, value), bound, value);
}

template <class V>
HWY_INLINE V at_most(V bound, V value) {
  return kSecondWinsOnNan ? hn::Min(bound, value) : hn::IfThenElse(hn::Lt(bound, value), bound, value);
}

/// The result is NaN if either argument is.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::Or(at_least(a, b), hn::VecFromMask(hn::DFromV<V>(), hn::IsNaN(a)));
}

template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::Or(at_most(a, b), hn::VecFromMask(hn::DFromV<V>(), hn::IsNaN(a)));
}

// Highway's forms of the next two take several instructions more.

/// The values are within the range of int32.
HWY_INLINE Vec<std::int32_t> nearest_integers(Vec<float> values) {
#if HWY_TARGET == HWY_AVX3
  return Vec<std::int32_t>{_mm512_maskz_cvtps_epi32(0xFFFF, values.raw)};
#elif HWY_TARGET == HWY_AVX2
  return Vec<std::int32_t>{_mm256_cvtps_epi32(values.raw)};
#else
  return hn::NearestInt(values);
#endif
}

using BytesOfWords = hn::Rebind<std::uint8_t, Tag<std::int32_t>>;

HWY_INLINE hn::Vec<BytesOfWords> lowest_bytes(Vec<std::int32_t> words) {
#if HWY_TARGET == HWY_AVX3
  return hn::Vec<BytesOfWords>{_mm512_maskz_cvtepi32_epi8(0xFFFF, words.raw)};
#else
  return hn::TruncateTo(BytesOfWords(), hn::BitCast(Tag<std::uint32_t>(), words));
#endif
}

template <class T, class Lanes>
HWY_INLINE Vec<T> apply(const Finish<T>& finish, Vec<T> sum, std::int64_t row, std::int64_t column,
                        Lanes lanes) {
  if (finish.bias) sum = hn::Add(sum, load(finish.bias + column, lanes));
  if (finish.addend.data) sum = hn::Add(sum, load(finish.addend.at(row, column), lanes));
  return finish.clamps ? at_most(splat(finish.high), at_least(splat(finish.low), sum)) : sum;
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
