#pragma once

#include <string_view>

#include "formats/pictures/picture.hpp"

namespace plait::formats {

/// Applies the orientation in `exif`, which starts at the TIFF header. Damaged data leaves the picture as it
/// is, which is also how viewers show it.
void turn_upright(Picture& picture, std::string_view exif);

}  // namespace plait::formats
