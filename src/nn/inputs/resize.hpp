#pragma once

#include <cstdint>

#include "formats/pictures/picture.hpp"

namespace plait::nn {

/// The pixels as float32 [height, width, channels], on the picture's scale. The filter is bilinear, and
/// widens when it shrinks so that every pixel counts: Pillow's BILINEAR, with which most networks were
/// trained.
Array resize_picture(const formats::Picture& picture, std::int64_t height, std::int64_t width);

/// The memory that `resize_picture` takes.
double bytes_to_resize(const formats::Picture& picture, std::int64_t height, std::int64_t width);

}  // namespace plait::nn
