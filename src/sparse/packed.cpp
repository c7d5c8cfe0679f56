#include "sparse/packed.hpp"

#include "graph/front_end.hpp"
#include "ops/sparse.hpp"

namespace plait::sparse {

Packed pack(std::shared_ptr<const ops::SlicedPattern> pattern, const Array& values, DType dtype) {
  const Array typed =
      values.dtype() == dtype ? values : to_array(dtype, values.shape(), to_vector<double>(values));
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

Tensor multiply(Program& program, const std::shared_ptr<const ops::SlicedPattern>& pattern,
                const Tensor& slots, const Tensor& x) {
  return graph::apply(program, std::make_shared<ops::SparseProduct>(pattern), {slots, x});
}

}  // namespace plait::sparse
