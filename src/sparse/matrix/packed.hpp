#pragma once

#include <memory>

#include "ops/reference.hpp"
#include "sparse/matrix/host_matrix.hpp"
#include "sparse/matrix/precision.hpp"

namespace plait::sparse {

/// Calls `visit(first, end)` for runs of blocks of rows, on all threads.
template <class Visit>
void for_each_run_of_blocks(const ops::SlicedPattern& pattern, const Workers& workers, const Visit& visit) {
  constexpr std::int64_t kBlocksInRun = 16;
  workers.run((pattern.block_count() + kBlocksInRun - 1) / kBlocksInRun, [&](std::int64_t run) {
    visit(run * kBlocksInRun, std::min(pattern.block_count(), (run + 1) * kBlocksInRun));
  });
}

/// Calls `visit(block)` for each block of rows, on all threads.
template <class Visit>
void for_each_block(const ops::SlicedPattern& pattern, const Workers& workers, const Visit& visit) {
  for_each_run_of_blocks(pattern, workers, [&](std::int64_t first, std::int64_t end) {
    for (std::int64_t block = first; block < end; ++block) visit(block);
  });
}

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
};

/// The threads for a pass over a matrix. `threads` is as in Options.
inline Workers workers_for_pass(std::int64_t entries, int threads) {
  constexpr std::int64_t kFewestEntries = 100'000;  // which take as long as starting a thread
  return Workers(entries < kFewestEntries ? 1 : threads);
}

/// A view of the elements, which must outlive it.
template <class T, class Allocator>
Array borrowed(const std::vector<T, Allocator>& values) {
  return Array::borrow(dtype_of<T>(), {std::ssize(values)}, values.data());
}

/// If so, their slots correspond.
bool have_one_pattern(const Packed& a, const Packed& b);

std::vector<double> column_norms(const Packed& matrix);

/// A float64 matrix in float32.
Packed rounded(const Packed& matrix);

/// `values` are in CSR order.
Packed pack(std::shared_ptr<const ops::SlicedPattern> pattern, const Array& values, DType dtype,
            const Workers& workers = Workers(1));
Packed pack(const HostMatrix& matrix, DType dtype, const Workers& workers = Workers(1));

struct RowBounds {
  /// A matrix that needs more is refused. It is as in Options.
  std::size_t max_memory = std::numeric_limits<std::size_t>::max();
  /// The most entries that the packed matrix can have, if that is known.
  double entries = HUGE_VAL;
};

/// `append(worker, part, first, end)` appends those rows of a matrix to `part`, which is empty.
using AppendRows = std::function<void(int, HostMatrix&, std::int64_t, std::int64_t)>;
/// Packs a matrix as it is made, a few blocks of rows at a time, while those are still in the cache. A worker
/// is below `workers.size()`.
Packed pack_rows(std::int64_t rows, std::int64_t cols, DType dtype, const AppendRows& append,
                 const Workers& workers, const RowBounds& bounds);
/// The same for the real equivalent of a complex matrix, whose entries are appended as blocks of 1 by 2.
Packed pack_complex_rows(std::int64_t rows, std::int64_t cols, DType dtype, const AppendRows& append,
                         const Workers& workers, const RowBounds& bounds);

/// The result has room for `spare` more entries.
HostMatrix unpack(const Packed& matrix, const Workers& workers = Workers(1), std::int64_t spare = 0);

}  // namespace plait::sparse
