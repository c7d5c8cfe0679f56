#include "sparse/matrix/import.hpp"

#include <numeric>

#include "base/fail.hpp"
#include "base/machine.hpp"
#include "base/memory.hpp"

namespace plait::sparse {
namespace {

/// The elements of a vector of indices as T, copied only if they must be.
template <class T>
class Indices {
 public:
  /// Each must be from 0 to `most`.
  Indices(std::string_view name, const Array& array, std::int64_t count, std::int64_t most) {
    if (array.shape() != Shape{count} || (count > 0 && !is_integer(array.dtype())))
      fail("the {} must be {} integers, not {} {}", name, count, array.dtype(), array.shape());
    const bool suits =
        array.dtype() == dtype_of<T>() && reinterpret_cast<std::uintptr_t>(array.data()) % sizeof(T) == 0;
    copy_.resize(suits ? 0 : count);
    values_ = suits ? array.values<T>() : copy_;
    visit_dtype(array.dtype(), [&]<class From>() {
      const void* const data = array.data();
      for (std::int64_t i = 0; i < count; ++i) {
        const auto index = convert<std::int64_t>(load<From>(data, i));
        if (index < 0 || index > most)
          fail("element {} of the {} is {}, outside the range 0 to {}", i, name, index, most);
        if (!suits) copy_[i] = static_cast<T>(index);
      }
    });
  }

  std::span<const T> values() const { return values_; }

 private:
  std::vector<T> copy_;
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

/// `pattern` is in CSR order.
Imported pack_ordered(const ops::CsrPattern& pattern, const Array& values, DType dtype, int threads) {
  const Workers workers = workers_for_pass(std::ssize(pattern.columns), threads);
  if (values.shape().size() == 1)
    return {pack(std::make_shared<ops::SlicedPattern>(pattern), values, dtype, workers), false};
  return {pack(real_equivalent(pattern, to_vector<double>(values)), dtype, workers), true};
}

/// `order` lists the entries by row, and row i has [starts[i], starts[i + 1]) of it. Repeats are summed in
/// the order in which they were given.
Imported pack_unordered(std::int64_t cols, std::span<const std::int64_t> starts,
                        std::vector<std::int64_t> order, std::span<const std::int32_t> columns,
                        const Array& values, DType dtype, int threads) {
  const std::int64_t parts = std::ssize(values.shape());
  HostMatrix summed{cols, std::vector<std::int64_t>(starts.size())};
  summed.columns.resize(order.size());
  summed.values.resize(values.size());
  std::int64_t count = 0;
  ops::visit_wide_float(values.dtype(), [&]<class T>() {
    const void* const given = values.data();
    const auto key = [&](std::int64_t entry) { return std::pair(columns[entry], entry); };
    for (std::size_t row = 1; row < starts.size(); ++row) {
      const std::span entries = std::span(order).subspan(starts[row - 1], starts[row] - starts[row - 1]);
      // They are sorted already if they came column by column.
      for (std::size_t at = 1; at < entries.size(); ++at) {
        if (columns[entries[at - 1]] <= columns[entries[at]]) continue;
        std::ranges::sort(entries, {}, key);
        break;
      }
      for (std::int32_t last = -1; const std::int64_t entry : entries) {
        const bool is_new = std::exchange(last, columns[entry]) != columns[entry];
        count += is_new ? 1 : 0;
        summed.columns[count - 1] = last;
        for (std::int64_t part = 0; part < parts; ++part) {
          double& sum = summed.values[(count - 1) * parts + part];
          sum = (is_new ? 0 : sum) + load<T>(given, entry * parts + part);
        }
      }
      summed.starts[row] = count;
    }
  });
  summed.columns.resize(count);
  summed.values.resize(count * parts);
  const bool was_reordered = summed.entries() == std::ssize(order) && !std::ranges::is_sorted(order);
  order = std::vector<std::int64_t>();
  const Array sums = borrowed(summed.values);
  Imported imported =
      pack_ordered(summed.pattern(), parts == 1 ? sums : sums.reshape({summed.entries(), 2}), dtype, threads);
  imported.was_reordered = was_reordered;
  return imported;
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
  const ops::CsrPattern pattern = checked.view();
  bool is_ordered = true;
  for (std::int64_t row = 0; row < csr.rows && is_ordered; ++row)
    is_ordered = std::ranges::adjacent_find(pattern.row(row), std::greater_equal()) == pattern.row(row).end();
  if (is_ordered) return pack_ordered(pattern, csr.values, csr.values.dtype(), options.threads);

  std::vector<std::int64_t> order(pattern.columns.size());
  std::iota(order.begin(), order.end(), 0);
  return pack_unordered(csr.cols, pattern.starts, std::move(order), pattern.columns, csr.values,
                        csr.values.dtype(), options.threads);
}

Imported import(const Triplets& triplets, DType dtype, const Options& options) {
  if (!is_wide_float(dtype)) fail("a matrix must be float32 or float64, not {}", dtype);
  const std::int64_t entries =
      check_entries(triplets.rows, triplets.cols, triplets.values, options.max_memory);
  const Indices<std::int32_t> rows("row indices", triplets.row_indices, entries, triplets.rows - 1);
  const Indices<std::int32_t> columns("columns", triplets.columns, entries, triplets.cols - 1);

  std::vector<std::int64_t> starts(triplets.rows + 1);
  for (const std::int32_t row : rows.values()) ++starts[row];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  // Entries that are in CSR order already need no sorting.
  bool is_ordered = true;
  for (std::int64_t i = 1; i < entries && is_ordered; ++i) {
    is_ordered = std::pair(rows.values()[i - 1], columns.values()[i - 1]) <
                 std::pair(rows.values()[i], columns.values()[i]);
  }
  if (is_ordered) {
    std::shift_right(starts.begin(), starts.end(), 1);
    starts.front() = 0;
    return pack_ordered({triplets.cols, starts, columns.values()}, triplets.values, dtype, options.threads);
  }
  std::vector<std::int64_t> order(entries);
  for (std::int64_t entry = entries - 1; entry >= 0; --entry) order[--starts[rows.values()[entry]]] = entry;
  return pack_unordered(triplets.cols, starts, std::move(order), columns.values(), triplets.values, dtype,
                        options.threads);
}

Imported import(const formats::MatrixMarket& entries, DType dtype, const Options& options) {
  for (const double value : entries.values) {
    if (dtype == DType::float32 && std::isfinite(value) && std::isinf(static_cast<float>(value)))
      fail("{} is too large for float32", value);
  }
  const Array values = borrowed(entries.values);
  return import(Triplets{entries.rows, entries.cols, borrowed(entries.row_indices), borrowed(entries.columns),
                         entries.is_complex ? values.reshape({std::ssize(entries.columns), 2}) : values},
                dtype, options);
}

}  // namespace plait::sparse
