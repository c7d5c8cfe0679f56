// NumPy's .npy files.
#pragma once

#include <filesystem>
#include <string_view>

#include "base/mapped_file.hpp"
#include "formats/stored_array.hpp"

namespace plait::formats {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// The array is aligned and row-major. It lies in the file, read-only, if the file stores it that way.
Array read_npy(const MappedFile& file);
/// Like `read_npy`, but also takes complex numbers.
Numbers read_npy_numbers(const MappedFile& file);

void write_npy(const std::filesystem::path& path, const Numbers& numbers);
inline void write_npy(const std::filesystem::path& path, const Array& array) {
  write_npy(path, Numbers{array});
}

}  // namespace plait::formats
