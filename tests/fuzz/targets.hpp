// Each fuzz target takes the bytes of a user's files as far as the library will carry them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plait::fuzz {

/// Stands between the files of one input, such as a network and its weights.
inline constexpr std::string_view kNextFile = "\n--next file--\n";

inline constexpr std::string_view kExecutableTitle = "Plait's Poplar executable, format ";

/// At least one.
using Files = std::vector<std::string>;

struct Target {
  std::string_view name;
  /// May throw InputError. Anything else is a finding.
  void (*take)(const Files& files);
};

std::span<const Target> targets();

}  // namespace plait::fuzz
