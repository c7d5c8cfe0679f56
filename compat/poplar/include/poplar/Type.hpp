#pragma once

#include "poplar/StringRef.hpp"
#include "poplar/detail/handles.hpp"

namespace poplar {

/// An element type, known by its name in a codelet. Sizes are the host's, so `long` has 64 bits.
class Type {
 public:
  enum class Kind { none, boolean, signed_integer, unsigned_integer, floating };

  constexpr Type() = default;
  constexpr Type(const char* name, Kind kind, std::size_t size) : name_(name), kind_(kind), size_(size) {}

  StringRef toString() const { return name_; }
  bool isFloatingPoint() const { return kind_ == Kind::floating; }

  friend bool operator==(const Type& a, const Type& b) { return std::strcmp(a.name_, b.name_) == 0; }
  friend bool operator!=(const Type& a, const Type& b) { return !(a == b); }
  friend bool operator<(const Type& a, const Type& b) { return std::strcmp(a.name_, b.name_) < 0; }
  friend std::ostream& operator<<(std::ostream& out, const Type& type) { return out << type.name_; }

 private:
  friend struct detail::Access;
  const char* name_ = "no type";
  Kind kind_ = Kind::none;
  std::size_t size_ = 0;
};

namespace detail {
template <class T>
constexpr Type integer_type(const char* name) {
  return {name, std::is_signed<T>::value ? Type::Kind::signed_integer : Type::Kind::unsigned_integer,
          sizeof(T)};
}
}  // namespace detail

constexpr Type BOOL("bool", Type::Kind::boolean, 1);
constexpr Type CHAR = detail::integer_type<char>("char");
constexpr Type SIGNED_CHAR = detail::integer_type<signed char>("signed char");
constexpr Type UNSIGNED_CHAR = detail::integer_type<unsigned char>("unsigned char");
constexpr Type SHORT = detail::integer_type<short>("short");
constexpr Type UNSIGNED_SHORT = detail::integer_type<unsigned short>("unsigned short");
constexpr Type INT = detail::integer_type<int>("int");
constexpr Type UNSIGNED_INT = detail::integer_type<unsigned>("unsigned int");
constexpr Type LONG = detail::integer_type<long>("long");
constexpr Type UNSIGNED_LONG = detail::integer_type<unsigned long>("unsigned long");
constexpr Type LONGLONG = detail::integer_type<long long>("long long");
constexpr Type UNSIGNED_LONGLONG = detail::integer_type<unsigned long long>("unsigned long long");
constexpr Type HALF("half", Type::Kind::floating, 2);
constexpr Type FLOAT("float", Type::Kind::floating, 4);

namespace detail {
constexpr Type type_of(bool) { return BOOL; }
constexpr Type type_of(char) { return CHAR; }
constexpr Type type_of(signed char) { return SIGNED_CHAR; }
constexpr Type type_of(unsigned char) { return UNSIGNED_CHAR; }
constexpr Type type_of(short) { return SHORT; }
constexpr Type type_of(unsigned short) { return UNSIGNED_SHORT; }
constexpr Type type_of(int) { return INT; }
constexpr Type type_of(unsigned) { return UNSIGNED_INT; }
constexpr Type type_of(long) { return LONG; }
constexpr Type type_of(unsigned long) { return UNSIGNED_LONG; }
constexpr Type type_of(long long) { return LONGLONG; }
constexpr Type type_of(unsigned long long) { return UNSIGNED_LONGLONG; }
constexpr Type type_of(float) { return FLOAT; }
}  // namespace detail

/// `equivalent_device_type<float>().value` is FLOAT.
template <class T>
struct equivalent_device_type {
  Type value = detail::type_of(T());
};

}  // namespace poplar
