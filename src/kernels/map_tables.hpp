// The parts of `map_kernel` that have files of their own. Each returns null where there is only the reference
// loop.
#pragma once

#include "kernels/kernels.hpp"

namespace plait::cpu {

MapKernel integer_kernel(ops::Function function, DType dtype);
/// `dtype` is float32 or float64.
MapKernel transcendental_kernel(ops::Function function, DType dtype);

}  // namespace plait::cpu
