#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace plait::formats {

/// The names of a network's classes, one on each line.
std::vector<std::string> read_labels(const std::filesystem::path& path);

}  // namespace plait::formats
