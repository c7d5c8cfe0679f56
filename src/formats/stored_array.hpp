// From elements as a file stores them to elements that the rest of Plait can use.
#pragma once

#include "plait/array.hpp"

namespace plait::formats {

/// `array`, or a copy of it if it holds booleans other than 0 and 1.
Array with_clean_booleans(const Array& array);

/// `array`, or a copy of it if its elements are not aligned, as an Engine's inputs must be.
Array aligned(const Array& array);

}  // namespace plait::formats
