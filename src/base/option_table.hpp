// Each library lists its options once, in a table. The command line's flags, Python's keyword arguments and
// the check that ranks agree all follow from it.
//
// A library provides two overloads, which argument-dependent lookup finds: `option_table(const Struct&)`
// returns a tuple of Option rows, and `enum_names(Enum)` returns an array of EnumName.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "base/fail.hpp"

namespace plait {

template <class Enum>
struct EnumName {
  Enum value;
  const char* name;
};

template <class Enum>
concept NamedEnum = requires(Enum value) { enum_names(value); };

template <NamedEnum Enum>
std::string_view enum_name(Enum value) {
  for (const auto& entry : enum_names(value)) {
    if (entry.value == value) return entry.name;
  }
  fail("{} is not a value of its enumeration", static_cast<int>(value));
}

template <NamedEnum Enum>
std::vector<std::string_view> choices_of() {
  std::vector<std::string_view> names;
  for (const auto& entry : enum_names(Enum())) names.emplace_back(entry.name);
  return names;
}

/// If no value has that name, the refusal calls the enumeration `what`.
template <NamedEnum Enum>
Enum enum_named(std::string_view what, std::string_view name) {
  for (const auto& entry : enum_names(Enum())) {
    if (entry.name == name) return entry.value;
  }
  fail("there is no {} {:?}; the choices are {}", what, name, fmt::join(choices_of<Enum>(), ", "));
}

struct OptionInfo {
  static constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();

  /// This is also the Python keyword.
  const char* name = nullptr;
  /// One or more sentences, without the last full stop.
  const char* help = nullptr;
  /// The default is the field's initial value. If that only means "not set", this describes the default.
  std::string (*when_unset)() = nullptr;
  /// The range of an integer option.
  std::int64_t least = 0;
  std::int64_t most = kNoLimit;
  /// The option suits one machine, so the ranks of a job need not agree on it.
  bool is_per_machine = false;

  /// The name on the command line, such as "--max-iter".
  std::string flag() const {
    std::string text = std::string("--") + name;
    std::ranges::replace(text, '_', '-');
    return text;
  }

  void check_range(std::int64_t value) const {
    if (value >= least && value <= most) return;
    fail("{}={} is out of range; it must be {}", name, value,
         most == kNoLimit ? fmt::format("{} or more", least) : fmt::format("from {} to {}", least, most));
  }
};

template <class Field>
struct WithoutOptional : std::type_identity<Field> {};
template <class Field>
struct WithoutOptional<std::optional<Field>> : std::type_identity<Field> {};

/// One row of a table.
template <class Struct, class Field>
struct Option : OptionInfo {
  /// The type of the values that a user can give.
  using Type = WithoutOptional<Field>::type;

  constexpr Option(Field Struct::*member, const OptionInfo& info) : OptionInfo(info), field(member) {}

  std::optional<Type> value_in(const Struct& values) const { return values.*field; }

  /// The value as a user would write it.
  std::string text_in(const Struct& values) const {
    const std::optional<Type> value = value_in(values);
    if (!value) return "unset";
    if constexpr (NamedEnum<Type>) {
      return std::string(enum_name(*value));
    } else {
      return fmt::format("{}", *value);
    }
  }

  Field Struct::*field;
};

/// Calls `visit` with each row of the table for `Struct`.
template <class Struct, class Visit>
void for_each_option(const Visit& visit) {
  std::apply([&](const auto&... rows) { (visit(rows), ...); }, option_table(Struct()));
}

/// Refuses an integer option that is outside its range.
template <class Struct>
void check_ranges(const Struct& values) {
  for_each_option<Struct>([&]<class Row>(const Row& row) {
    if constexpr (std::is_integral_v<typename Row::Type>) {
      if (const auto value = row.value_in(values)) row.check_range(*value);
    }
  });
}

/// Lists every option with its value, such as "(method cg, restart 30)".
template <class Struct>
std::string describe_options(const Struct& values) {
  std::vector<std::string> items;
  for_each_option<Struct>(
      [&](const auto& row) { items.push_back(fmt::format("{} {}", row.name, row.text_in(values))); });
  return fmt::format("({})", fmt::join(items, ", "));
}

}  // namespace plait
