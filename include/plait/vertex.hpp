// What codelets are written against. Plait carries its own copy, so none needs to be installed. It keeps to
// C++17, and needs no other header, since a GPU's run-time compiler has none.
#ifndef PLAIT_VERTEX_HPP_  // not #pragma once: a codelet may meet both that copy and an installed one
#define PLAIT_VERTEX_HPP_

#if __cplusplus < 201703L
#error "codelets need C++17 or later"
#endif

#ifndef __CUDACC_RTC__
#include <cstddef>
#include <cstdint>
#endif

// Fields stand in for numbers, and keep the names that Poplar gives them.
// NOLINTBEGIN(*-explicit-constructor, *-assign-operator, *-identifier-naming, *-enum-size,
// *-redundant-typename)
namespace plait {

/// IEEE binary16. Two halves give a half; beside any other number, a half counts as a float.
class half {
 public:
  half() = default;
  /// From any number, or a field that holds one. Rounds to nearest, ties to even.
  template <class T, class = decltype(*static_cast<const T*>(nullptr) * 1)>
  constexpr half(const T& value) : bits_(encode(+value)) {}

  constexpr operator float() const {
    const unsigned magnitude = bits_ & 0x7fffU;
    const unsigned rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    const unsigned normal = (magnitude << 13) + (rebias << 23);
    const unsigned denormal = bits_of(static_cast<float>(magnitude) * 0x1p-24F);
    return float_of((magnitude < 0x400 ? denormal : normal) | (bits_ & 0x8000U) << 16);
  }

  constexpr half operator-() const { return -static_cast<float>(*this); }
  // clang-format off
  template <class T> constexpr half& operator+=(const T& x) { return *this = *this + x; }
  template <class T> constexpr half& operator-=(const T& x) { return *this = *this - x; }
  template <class T> constexpr half& operator*=(const T& x) { return *this = *this * x; }
  template <class T> constexpr half& operator/=(const T& x) { return *this = *this / x; }
  // clang-format on

 private:
  static constexpr unsigned bits_of(float value) { return __builtin_bit_cast(unsigned, value); }
  static constexpr float float_of(unsigned bits) { return __builtin_bit_cast(float, bits); }

