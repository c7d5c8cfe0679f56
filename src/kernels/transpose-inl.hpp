// Transposing in registers. Like each kernel, this file is compiled once for each instruction set.
#if defined(PLAIT_KERNELS_TRANSPOSE_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_TRANSPOSE_INL_HPP_
#undef PLAIT_KERNELS_TRANSPOSE_INL_HPP_
#else
#define PLAIT_KERNELS_TRANSPOSE_INL_HPP_
#endif

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// Each round moves the lowest bit of an element's place in the square to the top.
template <class T>
HWY_INLINE void transpose_square([[maybe_unused]] Vec<T> (&rows)[kLanes<T>]) {
#if HWY_TARGET != HWY_SCALAR
  constexpr int kHalf = kLanes<T> / 2;
  PLAIT_UNROLL for (int round = 1; round < kLanes<T>; round *= 2) {
    Vec<T> next[kLanes<T>];
    PLAIT_UNROLL for (int i = 0; i < kHalf; ++i) {
      next[i] = hn::ConcatEven(Tag<T>(), rows[2 * i + 1], rows[2 * i]);
      next[kHalf + i] = hn::ConcatOdd(Tag<T>(), rows[2 * i + 1], rows[2 * i]);
    }
    PLAIT_UNROLL for (int i = 0; i < kLanes<T>; ++i) rows[i] = next[i];
  }
#endif
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
