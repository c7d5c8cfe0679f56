#include "sparse/matrix/import.hpp"

#include <optional>

#include "base/fail.hpp"
#include "base/machine.hpp"
#include "base/memory.hpp"
#include "ranks/blocks.hpp"
#include "sparse/matrix/row_sums.hpp"

namespace plait::sparse {
namespace {

/// How many of the numbers from `first` to `end` pass `test`. The compiler vectorises a loop of fixed length.
template <class Test>
[[gnu::flatten]] std::int64_t count_where(std::int64_t first, std::int64_t end, const Test& test) {
  constexpr int kRun = 128;
  std::int64_t count = 0;
  for (; first + kRun <= end; first += kRun) {
    int own = 0;
    for (int i = 0; i < kRun; ++i) own += test(first + i) ? 1 : 0;
    count += own;
  }
  for (; first < end; ++first) count += test(first) ? 1 : 0;
  return count;
}

/// The elements of a vector of indices as T, copied only if they must be.
template <class T>
class Indices {
 public:
  /// Each must be from 0 to `most`.
  Indices(std::string_view name, const Array& array, std::int64_t count, std::int64_t most) {
    if (array.shape() != Shape{count} || (count > 0 && !is_integer(array.dtype())))
      fail("the {} must be {} integers, not {} {}", name, count, array.dtype(), array.shape());
    if (array.dtype() == dtype_of<T>() && reinterpret_cast<std::uintptr_t>(array.data()) % sizeof(T) == 0) {
      values_ = array.values<T>();
    } else {
      copy_.resize(count);
      visit_dtype(array.dtype(), [&]<class From>() {
        const void* const data = array.data();
        for (std::int64_t i = 0; i < count; ++i) {
          const auto index = convert<std::int64_t>(load<From>(data, i));
          copy_[i] = std::in_range<T>(index) ? static_cast<T>(index) : -1;
        }
      });
      values_ = copy_;
    }
    using Unsigned = std::make_unsigned_t<T>;
    const auto is_outside = [indices = values_.data(), end = static_cast<Unsigned>(most + 1)](
                                std::int64_t i) { return static_cast<Unsigned>(indices[i]) >= end; };
    if (count_where(0, count, is_outside) == 0) return;
    std::int64_t i = 0;
    while (!is_outside(i)) ++i;
    fail("element {} of the {} is {}, outside the range 0 to {}", i, name,
         load_as<std::int64_t>(array.dtype(), array.data(), i), most);
  }

  std::span<const T> values() const { return values_; }

 private:
  RawVector<T> copy_;
  std::span<const T> values_;
};

/// The number of entries, having checked that they suit a matrix of that size.
std::int64_t check_entries(std::int64_t rows, std::int64_t cols, const Array& values,
                           std::size_t max_memory) {
  const Shape& shape = values.shape();
  if (!is_wide_float(values.dtype()) || shape.empty() || (shape.size() > 1 && shape != Shape{shape[0], 2})) {
    fail("the values must be float32 or float64, of shape [entries], or [entries, 2] if complex, not {} {}",
         values.dtype(), shape);
  }
  const std::int64_t parts = std::ssize(shape);
  check_extents(rows, cols);
  check_extents(parts * rows, parts * cols);
  check_memory(
      fmt::format("a {}x{} matrix with {} entries", rows, cols, shape[0]),
      static_cast<double>(parts * (rows + cols) * 16 + parts * values.size() * (size_of(values.dtype()) + 4)),
      max_memory);
  return shape[0];
}

/// The pattern of a Csr, checked.
class CheckedPattern {
 public:
  CheckedPattern(const Csr& csr, std::size_t max_memory)
      : cols_(csr.cols),
        entries_(check_entries(csr.rows, csr.cols, csr.values, max_memory)),
        starts_("row starts", csr.row_starts, csr.rows + 1, entries_),
        columns_("columns", csr.columns, entries_, csr.cols - 1) {
    const std::span<const std::int64_t> starts = starts_.values();
    if (starts.front() != 0 || starts.back() != entries_ || !std::ranges::is_sorted(starts))
      fail("the row starts must rise from 0 to the number of entries, {}", entries_);
  }

  ops::CsrPattern view() const { return {cols_, starts_.values(), columns_.values()}; }

