#pragma once

#include <memory>

#include "ops/reference.hpp"
#include "sparse/matrix/host_matrix.hpp"
#include "sparse/matrix/precision.hpp"

namespace plait::sparse {

/// A real matrix in slots. Whoever shares one leaves it unchanged.
struct Packed {
  std::shared_ptr<const ops::SlicedPattern> pattern;
  Array slots;

  std::int64_t rows() const { return pattern->rows; }
  std::int64_t cols() const { return pattern->cols; }
  DType dtype() const { return slots.dtype(); }

  /// Calls `visit(row, column, value)` for each entry, in CSR order.
  template <class Visit>
  void for_each_entry(const Visit& visit) const {
    ops::visit_wide_float(dtype(), [&]<class T>() {
      const T* values = slots.values<T>().data();
      pattern->for_each_entry([&](std::int64_t row, std::int32_t column, std::int64_t slot) {
        visit(row, column, static_cast<double>(values[slot]));
      });
    });
  }

  /// The same in the order of the slots, which is quicker. Each row's entries still come in order.
  template <class Visit>
  void for_each_slot(const Visit& visit) const {
    ops::visit_wide_float(dtype(), [&]<class T>() {
      const T* values = slots.values<T>().data();
      for (std::int64_t block = 0; block < pattern->block_count(); ++block) {
        pattern->for_each_slot(block, [&](std::int64_t row, std::int32_t column, std::int64_t slot) {
          visit(row, column, static_cast<double>(values[slot]));
        });
      }
    });
  }
};

/// A view of the elements, which must outlive it.
template <class T>
Array borrowed(const std::vector<T>& values) {
  return Array::borrow(dtype_of<T>(), {std::ssize(values)}, values.data());
}

std::vector<double> column_norms(const Packed& matrix);

/// A float64 matrix in float32.
Packed rounded(const Packed& matrix);

/// `values` are in CSR order.
Packed pack(std::shared_ptr<const ops::SlicedPattern> pattern, const Array& values, DType dtype);
Packed pack(const HostMatrix& matrix, DType dtype);
HostMatrix unpack(const Packed& matrix);

}  // namespace plait::sparse
