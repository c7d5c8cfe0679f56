#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.hpp"

namespace plait {

/// Returns a hash of `parts`, as 32 hexadecimal digits.
std::string digest(const std::vector<std::string_view>& parts);

/// A file's size and digest as text, for telling whether two processes see the same bytes.
std::string fingerprint(const MappedFile& file);

}  // namespace plait
