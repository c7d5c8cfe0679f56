// EXPERIMENTAL: this header may change in any release.
//
// An op lists its attributes once, as plain data. Its text, equality, hash and cache key all follow.
#pragma once

#include <concepts>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "plait/array.hpp"
#include "plait/export.hpp"

namespace plait::ir {

struct Field;
using Fields = std::vector<Field>;

/// Large, immutable data that ops hold or share, such as a sparse pattern. It compares by content.
class PLAIT_API Structure {
 public:
  Structure() = default;
  Structure(const Structure&) = delete;
  Structure& operator=(const Structure&) = delete;
  virtual ~Structure() = default;

  /// All of its content, with long tables as Arrays.
  virtual Fields fields() const = 0;
  /// A digest of the fields, which the first call computes.
  const std::string& digest() const;

 private:
  mutable std::once_flag is_digested_;
  mutable std::string digest_;
};

/// One attribute. It may refer to the op that lists it, and so must not outlive that op.
struct Field {
  /// Nested Fields are a record, or a list if they have no names.
  using Content = std::variant<bool, std::int64_t, double, std::string, Array, const Structure*, Fields>;

  /// `value` is a bool, a number, text, an enum that has a `to_string`, an Array, a Structure, Fields, or a
  /// container or tuple of those.
  template <class T>
  Field(std::string_view field_name, const T& value) : name(field_name), content(content_of(value)) {}
  /// The field is left out of the op's text while `value` equals `default_value`.
  template <class T>
  Field(std::string_view field_name, const T& value, const std::type_identity_t<T>& default_value)
      : name(field_name), content(content_of(value)), is_default(value == default_value) {}

  std::string_view name;
  Content content;
  bool is_default = false;

 private:
  template <class T>
  static Content content_of(const T& value) {
    if constexpr (std::same_as<T, bool> || std::same_as<T, Array> || std::same_as<T, Fields>) {
      return value;
    } else if constexpr (std::integral<T>) {
      return static_cast<std::int64_t>(value);
    } else if constexpr (std::floating_point<T>) {
      return static_cast<double>(value);
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      return std::string(value);
    } else if constexpr (std::is_enum_v<T>) {
      return std::string(to_string(value));
    } else if constexpr (std::derived_from<T, Structure>) {
      return &value;
    } else if constexpr (requires { value.begin(); }) {
      Fields list;
      list.reserve(value.size());
      for (const auto& item : value) list.emplace_back("", item);
      return list;
    } else {
      return std::apply([](const auto&... items) { return Fields{Field("", items)...}; }, value);
    }
  }
};

/// Text for people, such as `kernel=[3,3] bias`. A bool shows as its name if it is true, or else not at all.
PLAIT_API std::string to_string(const Fields& fields);

}  // namespace plait::ir
