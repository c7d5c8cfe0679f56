#include <plait/array.hpp>

#include "check.hpp"

using plait::Array;
using plait::DType;

PROGRAM(array) {
  CHECK(Array().shape() == plait::Shape{0} && Array().dtype() == DType::float32);
  CHECK(holds<int>(Array::zeros(DType::int32, {2}), {0, 0}));
  CHECK(Array::uninitialized(DType::int16, {2, 3}).size_bytes() == 12);

  const Array array = Array::from<double>({2, 2}, {1, 2, 3, 4});
  const Array copy = array.copy();
  const Array flat = array.reshape({4});
  array.mutable_values<double>()[0] = 9;
  CHECK(holds(flat, {9, 2, 3, 4}) && holds(copy, {1, 2, 3, 4}));
  CHECK(flat.size() == 4 && flat.data() == array.mutable_data());

  const auto number = std::make_shared<float>(5);
  const Array writable = Array::borrow(DType::float32, {}, number.get(), number);
  CHECK(writable.mutable_data() == number.get() && writable.owner() == number);
  const plait::NamedArrays named = {{"x", Array::borrow(DType::float32, {}, writable.data())}};
  CHECK(holds<float>(named.at("x"), {5}));
  CHECK(throws<std::exception>([&] { named.at("x").mutable_data(); }));
}
