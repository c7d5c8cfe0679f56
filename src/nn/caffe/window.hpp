// The fields that convolution and pooling share.
#pragma once

#include "nn/caffe/layer.hpp"

namespace plait::nn::caffe {

/// The kernel, stride and padding over `rank` spatial axes. A `kernel` that is given is not read.
ops::Window read_window(const Fields& params, int rank, const std::optional<Shape>& kernel = {});

/// Like `read_window`, and also reads the dilation.
ops::Window read_dilated_window(const Fields& params, int rank);

Shape kernel_of(const ops::Window& slides);

/// What each window sees of x [batch, channels, spatial...], as a view [batch, channels, taps, windows...].
/// The padding holds the scalar `fill`.
Tensor unfold(const Tensor& x, const ops::Window& slides, const Tensor& fill);

}  // namespace plait::nn::caffe
