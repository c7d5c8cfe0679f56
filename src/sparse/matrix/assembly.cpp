// Reading and changing single entries of a Matrix, and the blocks of elements.
#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "sparse/matrix/matrix.hpp"

namespace plait::sparse {
namespace {

void check_entry(const Access::Impl& matrix, std::int64_t row, std::int64_t column) {
  if (matrix.is_complex)
    fail("single entries of a complex matrix cannot be read or set; use its values as a whole");
  check_position(row, column, matrix.packed.rows(), matrix.packed.cols());
}

[[noreturn, gnu::noinline]] void refuse_entry(const Access::Impl& matrix, std::int64_t row,
                                              std::int64_t column) {
  check_entry(matrix, row, column);
  fail("({}, {}) is not in the matrix's pattern; add it to the pattern first", row, column);
}

[[gnu::always_inline]] inline std::int64_t slot_of(const Access::Impl& matrix, const SlotIndex& index,
                                                   std::int64_t row, std::int64_t column,
                                                   std::int64_t& last) {
  const std::int64_t slot = matrix.is_complex ? -1 : index.find(row, column, last);
  if (slot < 0) refuse_entry(matrix, row, column);
  return slot;
}

/// Calls `change(slots)`. As in the caller's own loop, the arithmetic is in the caller's floating-point mode,
/// since setting another would take longer than the work.
template <class Change>
[[gnu::always_inline]] inline void change_slots(const Access::Impl& matrix, const Change& change) {
  void* const slots = const_cast<void*>(matrix.packed.slots.data());
  if (matrix.packed.dtype() == DType::float64) return change(static_cast<double*>(slots));
  change(static_cast<float*>(slots));
}

/// Elements move through the rows in order. Each entry of a row is in another cache line, which hides that
/// from the processor's prefetcher.
template <class T>
[[gnu::always_inline]] inline void add_to(T* slot, double value) {
  constexpr int kSlotsAhead = 512;
  __builtin_prefetch(slot + kSlotsAhead);
  *slot = static_cast<T>(*slot + value);
}

}  // namespace

SlotIndex::SlotIndex(const ops::SlicedPattern& pattern) : rows_(pattern.rows + 1), entries_(pattern.entries) {
  rows_.back().start = pattern.entries;
  for (std::int64_t block = 0; block < pattern.block_count(); ++block) {
    std::array next = pattern.row_starts(block);
    for (int row = 0; row < pattern.rows_in(block); ++row) rows_[block * next.size() + row].start = next[row];
    pattern.for_each_slot(block, [&](std::uint64_t row, std::int32_t column, std::int64_t slot) {
      const std::int64_t at = next[row % next.size()]++;
      if (at == rows_[row].start) rows_[row].first_slot = slot;
      entries_[at] = {column, static_cast<std::int32_t>(slot - rows_[row].first_slot)};
    });
  }
}

[[gnu::noinline]] const SlotIndex& Structure::make_slot_index(const ops::SlicedPattern& pattern) {
  const std::scoped_lock lock(mutex_);
  if (!index_) index_.emplace(pattern);
  has_index_.store(true, std::memory_order_release);
  return *index_;
}

double Matrix::get(std::int64_t row, std::int64_t column) const {
  const FloatMode mode(false);
  check_entry(*impl_, row, column);
  std::int64_t last = 0;
  const std::int64_t slot = impl_->slot_index().find(row, column, last);
  return slot >= 0 ? load_as<double>(dtype(), impl_->packed.slots.data(), slot) : 0;
}

[[gnu::flatten]] void Matrix::set(std::int64_t row, std::int64_t column, double value) {
  Impl& own = Access::edit(*this);
  const std::int64_t slot = slot_of(own, own.slot_index(), row, column, own.last_found);
  change_slots(own, [&]<class T>(T* slots) { slots[slot] = static_cast<T>(value); });
}

[[gnu::flatten]] void Matrix::add(std::int64_t row, std::int64_t column, double value) {
  Impl& own = Access::edit(*this);
  const std::int64_t slot = slot_of(own, own.slot_index(), row, column, own.last_found);
  change_slots(own, [&]<class T>(T* slots) { add_to(slots + slot, value); });
}

void Matrix::add(std::span<const std::int64_t> rows, std::span<const std::int64_t> columns,
                 std::span<const double> values) {
  if (values.size() != rows.size() * columns.size()) {
    fail("a block of {} rows and {} columns needs {} values, not {}", rows.size(), columns.size(),
         rows.size() * columns.size(), values.size());
  }
  // All are found before any is changed, so that a refusal leaves the matrix as it was.
  std::vector<std::int64_t>& found = Access::edit(*this).found_slots;
  found.resize(values.size());
  const SlotIndex& index = impl_->slot_index();
  std::int64_t last = 0;
  for (auto slot = found.begin(); const std::int64_t row : rows) {
    for (const std::int64_t column : columns) *slot++ = slot_of(*impl_, index, row, column, last);
  }
  change_slots(*impl_, [&]<class T>(T* slots) {
    for (std::size_t i = 0; i < values.size(); ++i) add_to(slots + found[i], values[i]);
  });
}

}  // namespace plait::sparse
