// NumPy's .npy files.
#pragma once

#include <filesystem>
#include <string_view>

#include "base/mapped_file.hpp"
#include "plait/array.hpp"

namespace plait::formats {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// The array is aligned and row-major. It lies in the file, read-only, if the file stores it that way.
Array read_npy(const MappedFile& file);

void write_npy(const std::filesystem::path& path, const Array& array);

}  // namespace plait::formats
