// What NVRTC gives every program, so that the host's compiler can build one. Like NVRTC, it has no standard
// library. See host_kernel.hpp.
#pragma once

#include "thread.hpp"

extern "C" {
Thread this_thread;
}

#define __CUDACC_RTC__
#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static  // one block runs at a time
#define __launch_bounds__(...)
#define threadIdx this_thread.number
#define blockIdx this_thread.block
#define blockDim this_thread.threads
#define gridDim this_thread.blocks
#define __syncthreads() this_thread.wait()
#define __uint_as_float(bits) __builtin_bit_cast(float, bits)
#define __longlong_as_double(bits) __builtin_bit_cast(double, bits)
#define static_assert(...)  // NVRTC checks them, and some use its own built-ins

using size_t = unsigned long;
using ptrdiff_t = long;

extern "C" void* memcpy(void*, const void*, size_t);
extern "C" void* memset(void*, int, size_t);
extern "C" int printf(const char*, ...);

inline int atomicCAS(int* word, int old, int fresh) { return __sync_val_compare_and_swap(word, old, fresh); }

// Plait's shuffles are of whole warps.
template <class T>
T __shfl_sync(unsigned mask, T value, unsigned lane, int line = __builtin_LINE()) {
  if (mask != ~0U) __builtin_trap();
  this_thread.shuffle(&value, sizeof value, lane % 32, line);
  return value;
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int line = __builtin_LINE()) {
  const unsigned lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane + delta < 32 ? lane + delta : lane, line);
}

// clang-format off
#define OVERLOADS(name, floats, doubles, arguments) \
  extern "C" float name##f floats;                  \
  extern "C" double name doubles;                   \
  inline float name floats { return name##f arguments; }
#define OF_ONE(name) OVERLOADS(name, (float x), (double), (x))
#define OF_TWO(name) OVERLOADS(name, (float x, float y), (double, double), (x, y))
OF_ONE(acos) OF_ONE(acosh) OF_ONE(asin) OF_ONE(asinh) OF_ONE(atan) OF_ONE(atanh) OF_ONE(cbrt) OF_ONE(ceil)
OF_ONE(cos) OF_ONE(cosh) OF_ONE(erf) OF_ONE(erfc) OF_ONE(exp) OF_ONE(exp2) OF_ONE(expm1) OF_ONE(fabs)
OF_ONE(floor) OF_ONE(lgamma) OF_ONE(log) OF_ONE(log10) OF_ONE(log1p) OF_ONE(log2) OF_ONE(nearbyint) OF_ONE(rint)
OF_ONE(round) OF_ONE(sin) OF_ONE(sinh) OF_ONE(sqrt) OF_ONE(tan) OF_ONE(tanh) OF_ONE(tgamma) OF_ONE(trunc)
OF_TWO(atan2) OF_TWO(copysign) OF_TWO(fdim) OF_TWO(fmax) OF_TWO(fmin) OF_TWO(fmod) OF_TWO(hypot)
OF_TWO(nextafter) OF_TWO(pow) OF_TWO(remainder)
OVERLOADS(fma, (float x, float y, float z), (double, double, double), (x, y, z))
template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class A, class B> auto min(A a, B b) { return b < a ? b : a; }
template <class A, class B> auto max(A a, B b) { return a < b ? b : a; }
// clang-format on

/// Every parameter of Plait's kernels takes eight bytes. Returns their number, and calls nothing if there are
/// no `words`.
template <class... Parameters>
int call_kernel(void (*kernel)(Parameters...), const unsigned long long* words) {
  struct Call {
    Call(void (*function)(Parameters...), Parameters... values) { function(values...); }
  };
  if (words != nullptr) Call{kernel, (Parameters)*words++...};  // braces go from left to right
  return sizeof...(Parameters);
}
