#include "base/convert.hpp"

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/float_mode.hpp"

namespace plait {

Array converted(const Array& values, DType dtype) {
  const FloatMode mode(false);
  Array result = Array::uninitialized(dtype, values.shape());
  for (std::int64_t i = 0; i < values.size(); ++i) {
    const auto value = load_as<long double>(values.dtype(), values.data(), i);  // holds any element exactly
    visit_dtype(dtype, [&]<class To>() { store(result.mutable_data(), i, convert<To>(value)); });
    if (!is_float(dtype) && load_as<long double>(dtype, result.data(), i) != value) {
      fail("the number {} does not fit the type {}", static_cast<double>(value), dtype);
    }
  }
  return result;
}

}  // namespace plait
