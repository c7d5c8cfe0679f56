#include "nn/inputs/resize.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace plait::nn {
namespace {

/// The source positions that one new position averages.
struct Taps {
  std::int64_t first = 0;
  std::vector<float> weights;
};

Taps taps_at(std::int64_t position, std::int64_t old_extent, std::int64_t new_extent) {
  const double step = static_cast<double>(old_extent) / static_cast<double>(new_extent);
  const double centre = (static_cast<double>(position) + 0.5) * step;
  const double radius = std::max(step, 1.0);
  const auto nearest_edge = [&](double x) {
    return std::clamp<std::int64_t>(std::llround(x), 0, old_extent);
  };

  Taps taps = {nearest_edge(centre - radius), {}};
  double total = 0;
  for (std::int64_t i = taps.first; i < nearest_edge(centre + radius); ++i) {
    total += taps.weights.emplace_back(1 - std::abs(static_cast<double>(i) + 0.5 - centre) / radius);
  }
  for (float& weight : taps.weights) weight = static_cast<float>(weight / total);
  return taps;
}

/// Sets `target` to the weighted sum of the runs of its length in `source`.
template <class T>
void blend(const Taps& taps, std::span<T> source, std::span<float> target) {
  std::ranges::fill(target, 0.0F);
  const T* next = source.data() + taps.first * target.size();
  for (const float weight : taps.weights) {
    for (float& sum : target) sum += weight * *next++;
  }
}

}  // namespace

Array resize_picture(const formats::Picture& picture, std::int64_t height, std::int64_t width) {
  const std::int64_t channels = picture.channels();
  Array result = Array::uninitialized(DType::float32, {height, width, channels});
  std::vector<Taps> columns(width);
  for (std::int64_t x = 0; x < width; ++x) columns[x] = taps_at(x, picture.width(), width);

  std::vector<float> row(picture.width() * channels);
  float* next = result.mutable_values<float>().data();
  for (std::int64_t y = 0; y < height; ++y) {
    const Taps rows = taps_at(y, picture.height(), height);
    if (picture.pixels.dtype() == DType::uint8) {
      blend(rows, picture.pixels.values<std::uint8_t>(), row);
    } else {
      blend(rows, picture.pixels.values<std::uint16_t>(), row);
    }
    for (const Taps& column : columns) {
      blend(column, std::span(row), std::span(next, channels));
      next += channels;
    }
  }
  return result;
}

double bytes_to_resize(const formats::Picture& picture, std::int64_t height, std::int64_t width) {
  const std::size_t for_column =
      height * picture.channels() * sizeof(float) + 2 * sizeof(Taps);  // with its weights
  return static_cast<double>(width * for_column);
}

}  // namespace plait::nn
