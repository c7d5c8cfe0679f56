#include "formats/pictures/exif.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace plait::formats {
namespace {

/// Returns 1 for upright, 2 to 8 for the other symmetries of a square, and anything else if it is not given.
std::uint64_t find_orientation(std::string_view exif) {
  const bool big_endian = exif.starts_with("MM");
  const auto number = [&](std::uint64_t offset, std::uint64_t size) {
    std::uint64_t value = 0;
    if (offset + size > exif.size()) return value;
    for (std::uint64_t i = 0; i < size; ++i) {
      value = value << 8 | static_cast<std::uint8_t>(exif[offset + (big_endian ? i : size - 1 - i)]);
    }
    return value;
  };
  constexpr std::uint64_t kTiffMagic = 42;
  constexpr std::uint64_t kOrientationTag = 0x112;
  constexpr std::uint64_t kLongType = 4;
  if (number(2, 2) != kTiffMagic) return 0;
  const std::uint64_t directory = number(4, 4);
  for (std::uint64_t i = 0; i < number(directory, 2); ++i) {
    const std::uint64_t entry = directory + 2 + 12 * i;  // tag, type, count and value
    if (number(entry, 2) != kOrientationTag) continue;
    return number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
  }
  return 0;
}

}  // namespace

void turn_upright(Picture& picture, std::string_view exif) {
  const std::uint64_t orientation = find_orientation(exif);
  if (orientation < 2 || orientation > 8) return;

  // Mirror the stored axes, then swap them.
  struct Axis {
    std::int64_t extent;
    std::int64_t stride;
  };
  const DType dtype = picture.pixels.dtype();
  const auto pixel_bytes = static_cast<std::int64_t>(picture.channels() * size_of(dtype));
  Axis down = {picture.height(), picture.width() * pixel_bytes};
  Axis across = {picture.width(), pixel_bytes};
  const auto* corner = static_cast<const std::byte*>(picture.pixels.data());
  const auto mirror = [&](Axis& axis) {
    corner += (axis.extent - 1) * axis.stride;
    axis.stride = -axis.stride;
  };
  if (orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8) mirror(across);
  if (orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) mirror(down);
  if (orientation >= 5) std::swap(down, across);

  Array upright = Array::uninitialized(dtype, {down.extent, across.extent, picture.channels()});
  auto* next = static_cast<std::byte*>(upright.mutable_data());
  for (std::int64_t y = 0; y < down.extent; ++y) {
    for (std::int64_t x = 0; x < across.extent; ++x) {
      next = std::copy_n(corner + y * down.stride + x * across.stride, pixel_bytes, next);
    }
  }
  picture.pixels = std::move(upright);
  picture.turned_upright = true;
}

}  // namespace plait::formats
