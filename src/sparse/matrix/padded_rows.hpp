// Passes over a packed matrix, a row at a time. The rows of a slice have one length, so the ends of their
// loops are predicted, and a row's sums stay in registers.
#pragma once

#include <atomic>
#include <functional>

#include "sparse/matrix/share.hpp"

namespace plait::sparse {

/// A row's entries in order, and among them some zeros in any valid columns. The ghosts follow the rank's own
/// columns.
struct PaddedRow {
  /// Calls `visit(column, value)`.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (std::int64_t at = 0; at < end; at += stride) visit(columns[at], values[at]);
  }

  const std::int32_t* columns;
  const double* values;
  std::int64_t end;
  std::int32_t stride;
  std::int32_t index;
};

/// Calls `visit` with each block of rows. Neither the blocks nor the order within them depend on the workers.
void for_each_row_block(const Packed& own, const Share* share, const Workers& workers,
                        const std::function<void(std::span<const PaddedRow>)>& visit);

/// Calls `visit(row)` for each of the rank's rows. With one worker their order is always the same.
template <class Visit>
void for_each_row(const Packed& own, const Share* share, const Workers& workers, const Visit& visit) {
  for_each_row_block(
      own, share, workers, [&](std::span<const PaddedRow> rows) __attribute__((flatten)) {
        for (const PaddedRow& row : rows) visit(row);
      });
}

/// The greatest number over the entries on all ranks, and at least `least`. `raise(row, column, value,
/// greatest)` returns the greater of an entry's number and the greatest so far. Collective.
template <class Raise>
double greatest_over_entries(const Packed& own, const Share* share, const Workers& workers, double least,
                             const Raise& raise) {
  std::atomic<double> all = least;
  for_each_row_block(
      own, share, workers, [&](std::span<const PaddedRow> rows) __attribute__((flatten)) {
        double greatest = least;
        for (const PaddedRow& row : rows) {
          row.for_each([&](std::int64_t column, double value) {
            greatest = raise(row.index, column, value, greatest);
          });
        }
        for (double seen = all; seen < greatest && !all.compare_exchange_weak(seen, greatest);) {
        }
      });
  return whole_max(share, all);
}

/// Whether `test(row, column, value)` holds for an entry on any rank. It must fail for a zero. Collective.
template <class Test>
bool any_entry(const Packed& own, const Share* share, const Workers& workers, const Test& test) {
  const auto raise = [&](std::int64_t row, std::int64_t column, double value, double found) {
    return test(row, column, value) ? 1 : found;
  };
  return greatest_over_entries(own, share, workers, 0, raise) > 0;
}

/// An element for each row, which is zero where the pattern has no entry. With `is_complex`, they are the
/// parts of the diagonal of the matrix whose real equivalent this is.
std::vector<double> diagonal_of(const Packed& matrix, const Workers& workers = Workers(1),
                                bool is_complex = false);

}  // namespace plait::sparse
