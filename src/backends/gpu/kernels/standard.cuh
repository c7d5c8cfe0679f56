// The commonest parts of the standard library, which NVRTC lacks. The host's compiler has expanded the macros
// in a codelet already, so this also has the built-ins that those expand to.

// CUDA has global functions of these names, which would be preferred to a codelet's own templates.
#define min plait_min
#define max plait_max
#define abs plait_abs
#define rsqrt plait_rsqrt

#define __null 0L
#define __builtin_inff() __builtin_bit_cast(float, 0x7f800000)
#define __builtin_huge_valf() __builtin_inff()
#define __builtin_nanf(tag) __builtin_bit_cast(float, 0x7fc00000)
#define __builtin_inf() __builtin_bit_cast(double, 0x7ff0000000000000)
#define __builtin_huge_val() __builtin_inf()
#define __builtin_nan(tag) __builtin_bit_cast(double, 0x7ff8000000000000)

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using intptr_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;

inline int abs(int x) { return x < 0 ? -x : x; }

namespace std {

using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::intptr_t, ::ptrdiff_t;
using ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uintptr_t, ::size_t;
using ::abs, ::memcpy, ::memset, ::printf;

// <type_traits>

template <class T, T Value> struct integral_constant {
  static constexpr T value = Value;
  constexpr operator T() const { return Value; }
};
template <bool Value> using bool_constant = integral_constant<bool, Value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

template <bool If, class T, class Else> struct conditional { using type = T; };
template <class T, class Else> struct conditional<false, T, Else> { using type = Else; };
template <bool If, class T, class Else> using conditional_t = typename conditional<If, T, Else>::type;
template <bool If, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool If, class T = void> using enable_if_t = typename enable_if<If, T>::type;

template <class A, class B> struct is_same : false_type {};
template <class A> struct is_same<A, A> : true_type {};
template <class A, class B> constexpr bool is_same_v = is_same<A, B>::value;
template <class T, class... Any> constexpr bool plait_is_one_of = (is_same_v<const volatile T, const volatile Any> || ...);

#define PLAIT_TRAIT(name, ...)                                    \
  template <class T> struct name : bool_constant<__VA_ARGS__> {}; \
  template <class T> constexpr bool name##_v = name<T>::value;
PLAIT_TRAIT(is_void, plait_is_one_of<T, void>)
PLAIT_TRAIT(is_floating_point, plait_is_one_of<T, float, double>)
PLAIT_TRAIT(is_signed, plait_is_one_of<T, float, double, signed char, short, int, long, long long> ||
                           (plait_is_one_of<T, char> && char(-1) < 0))
PLAIT_TRAIT(is_integral, plait_is_one_of<T, bool, char, signed char, short, int, long, long long, unsigned char,
                                         unsigned short, unsigned, unsigned long, unsigned long long>)
PLAIT_TRAIT(is_unsigned, is_integral_v<T> && !is_signed_v<T>)
PLAIT_TRAIT(is_arithmetic, is_integral_v<T> || is_floating_point_v<T>)

// <limits>

template <class T>
struct numeric_limits {
  static_assert(is_integral_v<T>, "this type has no numeric_limits on a GPU");
  static constexpr bool is_integer = true, is_signed = is_signed_v<T>, has_infinity = false;
  static constexpr int digits = plait_is_one_of<T, bool> ? 1 : 8 * sizeof(T) - is_signed;
  static constexpr T max() { return ~0ULL >> (64 - digits); }
  static constexpr T min() { return is_signed ? -max() - 1 : 0; }
  static constexpr T lowest() { return min(); }
};

#define PLAIT_LIMITS(T, bits, least, most, step)                                     \
  template <> struct numeric_limits<T> {                                             \
    static constexpr bool is_integer = false, is_signed = true, has_infinity = true; \
    static constexpr int digits = bits;                                              \
    static constexpr T min() { return least; }                                       \
    static constexpr T max() { return most; }                                        \
    static constexpr T lowest() { return -most; }                                    \
    static constexpr T epsilon() { return step; }                                    \
    static constexpr T infinity() { return is_same_v<T, float> ? __builtin_inff() : __builtin_inf(); }   \
    static constexpr T quiet_NaN() { return is_same_v<T, float> ? __builtin_nanf("") : __builtin_nan(""); } \
  };
PLAIT_LIMITS(float, 24, 0x1p-126F, 0x1.fffffep127F, 0x1p-23F)
PLAIT_LIMITS(double, 53, 0x1p-1022, 0x1.fffffffffffffp1023, 0x1p-52)

// <utility>, <algorithm>, <numeric> and <array>

template <class T> constexpr void swap(T& a, T& b) {
  T kept = static_cast<T&&>(a);
  a = static_cast<T&&>(b);
  b = static_cast<T&&>(kept);
}
template <class T> constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> constexpr const T& clamp(const T& x, const T& low, const T& high) { return min(max(x, low), high); }

template <class It> constexpr It min_element(It first, It last) {
  It best = first;
  for (; first != last; ++first) best = *first < *best ? first : best;
  return best;
}
template <class It> constexpr It max_element(It first, It last) {
  It best = first;
  for (; first != last; ++first) best = *best < *first ? first : best;
  return best;
}
template <class It, class T> constexpr void fill(It first, It last, const T& value) {
  for (; first != last; ++first) *first = value;
}
template <class It, class Out> constexpr Out copy(It first, It last, Out out) {
  for (; first != last; ++first, ++out) *out = *first;
  return out;
}
template <class It, class T> constexpr T accumulate(It first, It last, T total) {
  for (; first != last; ++first) total = total + *first;
  return total;
}
template <class A, class B, class T> constexpr T inner_product(A first, A last, B other, T total) {
  for (; first != last; ++first, ++other) total = total + *first * *other;
  return total;
}

template <class T, size_t Size>
struct array {
  T elements[Size];

