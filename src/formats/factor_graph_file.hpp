#pragma once

#include <filesystem>
#include <string_view>

namespace plait::formats {

/// Tells by `beginning_of` the file, which is empty for a pipe, and then by its extension.
bool is_factor_graph_file(const std::filesystem::path& path, std::string_view beginning);

}  // namespace plait::formats
