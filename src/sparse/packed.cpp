#include "sparse/packed.hpp"

#include "ops/sparse.hpp"

namespace plait::sparse {

Array rounded(const Array& values, DType dtype) {
  if (values.dtype() == dtype) return values;
  Array result = Array::uninitialized(dtype, values.shape());
  ops::visit_wide_float(dtype, [&]<class To>() {
    using From = std::conditional_t<std::is_same_v<To, float>, double, float>;
    std::int64_t i = 0;
    for (To& element : result.mutable_values<To>()) element = static_cast<To>(load<From>(values.data(), i++));
  });
  return result;
}

Packed pack(std::shared_ptr<const ops::SlicedPattern> pattern, const Array& values, DType dtype) {
  const Array typed = rounded(values, dtype);
  const ir::Layout flat = ir::Layout::row_major({typed.size()});
  const Array slots = ops::evaluate(ops::SparsePack(pattern), std::array{ops::view_of(typed, flat)}).front();
  return {std::move(pattern), slots};
}

Packed pack(const HostMatrix& matrix, DType dtype) {
  return pack(std::make_shared<ops::SlicedPattern>(matrix.pattern()), borrowed(matrix.values), dtype);
}

HostMatrix unpack(const Packed& matrix) {
  HostMatrix host{matrix.cols()};
  host.reserve(matrix.rows(), matrix.pattern->entries);
  matrix.for_each_entry([&](std::int64_t row, std::int32_t column, double value) {
    while (host.rows() < row) host.end_row();
    host.add(column, value);
  });
  while (host.rows() < matrix.rows()) host.end_row();
  return host;
}

}  // namespace plait::sparse
