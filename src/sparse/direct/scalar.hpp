// Real and complex numbers alike, and room for them.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>

#include "base/memory.hpp"

namespace plait::sparse {

template <class T>
using RealOf = decltype(std::real(T()));
template <class T>
inline constexpr bool kIsComplex = !std::is_floating_point_v<T>;
/// The like of T in float64.
template <class T>
using WideOf = std::conditional_t<kIsComplex<T>, std::complex<double>, double>;
/// The real numbers in a T.
template <class T>
inline constexpr std::int64_t kParts = kIsComplex<T> ? 2 : 1;
/// How many fill a cache line.
template <class T>
inline constexpr std::int64_t kPerLine = kAlignment / sizeof(T);

template <class T>
auto* reals_of(T* numbers) {
  return reinterpret_cast<std::conditional_t<std::is_const_v<T>, const RealOf<T>, RealOf<T>>*>(numbers);
}

/// The larger magnitude of the two parts.
template <class T>
RealOf<T> magnitude(T value) {
  if constexpr (kIsComplex<T>) return std::max(std::abs(value.real()), std::abs(value.imag()));
  return std::abs(std::real(value));
}

template <class T>
T conjugate_if(bool condition, T value) {
  if constexpr (kIsComplex<T>) return condition ? std::conj(value) : value;
  return value;
}

/// The operator checks each complex product for infinities, which costs as much again.
template <class T>
T times(T a, T b) {
  if constexpr (kIsComplex<T>) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  } else {
    return a * b;
  }
}

/// Uninitialised and aligned room that only grows.
template <class T>
class Scratch {
 public:
  /// What it held is lost if it has to grow.
  T* reserve(std::int64_t count) {
    if (count > capacity_) {
      const std::int64_t capacity = std::max(count, capacity_ + capacity_ / 2);
      *this = {};
      buffer_ = allocate(capacity * sizeof(T));
      capacity_ = capacity;
    }
    return data();
  }

  T* data() const { return reinterpret_cast<T*>(buffer_.get()); }
  std::int64_t capacity() const { return capacity_; }

 private:
  Buffer buffer_;
  std::int64_t capacity_ = 0;
};

}  // namespace plait::sparse
