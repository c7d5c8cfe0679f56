#pragma once

#include <string_view>

#include "formats/pictures/picture.hpp"

namespace plait::formats {

/// Turns `picture` as its EXIF data, from the TIFF header on, says that it is to be shown. Damaged data
/// leaves it as it is, which is also how viewers show it.
void turn_upright(Picture& picture, std::string_view exif);

}  // namespace plait::formats
