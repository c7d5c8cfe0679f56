// Asks the compiler whether a class has a member of some name, and what kind of field that is.
#pragma once

#include <type_traits>

#include "abi.hpp"
#include "plait/vertex.hpp"

namespace poplar {
template <class, plait::VectorLayout, unsigned, bool>
class Vector;
template <class, plait::VectorListLayout, unsigned, bool>
class VectorList;
}  // namespace poplar

namespace plait::stub {

using abi::Form;
using abi::Kind;
using abi::Number;
using abi::Role;

template <class T>
constexpr Kind plain_kind() {
  if constexpr (std::is_enum_v<T>) {
    return plain_kind<std::underlying_type_t<T>>();
  } else if constexpr (std::is_same_v<T, bool>) {
    return {Number::boolean, 1};
  } else if constexpr (std::is_same_v<T, half> || std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return {Number::floating, sizeof(T)};
  } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
    return {std::is_signed_v<T> ? Number::signed_integer : Number::unsigned_integer, sizeof(T)};
  } else {
    return {};
  }
}

constexpr Kind connected(Role role, Kind kind) {
  return kind.role == Role::own ? Kind{kind.number, kind.element_size, role, kind.form} : Kind{};
}

constexpr Kind vector_of(Kind kind) {
  const bool own = kind.role == Role::own;
  if (kind.form == Form::scalar) {
    return {kind.number, kind.element_size, kind.role, own ? Form::vector : Form::scalars};
  }
  return kind.form == Form::vector && !own ? Kind{kind.number, kind.element_size, kind.role, Form::vectors}
                                           : Kind{};
}

template <class T>
inline constexpr Kind kKind = plain_kind<T>();
template <class T>
inline constexpr Kind kKind<const T> = kKind<T>;

/// A VectorList is a field only when it is connected.
template <class T>
inline constexpr Kind kConnectable = kKind<T>;
template <class T, VectorListLayout Layout, unsigned Alignment, bool Interleaved>
inline constexpr Kind kConnectable<VectorList<T, Layout, Alignment, Interleaved>> = {
    plain_kind<T>().number, sizeof(T), Role::own, Form::vectors};

template <class T, VectorLayout Layout, unsigned Alignment, bool Interleaved>
inline constexpr Kind kKind<Vector<T, Layout, Alignment, Interleaved>> = vector_of(kKind<T>);
template <class T>
inline constexpr Kind kKind<Input<T>> = connected(Role::input, kConnectable<T>);
template <class T>
inline constexpr Kind kKind<Output<T>> = connected(Role::output, kConnectable<T>);
template <class T>
inline constexpr Kind kKind<InOut<T>> = connected(Role::in_out, kConnectable<T>);

template <class T, VectorLayout Layout, unsigned Alignment, bool Interleaved>
inline constexpr Kind kKind<poplar::Vector<T, Layout, Alignment, Interleaved>> = kKind<Vector<T>>;
template <class T, VectorListLayout Layout, unsigned Alignment, bool Interleaved>
inline constexpr Kind kConnectable<poplar::VectorList<T, Layout, Alignment, Interleaved>> =
    kConnectable<VectorList<T>>;

template <class V, class T, class Owner, class = std::enable_if_t<!std::is_function_v<T>>>
abi::Member describe(const char* name, T Owner::*in_owner) {
  // In the Itanium C++ ABI, a pointer to a data member is its offset.
  T V::*const member = in_owner;
  return {name, __builtin_bit_cast(std::size_t, member), sizeof(T), kKind<std::remove_volatile_t<T>>};
}

/// For each name, the stub defines a `Probe` whose `Probe::in<V>()` is `&V::name` where that is valid.
template <class V, class Probe>
auto member_of(int)
    -> decltype(describe<V>("", Probe::template in<V>()),
                static_cast<void>(static_cast<V*>(nullptr)->*Probe::template in<V>()), abi::Member{}) {
  return describe<V>(Probe::kName, Probe::template in<V>());
}

/// A member with no name stands for none.
template <class V, class Probe>
abi::Member member_of(...) {
  return {};
}

}  // namespace plait::stub
