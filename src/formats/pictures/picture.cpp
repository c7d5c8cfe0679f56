#include "formats/pictures/picture.hpp"

#include "base/fail.hpp"
#include "base/limits.hpp"

namespace plait::formats {

void check_picture_size(std::int64_t height, std::int64_t width) {
  if (height <= 0 || width <= 0) fail("a picture of {}x{} has no pixels", width, height);
  if (width > limits::kPixels / height) {
    fail("a picture of {}x{} is past the limit of {} pixels; scale it down", width, height, limits::kPixels);
  }
}

Picture Picture::uninitialized(std::int64_t height, std::int64_t width, std::int64_t channels, int white) {
  check_picture_size(height, width);
  return {Array::uninitialized(white > 255 ? DType::uint16 : DType::uint8, {height, width, channels}), white};
}

}  // namespace plait::formats
