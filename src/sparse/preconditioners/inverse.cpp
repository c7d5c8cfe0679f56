#include "sparse/preconditioners/inverse.hpp"

#include "graph/front_end.hpp"
#include "ops/sparse.hpp"

namespace plait::sparse {
namespace {

Array by_columns(const HostMatrix& matrix, const ops::BlockPattern& pattern, DType dtype) {
  Array values = Array::uninitialized(dtype, {pattern.value_count()});
  ops::visit_wide_float(dtype, [&]<class T>() {
    T* into = values.mutable_values<T>().data();
    for (std::int64_t at = 0; at < matrix.entries(); ++at) {
      const double* const block = matrix.block(at);
      for (int j = 0; j < matrix.width; ++j) {
        for (int i = 0; i < matrix.height; ++i) *into++ = static_cast<T>(block[i * matrix.width + j]);
      }
    }
    std::fill_n(into, ops::BlockPattern::kPadding, 0);
  });
  return values;
}

}  // namespace

StoredMatrix store(const DeviceMatrix& matrix) {
  return {std::make_shared<ops::SparseProduct>(matrix.pattern), {matrix.slots, matrix.repeats}};
}

StoredMatrix store(const HostMatrix& matrix, DType dtype, std::shared_ptr<const ir::Op> product) {
  if (matrix.block_size() == 1) {
    if (!product) return store(DeviceMatrix(pack(matrix, dtype)));
    const auto& pattern = dynamic_cast<const ops::SparseProduct&>(*product).pattern();
    return store(DeviceMatrix(pack(pattern, borrowed(matrix.values), dtype)));
  }
  if (!product) {
    product = std::make_shared<ops::BlockProduct>(
        std::make_shared<ops::BlockPattern>(matrix.pattern(), matrix.height, matrix.width));
  }
  return {product, {by_columns(matrix, *dynamic_cast<const ops::BlockProduct&>(*product).pattern(), dtype)}};
}

StoredMatrix store_diagonal(std::span<const double> diagonal, DType dtype) {
  return {nullptr, {to_array(dtype, {std::ssize(diagonal)}, std::vector(diagonal.begin(), diagonal.end()))}};
}

Value HeldMatrix::times(std::span<const Value> arrays, const Value& x) const {
  if (!product) return arrays[first] * x;
  std::vector<Tensor> operands = {arrays[first].tensor(), x.tensor()};
  for (const Value& other : arrays.subspan(first + 1, count - 1)) operands.push_back(other.tensor());
  return x.with(graph::apply(x.program(), product, operands));
}

HeldMatrix ApproximateInverse::hold(const StoredMatrix& matrix) {
  arrays.insert(arrays.end(), matrix.arrays.begin(), matrix.arrays.end());
  return {matrix.product, arrays.size() - matrix.arrays.size(), matrix.arrays.size()};
}

ApproximateInverse::Apply ApproximateInverse::hold(const ApproximateInverse& part) {
  const std::size_t first = arrays.size();
  arrays.insert(arrays.end(), part.arrays.begin(), part.arrays.end());
  return [inner = part.apply, first, count = part.arrays.size()](std::span<const Value> all, const Value& r) {
    return inner ? inner(all.subspan(first, count), r) : r;
  };
}

Map ApproximateInverse::bind(Script& script, const std::function<Tensor(const Array&)>& place) const {
  if (!apply) return {};
  std::vector<Value> values;
  values.reserve(arrays.size());
  for (const Array& array : arrays) values.emplace_back(script, place(array));
  return {script, [values, apply = apply](const Value& r) { return apply(values, r); }};
}

}  // namespace plait::sparse
