// A list of byte strings with its digest: the container that cache entries and compiled codelets share.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/digest.hpp"

namespace plait {

std::string pack_archive(const std::vector<std::string>& parts);

/// Whether `bytes` start as the result of `pack_archive` does.
bool is_archive(std::string_view bytes);

/// Returns nothing if the bytes are cut short or otherwise damaged.
std::optional<std::vector<std::string>> unpack_archive(std::string_view bytes);

}  // namespace plait
