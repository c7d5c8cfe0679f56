#pragma once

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

  std::string name() const override { return "region_align"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  Grid grid_;
};

}  // namespace plait::ops
