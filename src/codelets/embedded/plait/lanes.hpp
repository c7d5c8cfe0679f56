// Short vectors that behave as clang's do. They are classes because g++'s own vectors have no `.x`, cannot
// hold a half, and need more alignment than a field has.
#pragma once

#include <initializer_list>
#include <type_traits>

// NOLINTBEGIN(*-explicit-constructor, *-redundant-typename)
namespace plait::vertex_detail {

// clang-format off
template <class T, int kLanes> struct LaneStorage { T lanes[kLanes]; };
template <class T> struct LaneStorage<T, 2> { T x, y; };
template <class T> struct LaneStorage<T, 3> { T x, y, z, unused; };
template <class T> struct LaneStorage<T, 4> { T x, y, z, w; };
// clang-format on

/// Codelets cast the address of a field's element to this, so it may alias anything.
template <class T, int kLanes>
struct [[gnu::may_alias]] Lanes : LaneStorage<T, kLanes> {
  /// What a comparison gives in each lane: all ones, or zero.
  using Truth = std::conditional_t<
      sizeof(T) == 1, signed char,
      std::conditional_t<sizeof(T) == 2, short, std::conditional_t<sizeof(T) == 4, int, long long>>>;

  Lanes() = default;
  /// The lanes that are left out are zero.
  Lanes(std::initializer_list<T> first) {
    for (int i = 0; i < kLanes; ++i)
      (*this)[i] = i < static_cast<int>(first.size()) ? first.begin()[i] : T(0);
  }
  /// A number stands for itself in every lane.
  template <class Number, std::enable_if_t<std::is_convertible_v<const Number&, float>, int> =
                              0>  // NOLINT(modernize-use-constraints): C++17
  Lanes(const Number& number) {
    for (int i = 0; i < kLanes; ++i) (*this)[i] = static_cast<T>(number);
  }

  T& operator[](int lane) { return reinterpret_cast<T*>(this)[lane]; }
  const T& operator[](int lane) const { return reinterpret_cast<const T*>(this)[lane]; }

  /// `each(i)` in lane i.
  template <class Each>
  static Lanes from(const Each& each) {
    Lanes result;
    for (int i = 0; i < kLanes; ++i) result[i] = static_cast<T>(each(i));
    return result;
  }

  Lanes operator+() const { return *this; }
  Lanes operator-() const {
    return from([&](int i) { return -(*this)[i]; });
  }
  Lanes operator~() const {
    return from([&](int i) { return ~(*this)[i]; });
  }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLAIT_ARITHMETIC_(op)                                \
  friend Lanes operator op(const Lanes& a, const Lanes& b) { \
    return from([&](int i) { return a[i] op b[i]; });        \
  }                                                          \
  Lanes& operator op##=(const Lanes& b) { return *this = *this op b; }
#define PLAIT_COMPARISON_(op)                                                        \
  friend Lanes<Truth, kLanes> operator op(const Lanes& a, const Lanes& b) {          \
    return Lanes<Truth, kLanes>::from([&](int i) { return a[i] op b[i] ? -1 : 0; }); \
  }
  // NOLINTEND(bugprone-macro-parentheses)

  PLAIT_ARITHMETIC_(+)
  PLAIT_ARITHMETIC_(-)
  PLAIT_ARITHMETIC_(*)
  PLAIT_ARITHMETIC_(/)
  PLAIT_ARITHMETIC_(%)
  PLAIT_ARITHMETIC_(&)
  PLAIT_ARITHMETIC_(|)
  PLAIT_ARITHMETIC_(^)
  PLAIT_ARITHMETIC_(<<)
  PLAIT_ARITHMETIC_(>>)
  PLAIT_COMPARISON_(==)
  PLAIT_COMPARISON_(!=)
  PLAIT_COMPARISON_(<)
  PLAIT_COMPARISON_(<=)
  PLAIT_COMPARISON_(>)
  PLAIT_COMPARISON_(>=)

#undef PLAIT_ARITHMETIC_
#undef PLAIT_COMPARISON_
};

#if !__has_attribute(ext_vector_type)
/// Where this is declared, Plait puts it in the place of that attribute, which the compiler would ignore.
template <class T, int kLanes>
using ExtVector = Lanes<T, kLanes>;
#endif

}  // namespace plait::vertex_detail
// NOLINTEND(*-explicit-constructor, *-redundant-typename)
