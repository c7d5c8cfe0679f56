// Making a Matrix, and reading and changing its values as a whole.
#include "sparse/matrix/matrix.hpp"

#include <numeric>

#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/memory.hpp"
#include "formats/matrix_market.hpp"
#include "graph/front_end.hpp"

namespace plait::sparse {
namespace {

/// For entries whose order the caller never saw.
Imported in_csr_order(Imported imported) {
  imported.was_reordered = false;
  return imported;
}

Imported read_file(const std::filesystem::path& file, DType dtype, const Options& options) {
  const formats::MatrixMarket read = formats::read_matrix_market(formats::TextFile(file), options.threads);
  return with_context([&] { return file.string(); }, [&] { return import(read, dtype, options); });
}

/// `change` must leave zero as it is, for the padding. Slots that are shared are read once, not copied first.
template <class Change>
void change_all(Matrix& matrix, const Change& change) {
  const bool is_in_place = Access::is_sole_owner(matrix);
  const Array from = packed_of(matrix).slots;
  const Array into = is_in_place ? from : Array::uninitialized(from.dtype(), from.shape());
  ops::visit_wide_float(from.dtype(), [&]<class T>() {
    std::ranges::transform(from.values<T>(), into.mutable_values<T>().begin(),
                           [&](T value) { return static_cast<T>(change(value)); });
  });
  if (!is_in_place) matrix = Access::with_slots(matrix, into);
}

/// Calls `visit(row, column, magnitude)` for each of the matrix's own entries.
template <class Visit>
void for_each_magnitude(const Matrix& matrix, const Visit& visit) {
  const Packed& packed = packed_of(matrix);
  const bool is_complex = matrix.is_complex();
  const bool is_wide = packed.dtype() == DType::float64;
  const void* const slots = packed.slots.data();
  std::array<double, ops::SlicedPattern::kBlockRows> last{};  // in each row
  for (std::int64_t block = 0; block < packed.pattern->block_count(); ++block) {
    packed.pattern->for_each_slot(block, [&](std::uint64_t row, std::uint32_t column, std::int64_t slot) {
      const double value = is_wide ? load<double>(slots, slot) : load<float>(slots, slot);
      if (!is_complex) return visit(row, column, std::abs(value));
      const double real = std::exchange(last[row % last.size()], value);
      if (row % 2 == 0 && column % 2 == 1) visit(row / 2, column / 2, std::hypot(real, value));
    });
  }
}

/// The slots of a real equivalent, from the parts of its complex entries in CSR order.
template <class T>
Array complex_slots(const ops::SlicedPattern& pattern, const Array& values, const Workers& workers) {
  Array slots = Array::zeros(values.dtype(), {pattern.slot_count()});
  for_each_block(pattern, workers,
                 [&, into = slots.mutable_values<T>().data(), from = values.data()](std::int64_t block) {
                   // Both rows of a pair read the same parts, as [x -y] and as [y x].
                   auto next = pattern.row_starts(block);
                   for (int row = 0; row < pattern.rows_in(block); row += 2) next[row + 1] = next[row] /= 2;
                   pattern.for_each_slot(block,
                                         [&](std::uint64_t row, std::int32_t column, std::int64_t slot) {
                                           const auto is_lower = static_cast<std::int64_t>(row % 2);
                                           const T part = load<T>(from, next[row % next.size()]++ ^ is_lower);
                                           into[slot] = (column & 1) > is_lower ? -part : part;
                                         });
                 });
  return slots;
}

double largest_sum(const Matrix& matrix, bool of_rows) {
  const FloatMode mode(false);
  std::vector<double> sums(of_rows ? matrix.m() : matrix.n());
  for_each_magnitude(matrix, [&](std::int64_t row, std::int64_t column, double size) {
    sums[of_rows ? row : column] += size;
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0,
                         [](double a, double b) { return a > b || std::isnan(a) ? a : b; });
}

}  // namespace

void check_position(std::int64_t row, std::int64_t column, std::int64_t rows, std::int64_t cols) {
  if (row < 0 || row >= rows || column < 0 || column >= cols)
    fail("({}, {}) is outside a {}x{} matrix; indices count from 0", row, column, rows, cols);
}

SparsityPattern::SparsityPattern(std::int64_t rows, std::int64_t cols) : rows_(rows), cols_(cols) {
  check_extents(rows, cols);
}

void SparsityPattern::add(std::int64_t row, std::int64_t column) {
  check_position(row, column, rows_, cols_);
  entries_.emplace_back(row, column);
}

void SparsityPattern::add(std::span<const std::int64_t> indices) {
  for (const std::int64_t index : indices) check_position(index, index, rows_, cols_);
  for (const std::int64_t row : indices) {
    for (const std::int64_t column : indices) entries_.emplace_back(row, column);
  }
}

void SparsityPattern::compress() {
  std::ranges::sort(entries_);
  entries_.erase(std::ranges::unique(entries_).begin(), entries_.end());
  entries_.shrink_to_fit();
}

Imported Access::import(const SparsityPattern& pattern, DType dtype, const Options& options) {
  std::vector<std::int32_t> rows;
  std::vector<std::int32_t> columns;
  for (const auto& [row, column] : pattern.entries_) {
    rows.push_back(row);
    columns.push_back(column);
  }
  const Array zeros = Array::zeros(DType::float32, {std::ssize(rows)});
  return sparse::import(Triplets{pattern.rows_, pattern.cols_, borrowed(rows), borrowed(columns), zeros},
                        dtype, options);
}

Matrix::Matrix(const Csr& csr, const Options& options) {
  const FloatMode mode(false);
  graph::check_options(options);
  impl_ = std::make_shared<Impl>(import(csr, options), std::make_shared<Structure>(options));
}

Matrix::Matrix(const Triplets& triplets, const Options& options) {
  const FloatMode mode(false);
  graph::check_options(options);
  impl_ = std::make_shared<Impl>(import(triplets, triplets.values.dtype(), options),
                                 std::make_shared<Structure>(options));
}

Matrix::Matrix(const SparsityPattern& pattern, DType dtype, const Options& options) {
  const FloatMode mode(false);
  graph::check_options(options);
  impl_ = std::make_shared<Impl>(in_csr_order(Access::import(pattern, dtype, options)),
                                 std::make_shared<Structure>(options));
}

Matrix::Matrix(const std::filesystem::path& file, DType dtype, const Options& options) {
  const FloatMode mode(false);
  graph::check_options(options);
  impl_ = std::make_shared<Impl>(in_csr_order(read_file(file, dtype, options)),
                                 std::make_shared<Structure>(options));
}

std::int64_t Matrix::m() const { return impl_->packed.rows() / impl_->parts(); }
std::int64_t Matrix::n() const { return impl_->packed.cols() / impl_->parts(); }
std::int64_t Matrix::n_nonzero_elements() const {
  return impl_->packed.pattern->entries / impl_->parts() / impl_->parts();
}
DType Matrix::dtype() const { return impl_->packed.dtype(); }
bool Matrix::is_complex() const { return impl_->is_complex; }

Csr Matrix::to_csr() const {
  const FloatMode mode(false);
  const std::int64_t count = n_nonzero_elements();
  const std::int64_t parts = impl_->parts();
  const Csr csr{m(), n(), Array::zeros(DType::int64, {m() + 1}), Array::uninitialized(DType::int32, {count}),
                Array::uninitialized(dtype(), is_complex() ? Shape{count, 2} : Shape{count})};
  const std::span starts = csr.row_starts.mutable_values<std::int64_t>();
  const std::span columns = csr.columns.mutable_values<std::int32_t>();
  ops::visit_wide_float(dtype(), [&]<class T>() {
    const std::span values = csr.values.mutable_values<T>();
    const std::span slots = impl_->packed.slots.values<T>();
    // A complex entry is the top of its block, [x -y]. The two rows of a block have the same length.
    const std::int64_t odd = parts - 1;
    const ops::SlicedPattern& pattern = *impl_->packed.pattern;
    for_each_block(pattern, workers_of(*this), [&](std::int64_t block) {
      auto next = pattern.row_starts(block);
      for (int row = 0; row < pattern.rows_in(block); row += parts) {
        next[row] >>= odd;
        starts[(block * ops::SlicedPattern::kBlockRows + row) >> odd] = next[row] >> odd;
      }
      pattern.for_each_slot(block, [&](std::int64_t row, std::int32_t column, std::int64_t slot) {
        if ((row & odd) != 0) return;
        const std::int64_t at = next[static_cast<std::uint64_t>(row) % next.size()]++;
        columns[at >> odd] = column >> odd;
        values[at] = (column & odd) != 0 ? 0 - slots[slot] : slots[slot];
      });
    });
  });
  starts.back() = count;
  return csr;
}

void Matrix::write(const std::filesystem::path& file) const {
  const FloatMode mode(false);
  const Csr csr = to_csr();
  formats::write_matrix_market(file, n(), csr.row_starts.values<std::int64_t>(),
                               csr.columns.values<std::int32_t>(), {csr.values, is_complex()},
                               options_of(*this).threads);
}

[[gnu::noinline]] void Matrix::detach() {
  impl_ = std::make_shared<Impl>(static_cast<const Imported&>(*impl_), impl_->structure);
  if (Array& slots = impl_->packed.slots; slots.owner().use_count() > 1) slots = slots.copy();
}

bool Matrix::takes_bare_values() const { return !impl_->was_reordered; }

void check_values(const Matrix& matrix, DType dtype, const Shape& shape) {
  if (!matrix.takes_bare_values()) {
    fail(
        "the matrix's entries were not given in CSR order, so bare values are ambiguous; "
        "give them row by row with columns ascending, as to_csr does, "
        "or update a Solver with a whole matrix");
  }
  const std::int64_t count = matrix.n_nonzero_elements();
  const Shape wanted = matrix.is_complex() ? Shape{count, 2} : Shape{count};
  if (dtype != matrix.dtype() || shape != wanted)
    fail("the values must be {} {}, one for each entry of the pattern, not {} {}", matrix.dtype(), wanted,
         dtype, shape);
}

Matrix Access::with_values(Matrix matrix, const Array& values) {
  const FloatMode mode(false);
  const std::shared_ptr<const ops::SlicedPattern> pattern = packed_of(matrix).pattern;
  const Workers workers = workers_of(matrix);
  if (!matrix.is_complex())
    return with_slots(std::move(matrix), pack(pattern, values, values.dtype(), workers).slots);
  return with_slots(std::move(matrix), ops::visit_wide_float(values.dtype(), [&]<class T>() {
                      return complex_slots<T>(*pattern, values, workers);
                    }));
}

Matrix Access::with_slots(Matrix matrix, const Array& slots, std::shared_ptr<const Share> share) {
  Imported changed = static_cast<const Imported&>(*matrix.impl_);
  changed.packed.slots = slots;
  matrix.impl_ = std::make_shared<Matrix::Impl>(changed, matrix.impl_->structure);
  matrix.impl_->share = std::move(share);
  return matrix;
}

Matrix Access::with_share(Imported own, std::shared_ptr<const Share> share, const Options& options) {
  Matrix matrix(std::make_shared<Matrix::Impl>(std::move(own), std::make_shared<Structure>(options)));
  matrix.impl_->share = std::move(share);
  return matrix;
}

void Matrix::set_values(const Array& values) {
  check_values(*this, values.dtype(), values.shape());
  *this = Access::with_values(*this, values);
}

Matrix& Matrix::operator*=(double factor) {
  const FloatMode mode(false);
  if (!std::isfinite(factor)) fail("a matrix cannot be multiplied by {}", factor);
  change_all(*this, [&](double old) { return old * factor; });
  return *this;
}

Matrix& Matrix::operator/=(double divisor) {
  const FloatMode mode(false);
  if (!std::isfinite(divisor) || divisor == 0) fail("a matrix cannot be divided by {}", divisor);
  change_all(*this, [&](double old) { return old / divisor; });
  return *this;
}

double Matrix::l1_norm() const { return largest_sum(*this, false); }
double Matrix::linfty_norm() const { return largest_sum(*this, true); }

double Matrix::frobenius_norm() const {
  const FloatMode mode(false);
  return static_cast<double>(norm_of(impl_->packed.slots) /
                             std::sqrt(static_cast<long double>(impl_->parts())));
}

std::size_t Matrix::size_bytes() const {
  return impl_->packed.pattern->size_bytes() + impl_->packed.slots.size_bytes();
}

std::string Matrix::describe() const {
  return fmt::format("{}; {}", impl_->packed.pattern->describe(), format_bytes(size_bytes()));
}

}  // namespace plait::sparse
