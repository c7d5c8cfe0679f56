// Inference works on batches: each tensor has a row for each case.
#pragma once

#include "ops/reference.hpp"

namespace plait::ops {

/// One case of a tensor [cases, size] of float32 or float64, read and written as doubles.
class CaseRow {
 public:
  CaseRow(const HostView& view, std::int64_t index)
      : data_(view.data),
        first_(view.layout->offset + index * view.layout->strides[0]),
        stride_(view.layout->strides[1]),
        is_single_(view.dtype == DType::float32) {}
  explicit CaseRow(double* values) : data_(reinterpret_cast<std::byte*>(values)) {}

  double operator[](std::int64_t i) const {
    return is_single_ ? load<float>(data_, first_ + i * stride_) : load<double>(data_, first_ + i * stride_);
  }
  void set(std::int64_t i, double value) const {
    if (is_single_) {
      store(data_, first_ + i * stride_, static_cast<float>(value));
    } else {
      store(data_, first_ + i * stride_, value);
    }
  }

 private:
  std::byte* data_;
  std::int64_t first_ = 0;
  std::int64_t stride_ = 1;
  bool is_single_ = false;
};

inline std::int64_t case_count(const HostView& view) { return view.layout->shape[0]; }

/// The elements of a result that nothing reads, which is how a reference loop gets scratch.
template <class T>
T* scratch_in(const HostView& result) {
  return reinterpret_cast<T*>(result.data) + result.layout->offset;
}

/// Starts an op that updates `operand`, unless the result has taken its place.
inline void carry_over(const HostView& operand, const HostView& result) {
  if (operand.data != result.data || *operand.layout != *result.layout) copy(operand, result);
}

/// Refuses operands that do not have just these types.
void expect_types(std::string_view op, Types operands, std::initializer_list<Type> wanted);

/// The type of the first operand, which must be [cases, size] and of float32 or float64.
const Type& leading_batch(std::string_view op, Types operands);

}  // namespace plait::ops
