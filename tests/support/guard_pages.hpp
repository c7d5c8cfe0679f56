#pragma once

#include "plait/array.hpp"

namespace plait::test {

/// An array that starts or ends at a forbidden page, filled with a pattern that no test expects.
Array guarded(DType dtype, const Shape& shape, bool at_end);

}  // namespace plait::test
