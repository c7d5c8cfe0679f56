// PNG, JPEG, PGM and PPM files. Colour profiles and gamma are ignored, as they are when networks are trained.
#pragma once

#include <cstdint>

#include "base/mapped_file.hpp"
#include "plait/array.hpp"

namespace plait::formats {

struct Picture {
  /// Allocates the pixels. Refuses a size that is empty or past the limit.
  static Picture uninitialized(std::int64_t height, std::int64_t width, std::int64_t channels,
                               int white = 255);

  std::int64_t height() const { return pixels.shape()[0]; }
  std::int64_t width() const { return pixels.shape()[1]; }
  std::int64_t channels() const { return pixels.shape()[2]; }

  /// [height, width, channels]: grey, or red, green and blue. It is uint8 if `white` is 255, and else uint16.
  Array pixels;
  /// The largest sample that the file allows, and at least 255.
  int white = 255;

  // How the pixels differ from what the file stores.
  bool laid_over_white = false;
  bool turned_upright = false;
};

/// Refuses a size that is empty or past the limit.
void check_picture_size(std::int64_t height, std::int64_t width);

// Refusals name the file.
Picture read_png(const MappedFile& file);
Picture read_jpeg(const MappedFile& file);
Picture read_pnm(const MappedFile& file);

}  // namespace plait::formats
