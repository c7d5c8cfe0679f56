#pragma once

#include "poplin/ConvParams.hpp"

namespace poplin {

/// With these and `transposeAndFlipWeights`, `convolution` turns the output's gradient into the input's.
PLAIT_API ConvParams getGradientParams(const ConvParams& params);

}  // namespace poplin
