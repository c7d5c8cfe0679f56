#pragma once

#include "poplar/Tensor.hpp"
#include "poplar/detail/numbers.hpp"

namespace poplar {
namespace detail {

/// A tensor, or a number that takes the type of the tensor beside it.
struct TensorOrNumber {
  TensorOrNumber(const Tensor& value) : is_tensor(true), tensor(value) {}
  template <class T, class = IfNumber<T>>
  TensorOrNumber(T value) : number(value) {}

  bool is_tensor = false;
  Tensor tensor;
  long double number = 0;  // holds every 64-bit integer
};

}  // namespace detail
}  // namespace poplar
