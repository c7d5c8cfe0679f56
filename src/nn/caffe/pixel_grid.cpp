#include "nn/caffe/pixel_grid.hpp"

#include <cmath>

#include "base/element.hpp"
#include "base/fail.hpp"

namespace plait::nn::caffe {
namespace {

/// HED pads a kernel of 3 by 35, and FCN one of up to 11 by 100. Other nets pad by about half a kernel.
constexpr std::int64_t kKernelsInMargin = 4;

/// The centre of the first window.
double centre_of(const ops::Slide& slide) {
  return static_cast<double>(slide.source(0) + slide.source(0, slide.kernel - 1)) / 2;
}

}  // namespace

void PixelGrid::slide(const ops::Window& slides) {
  if (slides.size() != axes_.size()) return;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    axes_[i].origin += axes_[i].step * centre_of(slides[i]);
    axes_[i].step *= static_cast<double>(slides[i].stride);
    has_margin_ |= slides[i].pad_before / kKernelsInMargin >= slides[i].kernel * slides[i].dilation;
  }
}

void PixelGrid::spread(const ops::Window& slides) {
  if (slides.size() != axes_.size()) return;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    axes_[i].step /= static_cast<double>(slides[i].stride);
    axes_[i].origin -= axes_[i].step * centre_of(slides[i]);
  }
}

void PixelGrid::crop(const Shape& offsets) {
  for (std::size_t i = 0; i < axes_.size(); ++i)
    axes_[i].origin += axes_[i].step * static_cast<double>(offsets[i]);
}

Shape PixelGrid::offsets_of(const PixelGrid& other) const {
  Shape offsets;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    const double offset = (other.axes_[i].origin - axes_[i].origin) / axes_[i].step;
    if (other.axes_[i].step != axes_[i].step || offset != std::round(offset))
      fail("the pixels of its bottoms do not line up; give it a crop_param with the offset");
    offsets.push_back(convert<std::int64_t>(offset));
  }
  return offsets;
}

}  // namespace plait::nn::caffe
