#pragma once

#include <filesystem>
#include <variant>

#include "formats/pictures/picture.hpp"
#include "formats/stored_array.hpp"

namespace plait::formats {

/// Reads a .npy file, an ONNX tensor, Matrix Market or a picture, told apart by content and then by
/// extension. An array is aligned, so an Engine can take it. Refusals name the file.
std::variant<Array, Picture> read_array_file(const std::filesystem::path& path);

/// Like `read_array_file`, but takes complex numbers and no pictures.
Numbers read_numbers(const std::filesystem::path& path);

}  // namespace plait::formats
