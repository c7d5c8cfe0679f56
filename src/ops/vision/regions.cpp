#include "ops/vision/regions.hpp"

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/shape.hpp"
#include "ops/function.hpp"

namespace plait::ops {
namespace {

/// Pools `totals.size()` channels at once, so that they share the weights. `first` is the first one's corner.
template <class T>
void pool_bin(const HostView& maps, std::int64_t first, const BinSide<T>& down, const BinSide<T>& across,
              bool takes_max, std::span<T> totals) {
  const Shape& strides = maps.layout->strides;
  const std::int64_t samples = down.samples * across.samples;
  std::ranges::fill(totals, takes_max && samples > 0 ? -std::numeric_limits<T>::infinity() : 0);
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    for (const auto& y : down.taps(sample / across.samples)) {
      for (const auto& x : across.taps(sample % across.samples)) {
        const std::int64_t pixel = first + y.position * strides[2] + x.position * strides[3];
        const T weight = y.weight * x.weight / static_cast<T>(takes_max ? 1 : samples);
        for (std::int64_t c = 0; c < std::ssize(totals); ++c) {
          const T term = weight * load<T>(maps.data, pixel + c * strides[1]);
          totals[c] = takes_max ? std::max(totals[c], term) : totals[c] + term;
        }
      }
    }
  }
}

}  // namespace

void RegionAlign::refuse_samples(std::int64_t samples) {
  fail("a bin of {} samples each way is past the limit of {}", samples, limits::kBinSamples);
}

Fields RegionAlign::fields() const {
  return {{"height", grid_.height},
          {"width", grid_.width},
          {"samples", grid_.samples},
          {"takes_max", grid_.takes_max},
          {"least_extent", grid_.least_extent}};
}

std::vector<Type> RegionAlign::infer(Types operands) const {
  expect_operands(name(), operands, 3);
  expect_wide_float(name(), operands[0]);
  expect_same_dtype(name(), operands.first(2));
  const Shape& maps = operands[0].shape;
  const Shape& images = operands[2].shape;
  if (maps.size() != 4 || maps[2] == 0 || maps[3] == 0 || images.size() != 1 ||
      operands[2].dtype != DType::int64 || operands[1].shape != Shape{images[0], 4}) {
    fail(
        "{} needs maps [batch, channels, height, width], regions [count, 4] and int64 images [count], "
        "not {}, {} and {}",
        name(), maps, operands[1].shape, images);
  }
  if (std::min(grid_.height, grid_.width) < 1 || grid_.samples < 0)
    fail("{} cannot have {}", name(), to_string(fields()));
  return {{operands[0].dtype, {images[0], maps[1], grid_.height, grid_.width}}};
}

void RegionAlign::evaluate(Views operands, Views results) const {
  const ir::Layout& maps = *operands[0].layout;
  visit_wide_float(results[0].dtype, [&]<class T>() {
    std::array<T, 256> block;
    for_each_line(results[0].layout->shape, 1, [&](Index index) {
      const auto corner = [&](std::int64_t which) { return get<T>(operands[1], {index[0], which}); };
      const BinSide<T> down(grid_, corner(1), corner(3), index[2], grid_.height, maps.shape[2]);
      const BinSide<T> across(grid_, corner(0), corner(2), index[3], grid_.width, maps.shape[3]);
      const std::int64_t image =
          position("region_align", get<std::int64_t>(operands[2], {index[0]}), maps.shape[0]);
      while (index[1] < maps.shape[1]) {
        const std::span totals(block.data(), std::min(std::ssize(block), maps.shape[1] - index[1]));
        pool_bin(operands[0], maps.at(Index{image, index[1]}), down, across, grid_.takes_max, totals);
        for (const T total : totals) {
          put<T>(results[0], index, total);
          ++index[1];
        }
      }
    });
  });
}

}  // namespace plait::ops