  static constexpr unsigned short encode(float value) {
    const unsigned magnitude = bits_of(value) & 0x7fffffffU;
    unsigned bits = (magnitude - ((127U - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    // The last place of 0.5 is that of a denormal half, so the addition does the rounding.
    if (magnitude < bits_of(0x1p-14F)) bits = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
    if (magnitude >= bits_of(0x1p16F)) bits = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    return static_cast<unsigned short>(bits | (bits_of(value) >> 16 & 0x8000));
  }

  /// Goes by way of a float that is rounded to odd, so that rounding twice does no harm.
  template <class T>
  static constexpr unsigned short encode(T number) {
    const auto value = static_cast<double>(number);
    const auto nearest = static_cast<float>(value);
    if (!(nearest < value || nearest > value)) return encode(nearest);
    const bool overshot = value > 0 ? nearest > value : nearest < value;
    return encode(float_of((bits_of(nearest) - (overshot ? 1 : 0)) | 1));
  }

  unsigned short bits_;
};

/// Accepted, like the alignment after it, for code written for tile machines. They change nothing.
enum class VectorLayout { SPAN, SHORT_SPAN, ONE_PTR, SCALED_PTR32, SCALED_PTR64, SCALED_PTR128, COMPACT_PTR };
enum class VectorListLayout { DELTAN, DELTANELEMENTS, COMPACT_DELTAN };

// Not `detail`, which would clash with a codelet's own after `using namespace plait`.
namespace vertex_detail {

using Size = decltype(sizeof(0));

// clang-format off
template <class A, class B> struct BothHalves {};
template <> struct BothHalves<half, half> { using type = half; };

/// What a scalar field converts to. C++ would not go on from a half to a float by itself.
template <class T> struct Converted { using type = T&; };
template <> struct Converted<half> { using type = float; };
template <> struct Converted<const half> { using type = float; };
// clang-format on

/// Thrown in checked mode.
struct OutOfRange {
  const void* vector;
  Size index;
  Size size;
};

/// Where a field points until it is connected. Nothing can lie there.
constexpr Size kNowhere = 0xffff'706c'6169'7400;

/// What every field holds. The engine fills it in.
template <class T>
class Span {
 public:
  Span() = default;
  /// No real size has its top bit set. Copying a vertex full of ones thus shows where all its fields lie,
  /// even those that cannot be named.
  Span(const Span& other) : data_(other.data_), size_(other.size_ & ~Size{0} >> 1) {}
  Span& operator=(const Span&) = delete;

 protected:
  T* data_ = reinterpret_cast<T*>(kNowhere);  // NOLINT(performance-no-int-to-ptr)
  Size size_ = 0;
};

template <class T>
class Scalar : public Span<T> {
 public:
  Scalar() = default;
  Scalar(const Scalar&) = default;

  T& operator*() const { return *this->data_; }
  T* operator->() const { return this->data_; }
  operator typename Converted<T>::type() const { return **this; }

  // Assignment writes the element; it never connects the field to another.
  // clang-format off
  T& operator=(const Scalar& x) const { return **this = *x; }
  template <class U> T& operator=(const U& x) const { return **this = x; }
  template <class U> T& operator+=(const U& x) const { return **this += x; }
  template <class U> T& operator-=(const U& x) const { return **this -= x; }
  template <class U> T& operator*=(const U& x) const { return **this *= x; }
  template <class U> T& operator/=(const U& x) const { return **this /= x; }
  template <class U> T& operator%=(const U& x) const { return **this %= x; }
  template <class U> T& operator&=(const U& x) const { return **this &= x; }
  template <class U> T& operator|=(const U& x) const { return **this |= x; }
  template <class U> T& operator^=(const U& x) const { return **this ^= x; }
  template <class U> T& operator<<=(const U& x) const { return **this <<= x; }
  template <class U> T& operator>>=(const U& x) const { return **this >>= x; }
  // clang-format on
};

}  // namespace vertex_detail

// clang-format off
template <class A, class B> constexpr typename vertex_detail::BothHalves<A, B>::type operator+(A a, B b) { return +a + +b; }
template <class A, class B> constexpr typename vertex_detail::BothHalves<A, B>::type operator-(A a, B b) { return +a - +b; }
template <class A, class B> constexpr typename vertex_detail::BothHalves<A, B>::type operator*(A a, B b) { return +a * +b; }
template <class A, class B> constexpr typename vertex_detail::BothHalves<A, B>::type operator/(A a, B b) { return +a / +b; }
// clang-format on

/// Adjacent elements, aligned only as one element is. A copy refers to the same elements.
template <class T, VectorLayout = VectorLayout::SPAN, unsigned Alignment = 1, bool Interleaved = false>
class Vector : public vertex_detail::Span<T> {
 public:
  using value_type = T;
  using size_type = vertex_detail::Size;
  using iterator = T*;
  using const_iterator = const T*;

  Vector() {}  // NOLINT(modernize-use-equals-default): clang would not allow a const Vector field

  size_type size() const { return this->size_; }
  bool empty() const { return size() == 0; }
  T* data() const { return this->data_; }
  T* begin() const { return data(); }
  T* end() const { return data() + size(); }

  T& operator[](size_type index) const {
#ifdef PLAIT_CHECKED
    if (index >= size()) throw vertex_detail::OutOfRange{this, index, size()};
#endif
    return data()[index];
  }
};

/// Vectors of any lengths. It is a field only inside an Input, Output or InOut.
template <class T, VectorListLayout = VectorListLayout::DELTANELEMENTS, unsigned Alignment = 1,
          bool Interleaved = false>
class VectorList : public Vector<Vector<T>> {};

namespace vertex_detail {

template <class T>
struct Access {
  using Read = Scalar<const T>;
  using Write = Scalar<T>;
};
template <class T, VectorLayout Layout, unsigned Alignment, bool Interleaved>
struct Access<Vector<T, Layout, Alignment, Interleaved>> {
  using Read = Vector<const T>;
  using Write = Vector<T>;
};
template <class T, VectorListLayout Layout, unsigned Alignment, bool Interleaved>
struct Access<VectorList<T, Layout, Alignment, Interleaved>> {
  using Read = VectorList<const T>;
  using Write = VectorList<T>;
};

}  // namespace vertex_detail

/// A field that reads a tensor. T is a number, a Vector or a VectorList.
template <class T>
class Input : public vertex_detail::Access<T>::Read {};

/// A field that writes a tensor. It starts with the tensor's old contents, and may be read.
template <class T>
class Output : public vertex_detail::Access<T>::Write {
 public:
  Output() = default;
  Output(const Output&) = default;
  Output(Output&&) = delete;  // or std::swap of two scalars would compile, and lose a value
  decltype(auto) operator=(const Output& x) const { return vertex_detail::Access<T>::Write::operator=(x); }
  using vertex_detail::Access<T>::Write::operator=;
};

/// A field that reads and writes a tensor.
template <class T>
class InOut : public Output<T> {
 public:
  InOut() = default;
  InOut(const InOut&) = default;
  InOut(InOut&&) = delete;
  decltype(auto) operator=(const InOut& x) const { return Output<T>::operator=(x); }
  using Output<T>::operator=;
};

/// The base of a class with public fields and `compute()`, which returns void, or false to stop the run.
class Vertex {};

/// The base of a class whose `compute(unsigned worker)` is called once for each worker, perhaps in parallel.
class MultiVertex {
 public:
  static constexpr unsigned num_workers() { return 6; }
  static constexpr unsigned numWorkers() { return num_workers(); }
};

}  // namespace plait
// NOLINTEND(*-explicit-constructor, *-assign-operator, *-identifier-naming, *-enum-size,
// *-redundant-typename)

#endif
