// Short strings that change when a file does. Both are empty for a file that is not there.
#pragma once

#include <filesystem>
#include <string>

namespace plait::codelets {

/// Goes by the size and the time of the last change, which, unlike that of modification, cannot be restored.
std::string quick_stamp(const std::filesystem::path& file);

std::string content_stamp(const std::filesystem::path& file);

}  // namespace plait::codelets