 private:
  std::int64_t cols_;
  std::int64_t entries_;
  Indices<std::int64_t> starts_;
  Indices<std::int32_t> columns_;
};

/// Whether the columns of each row ascend. If so, they fail to only where rows begin.
bool is_in_csr_order(const ops::CsrPattern& pattern) {
  const auto descends = [columns = pattern.columns.data()](std::int64_t i) {
    return columns[i - 1] >= columns[i];
  };
  const auto begins_lower = [&, starts = pattern.starts.data()](std::int64_t row) {
    return starts[row] > 0 && starts[row] < starts[row + 1] && descends(starts[row]);
  };
  return count_where(1, std::ssize(pattern.columns), descends) ==
         count_where(0, pattern.rows(), begins_lower);
}

/// Sorts the rows of a matrix, and sums repeats in the order in which they were given. An entry has kParts
/// numbers.
template <int kParts>
class RepeatSums {
 public:
  RepeatSums(const ops::CsrPattern& pattern, Array values, const Workers& workers)
      : pattern_(pattern), values_(std::move(values)), scratch_(workers.size()) {
    // The scratch has a place for each column, so those that nothing is in are left out if they are many.
    constexpr std::int64_t kMostColumnsPerEntry = 16;
    if (pattern.cols <= kMostColumnsPerEntry * std::ssize(pattern.columns)) return;
    places_.assign(pattern.columns.begin(), pattern.columns.end());
    columns_ = compact(places_);
    pattern_ = {std::ssize(columns_), pattern.starts, places_};
  }

  /// As in AppendRows.
  [[gnu::flatten]] void operator()(int worker, HostMatrix& part, std::int64_t first, std::int64_t end) {
    // Out of the cache line of its neighbours.
    Sums sums = scratch_[worker] ? std::move(*scratch_[worker]) : Sums(pattern_.cols);
    const bool is_wide = values_.dtype() == DType::float64;
    const void* const given = values_.data();
    for (std::int64_t row = first; row < end; ++row) {
      for (std::int64_t at = pattern_.starts[row] * kParts; const std::int32_t column : pattern_.row(row)) {
        double* const sum = sums[column];
        for (int i = 0; i < kParts; ++i, ++at)
          sum[i] += is_wide ? load<double>(given, at) : load<float>(given, at);
      }
      sums.append_to(part);
    }
    scratch_[worker] = std::move(sums);
    if (columns_.empty()) return;
    for (std::int32_t& column : part.columns) column = columns_[column];
  }

 private:
  using Sums = RowSums<Fixed<kParts>>;