  constexpr size_t size() const { return Size; }
  constexpr T& operator[](size_t i) { return elements[i]; }
  constexpr const T& operator[](size_t i) const { return elements[i]; }
  constexpr T* data() { return elements; }
  constexpr const T* data() const { return elements; }
  constexpr T* begin() { return elements; }
  constexpr const T* begin() const { return elements; }
  constexpr T* end() { return elements + Size; }
  constexpr const T* end() const { return elements + Size; }
  constexpr void fill(const T& value) { std::fill(begin(), end(), value); }
};

// <cmath> and <cstdlib>

inline long abs(long x) { return x < 0 ? -x : x; }
inline long long abs(long long x) { return x < 0 ? -x : x; }
inline float abs(float x) { return fabsf(x); }
inline double abs(double x) { return fabs(x); }

#define PLAIT_TEST(name, test) \
  inline bool plait_##name(float x) { return test; } \
  inline bool plait_##name(double x) { return test; }
PLAIT_TEST(isnan, x != x)
PLAIT_TEST(isinf, abs(x) == __builtin_inff())
PLAIT_TEST(isfinite, abs(x) < __builtin_inff())

}  // namespace std

// CUDA's overloads are not the standard's: its pow(float, int) is a float. So each function is defined anew,
// and a macro redirects its name here. As with <cmath>, the global one takes only doubles.
#define PLAIT_UNARY(name)                                                           \
  inline double plait_##name(double x) { return ::name(x); }                        \
  namespace std {                                                                   \
  using ::plait_##name;                                                             \
  inline float plait_##name(float x) { return ::name##f(x); }                       \
  template <class T> enable_if_t<is_integral_v<T>, double> plait_##name(T x) { return ::name(double(x)); } \
  }
#define PLAIT_BINARY(name)                                                          \
  inline double plait_##name(double x, double y) { return ::name(x, y); }           \
  namespace std {                                                                   \
  using ::plait_##name;                                                             \
  inline float plait_##name(float x, float y) { return ::name##f(x, y); }           \
  template <class A, class B> enable_if_t<is_arithmetic_v<A> && is_arithmetic_v<B>, double> plait_##name(A x, B y) { \
    return ::name(double(x), double(y));                                            \
  }                                                                                 \
  }
#define PLAIT_TERNARY(name)                                                             \
  inline double plait_##name(double x, double y, double z) { return ::name(x, y, z); }  \
  namespace std {                                                                       \
  using ::plait_##name;                                                                 \
  inline float plait_##name(float x, float y, float z) { return ::name##f(x, y, z); }   \
  }
