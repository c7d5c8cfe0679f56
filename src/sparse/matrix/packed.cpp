#include "sparse/matrix/packed.hpp"

namespace plait::sparse {

std::vector<double> column_norms(const Packed& matrix) {
  std::vector<long double> squares(matrix.cols());
  matrix.for_each_entry([&](std::int64_t /*row*/, std::int64_t column, long double value) {
    squares[column] += value * value;
  });
  std::vector<double> norms(matrix.cols());
  std::ranges::transform(squares, norms.begin(),
                         [](long double sum) { return static_cast<double>(std::sqrt(sum)); });
  return norms;
}

Packed rounded(const Packed& matrix) {
  Array slots = Array::uninitialized(DType::float32, matrix.slots.shape());
  std::ranges::transform(matrix.slots.values<double>(), slots.mutable_values<float>().begin(),
                         [](double value) { return static_cast<float>(value); });
  return {matrix.pattern, slots};
}

Packed pack(std::shared_ptr<const ops::SlicedPattern> pattern, const Array& values, DType dtype) {
  const Array slots = Array::zeros(dtype, {pattern->slot_count()});
  ops::visit_wide_float(values.dtype(), [&]<class From>() {
    ops::visit_wide_float(dtype, [&]<class To>() {
      To* const into = slots.mutable_values<To>().data();
      const void* const from = values.data();
      pattern->for_each_position([&](auto /*row*/, auto /*column*/, std::int64_t slot, std::int64_t entry) {
        into[slot] = static_cast<To>(load<From>(from, entry));
      });
    });
  });
  return {std::move(pattern), slots};
}

Packed pack(const HostMatrix& matrix, DType dtype) {
  return pack(std::make_shared<ops::SlicedPattern>(matrix.pattern()), borrowed(matrix.values), dtype);
}

HostMatrix unpack(const Packed& matrix) {
  HostMatrix host{matrix.cols()};
  host.reserve(matrix.rows(), matrix.pattern->entries);
  host.starts.resize(matrix.rows() + 1);
  host.columns.resize(matrix.pattern->entries);
  host.values.resize(matrix.pattern->entries);
  ops::visit_wide_float(matrix.dtype(), [&]<class T>() {
    matrix.pattern->for_each_position(
        [&, slots = matrix.slots.values<T>()](std::int64_t row, std::int32_t column, std::int64_t slot,
                                              std::int64_t entry) {
          host.columns[entry] = column;
          host.values[entry] = slots[slot];
          host.starts[row + 1] = entry + 1;
        });
  });
  for (std::int64_t row = 0; row < matrix.rows(); ++row)
    host.starts[row + 1] =
        std::max(host.starts[row + 1], host.starts[row]);  // which mends those of empty rows
  return host;
}

}  // namespace plait::sparse
