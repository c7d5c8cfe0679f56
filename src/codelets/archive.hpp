// Lists of byte strings: their digests, and the container that cache entries and compiled codelets share.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait::codelets {

/// 32 hexadecimal digits.
std::string digest(const std::vector<std::string_view>& parts);

std::string pack(const std::vector<std::string>& parts);

/// Whether `bytes` start as the result of `pack` does.
bool is_archive(std::string_view bytes);

/// Nothing if the bytes are cut short or otherwise damaged.
std::optional<std::vector<std::string>> unpack(std::string_view bytes);

}  // namespace plait::codelets
