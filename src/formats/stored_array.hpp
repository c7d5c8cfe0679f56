// From elements as a file stores them to elements that the rest of Plait can use.
#pragma once

#include "plait/array.hpp"

namespace plait::formats {

/// An array that may be complex. If it is, a last axis of 2 holds the real and imaginary parts.
struct Numbers {
  Array array;
  bool is_complex = false;

  /// The shape without the axis of real and imaginary parts.
  Shape shape() const { return {array.shape().begin(), array.shape().end() - (is_complex ? 1 : 0)}; }
};

/// `array`, or a copy of it if it holds booleans other than 0 and 1.
Array with_clean_booleans(const Array& array);

/// `array`, or a copy of it if its elements are not aligned, as an Engine's inputs must be.
Array aligned(const Array& array);

}  // namespace plait::formats
