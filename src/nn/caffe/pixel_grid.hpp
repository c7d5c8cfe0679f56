// The fork of Caffe that FCN and HED were made with has a Crop that takes no offsets: it lines its bottoms up
// by the windows that led to them. Its nets are known by a padding that is there only to be cropped again.
#pragma once

#include <array>

#include "ops/window.hpp"
#include "plait/array.hpp"

namespace plait::nn::caffe {

/// Where the pixels of a blob [batch, channels, height, width] lie on the net's input.
class PixelGrid {
 public:
  /// Whether a convolution on the way was padded far beyond what its kernel can see.
  bool has_margin() const { return has_margin_; }

  /// These make it the grid of the top of a convolution or pooling, a deconvolution, and a crop.
  void slide(const ops::Window& slides);
  void spread(const ops::Window& slides);
  void crop(const Shape& offsets);

  /// The row and column under the first pixel of `other`. Refuses grids whose pixels do not coincide.
  Shape offsets_of(const PixelGrid& other) const;

 private:
  /// Pixel i lies at origin + i * step.
  struct Axis {
    double origin = 0;
    double step = 1;
  };
  std::array<Axis, 2> axes_{};
  bool has_margin_ = false;
};

}  // namespace plait::nn::caffe