  ops::CsrPattern pattern_;
  Array values_;
  std::vector<std::optional<Sums>> scratch_;
  std::vector<std::int32_t> columns_;  // that have entries, if the others are left out
  std::vector<std::int32_t> places_;   // of each entry, among those
};

/// The columns of a row may come in any order, and repeat. `is_shuffled` says that the caller's rows did too.
Imported import_rows(const ops::CsrPattern& pattern, const Array& values, DType dtype, const Workers& workers,
                     bool is_shuffled) {
  const std::int64_t rows = pattern.rows();
  const bool is_complex = values.shape().size() == 2;
  const std::int64_t given = values.size() * (is_complex ? 2 : 1);
  const RowBounds bounds{.entries = static_cast<double>(given)};
  const bool is_ordered = is_in_csr_order(pattern);
  const auto expand = [&](int /*worker*/, HostMatrix& real, std::int64_t first, std::int64_t end) {
    const std::span starts = pattern.starts.subspan(first / 2, (end - first) / 2 + 1);
    append_real_equivalent(real, {pattern.cols, starts, pattern.columns}, values);
  };
  Packed packed;
  if (is_ordered && is_complex) {
    packed = pack_rows(2 * rows, 2 * pattern.cols, dtype, expand, workers, bounds);
  } else if (is_ordered) {
    packed = pack(std::make_shared<ops::SlicedPattern>(pattern), values, dtype, workers);
  } else if (is_complex) {
    RepeatSums<2> sums(pattern, values, workers);
    packed = pack_complex_rows(rows, pattern.cols, dtype, std::ref(sums), workers, bounds);
  } else {
    RepeatSums<1> sums(pattern, values, workers);
    packed = pack_rows(rows, pattern.cols, dtype, std::ref(sums), workers, bounds);
  }
  const bool has_repeats = packed.pattern->entries < given;
  return {std::move(packed), is_complex, (is_shuffled || !is_ordered) && !has_repeats};
}

/// Where each of `count` rows begins among entries whose `rows` never descend.
std::vector<std::int64_t> starts_of(std::span<const std::int32_t> rows, std::int64_t count) {
  std::vector<std::int64_t> starts(count + 1);
#pragma GCC unroll 4
  for (std::int64_t entry = 0; entry < std::ssize(rows); ++entry) starts[rows[entry] + 1] = entry + 1;
  for (std::int64_t last = 0; std::int64_t & start : starts) start = last = std::max(start, last);
  return starts;
}

/// Entries sorted by row alone, and otherwise in the order in which they were given.
HostMatrix by_row(const Triplets& triplets, std::span<const std::int32_t> rows,
                  std::span<const std::int32_t> columns, const Workers& workers) {
  HostMatrix sorted{.cols = triplets.cols, .width = static_cast<int>(triplets.values.shape().size())};
  const std::int64_t count = std::ssize(rows);
  std::vector places = places_in_rows(rows, triplets.rows, workers.cuts_of(count), sorted.starts, workers);
  sorted.resize(count);
  workers.share(count, [&](int part, std::int64_t first, std::int64_t end) {
    ops::visit_wide_float(triplets.values.dtype(), [&]<class T>() {
      const void* const given = triplets.values.data();
      std::int64_t* const next = places[part].data();
      const int parts = sorted.width;
      for (std::int64_t entry = first, last = end; entry < last; ++entry) {
        const std::int64_t to = next[rows[entry]]++;
        sorted.columns[to] = columns[entry];
        sorted.values[to * parts] = load<T>(given, entry * parts);
        if (parts == 2) sorted.values[2 * to + 1] = load<T>(given, 2 * entry + 1);
      }
    });
  });
  return sorted;
}

}  // namespace

void check_extents(std::int64_t rows, std::int64_t cols) {
  if (std::min(rows, cols) < 0 || std::max(rows, cols) > limits::kMatrixExtent)
    fail("a matrix cannot be {}x{}: the limit on rows and columns is {}", rows, cols, limits::kMatrixExtent);
}

void check_memory(std::string_view what, double bytes, std::size_t max_memory) {
  const std::size_t limit = memory_limit(max_memory);
  if (bytes <= static_cast<double>(limit)) return;
  fail("{} needs about {} of memory, past the limit of {}", what, format_bytes(convert<std::size_t>(bytes)),
       format_bytes(limit));
}

void check_form(const Csr& csr) {
  const CheckedPattern checked(csr, std::numeric_limits<std::size_t>::max());
}

Imported import(const Csr& csr, const Options& options) {
  const CheckedPattern checked(csr, options.max_memory);
  return import_rows(checked.view(), csr.values, csr.values.dtype(),
                     workers_for_pass(csr.values.size(), options.threads), false);
}

Imported import(const Triplets& triplets, DType dtype, const Options& options) {
  if (!is_wide_float(dtype)) fail("a matrix must be float32 or float64, not {}", dtype);
  const std::int64_t entries =
      check_entries(triplets.rows, triplets.cols, triplets.values, options.max_memory);
  const Indices<std::int32_t> rows("row indices", triplets.row_indices, entries, triplets.rows - 1);
  const Indices<std::int32_t> columns("columns", triplets.columns, entries, triplets.cols - 1);

  const Workers workers = workers_for_pass(triplets.values.size(), options.threads);
  const auto descends = [row = rows.values().data()](std::int64_t i) { return row[i - 1] > row[i]; };
  if (count_where(1, entries, descends) == 0) {
    const std::vector<std::int64_t> starts = starts_of(rows.values(), triplets.rows);
    return import_rows({triplets.cols, starts, columns.values()}, triplets.values, dtype, workers, false);
  }
  const HostMatrix sorted = by_row(triplets, rows.values(), columns.values(), workers);
  return import_rows(sorted.pattern(), borrowed(sorted.values).reshape(triplets.values.shape()), dtype,
                     workers, true);
}

Imported import(const formats::MatrixMarket& entries, DType dtype, const Options& options) {
  for (const double value : dtype == DType::float32 ? std::span(entries.values) : std::span<const double>()) {
    if (std::isfinite(value) && std::isinf(static_cast<float>(value)))
      fail("{} is too large for float32", value);
  }
  const Array values = borrowed(entries.values);
  return import(Triplets{entries.rows, entries.cols, borrowed(entries.row_indices), borrowed(entries.columns),
                         entries.is_complex ? values.reshape({std::ssize(entries.columns), 2}) : values},
                dtype, options);
}

}  // namespace plait::sparse
