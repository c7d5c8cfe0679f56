#pragma once

#include "plait/array.hpp"

namespace plait {

/// A copy of `values` as `dtype`. A float may be rounded; a value that another type cannot hold is refused.
Array converted(const Array& values, DType dtype);

}  // namespace plait
