#pragma once

#include "base/limits.hpp"
#include "ops/reference.hpp"

namespace plait::ops {

/// Pools regions of feature maps [batch, channels, height, width] to one size, from bilinear samples. The
/// other operands are the regions' corners [count, 4], as x1, y1, x2, y2, and the int64 image of each.
class RegionAlign final : public ir::Op {
 public:
  struct Grid {
    std::int64_t height;
    std::int64_t width;
    /// The number of samples along each side of a bin, or 0 for one sample to each pixel.
    std::int64_t samples;
    /// Takes the largest weighted pixel of a bin, rather than the mean of its samples.
    bool takes_max;
    /// A region is stretched to at least this many pixels each way.
    double least_extent;
  };

  explicit RegionAlign(const Grid& grid) : grid_(grid) {}

  const Grid& grid() const { return grid_; }
  [[noreturn]] static void refuse_samples(std::int64_t samples);

  std::string name() const override { return "region_align"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  Grid grid_;
};

/// The samples of one bin along one axis of a map.
template <class T>
struct BinSide {
  struct Tap {
    std::int64_t position;
    T weight;
  };

  BinSide(const RegionAlign::Grid& grid, T from, T to, std::int64_t bin, std::int64_t bins,
          std::int64_t pixels)
      : length(std::max(to - from, static_cast<T>(grid.least_extent)) / static_cast<T>(bins)),
        start(from + static_cast<T>(bin) * length),
        samples(grid.samples > 0 ? grid.samples
                                 : std::max<std::int64_t>(convert<std::int64_t>(std::ceil(length)), 0)),
        extent(pixels) {
    if (samples > limits::kBinSamples) RegionAlign::refuse_samples(samples);
  }

  /// Within a pixel of the map a sample takes its edge, and further out it is zero.
  std::array<Tap, 2> taps(std::int64_t sample) const {
    const T at = start + (static_cast<T>(sample) + T{0.5}) * length / static_cast<T>(samples);
    if (!(at >= -1 && at <= static_cast<T>(extent))) return {};
    const T inside = std::clamp<T>(at, 0, static_cast<T>(extent - 1));
    const std::int64_t low = std::min(static_cast<std::int64_t>(inside), extent - 1);
    const T fraction = inside - static_cast<T>(low);
    return {{{low, 1 - fraction}, {std::min(low + 1, extent - 1), fraction}}};
  }

  T length;
  T start;
  std::int64_t samples;
  std::int64_t extent;
};

}  // namespace plait::ops
