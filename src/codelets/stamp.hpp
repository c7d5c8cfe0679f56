// Short strings that change when a file does. Both are empty for a file that is not there.
#pragma once

#include <filesystem>
#include <string>

namespace plait::codelets {

/// This uses the size and the ctime, which, unlike the mtime, cannot be set back.
std::string quick_stamp(const std::filesystem::path& file);

std::string content_stamp(const std::filesystem::path& file);

}  // namespace plait::codelets
