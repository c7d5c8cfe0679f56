// New matrices from old ones. The sum of real equivalents is that of the complex matrices.
#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/matrix/padded_rows.hpp"
#include "sparse/matrix/product_rows.hpp"

namespace plait::sparse {
namespace {

void check_alike(std::string_view verb, const Matrix& a, const Matrix& b, bool do_shapes_fit) {
  if (do_shapes_fit && a.dtype() == b.dtype() && a.is_complex() == b.is_complex()) return;
  const auto describe = [](const Matrix& each) {
    return fmt::format("a {}x{} matrix of {}{}", each.m(), each.n(), each.is_complex() ? "complex " : "",
                       each.dtype());
  };
  fail("cannot {} {} and {}", verb, describe(a), describe(b));
}

Matrix like(const Matrix& model, const Packed& packed) {
  return Access::with_share({packed, model.is_complex()}, nullptr, options_of(model));
}

Matrix sum(const Matrix& a, double factor, const Matrix& b) {
  const FloatMode mode(false);
  check_alike(factor > 0 ? "add" : "subtract", a, b, a.m() == b.m() && a.n() == b.n());
  const Packed& left = packed_of(a);
  const Packed& right = packed_of(b);
  if (!have_one_pattern(left, right)) {
    const Workers workers =
        workers_for_pass(left.pattern->entries + right.pattern->entries, options_of(a).threads);
    return like(
        a, pack(add(unpack(left, workers), factor, unpack(right, workers), workers), a.dtype(), workers));
  }
  // The sum then shares the pattern, and the programs that were compiled for it.
  const Array slots = Array::uninitialized(a.dtype(), left.slots.shape());
  ops::visit_wide_float(a.dtype(), [&]<class T>() {
    std::ranges::transform(left.slots.values<T>(), right.slots.values<T>(), slots.mutable_values<T>().begin(),
                           [sign = static_cast<T>(factor)](T x, T y) { return x + sign * y; });
  });
  return Access::with_slots(a, slots);
}

/// A complex matrix in blocks of 1 by 2.
HostMatrix complex_rows(const Matrix& matrix) {
  const Csr csr = matrix.to_csr();
  const std::span starts = csr.row_starts.values<std::int64_t>();
  HostMatrix rows{.cols = csr.cols, .starts = {starts.begin(), starts.end()}, .width = 2};
  rows.resize(starts.back());
  std::ranges::copy(csr.columns.values<std::int32_t>(), rows.columns.begin());
  ops::visit_wide_float(matrix.dtype(),
                        [&]<class T>() { std::ranges::copy(csr.values.values<T>(), rows.values.begin()); });
  return rows;
}

Packed complex_product(const Matrix& a, const Matrix& b, const Workers& workers) {
  const HostMatrix left = complex_rows(a);
  const bool is_square = &packed_of(a) == &packed_of(b);
  const HostMatrix other = is_square ? HostMatrix() : complex_rows(b);
  const HostMatrix& right = is_square ? left : other;
  std::vector<std::optional<RowSums<Fixed<2>>>> scratch(workers.size());
  const auto append = [&](int worker, HostMatrix& part, std::int64_t first, std::int64_t end) {
    // Out of the cache line of its neighbours.
    auto sums = scratch[worker] ? std::move(*scratch[worker]) : RowSums<Fixed<2>>(right.cols);
    for (std::int64_t row = first; row < end; ++row) {
      for (std::int64_t at = left.starts[row]; at < left.starts[row + 1]; ++at) {
        const double x = left.values[2 * at];
        const double y = left.values[2 * at + 1];
        const double* parts = right.values.data() + 2 * right.starts[left.columns[at]];
        for (const std::int32_t column : right.pattern().row(left.columns[at])) {
          const double real = x * parts[0] - y * parts[1];
          const double imaginary = y * parts[0] + x * parts[1];
          double* const sum = sums[column];
          sum[0] += real;
          sum[1] += imaginary;
          parts += 2;
        }
      }
      sums.append_to(part);
    }
    scratch[worker] = std::move(sums);
  };
  return pack_complex_rows(a.m(), b.n(), a.dtype(), append, workers, {options_of(a).max_memory});
}

}  // namespace

Matrix operator+(const Matrix& a, const Matrix& b) { return sum(a, 1, b); }
Matrix operator-(const Matrix& a, const Matrix& b) { return sum(a, -1, b); }

Matrix operator*(const Matrix& a, const Matrix& b) {
  const FloatMode mode(false);
  check_alike("multiply", a, b, a.n() == b.m());
  // Each entry of a meets a row of b.
  const std::int64_t row_length = 1 + b.n_nonzero_elements() / std::max<std::int64_t>(1, b.m());
  const Workers workers = workers_for_pass(
      a.n_nonzero_elements() * std::min<std::int64_t>(row_length, 1 << 20), options_of(a).threads);
  if (a.is_complex()) return like(a, complex_product(a, b, workers));
  const HostMatrix left = unpack(packed_of(a), workers);
  const bool is_square = &packed_of(a) == &packed_of(b);
  const HostMatrix other = is_square ? HostMatrix() : unpack(packed_of(b), workers);
  const HostMatrix& right = is_square ? left : other;
  const BitRows bits(right, workers);
  std::vector<std::optional<ProductRows>> scratch(workers.size());
  const auto append = [&](int worker, HostMatrix& part, std::int64_t first, std::int64_t end) {
    if (!scratch[worker]) scratch[worker].emplace(left, right, bits);
    scratch[worker]->append(part, first, end);
  };
  return like(a, pack_rows(left.rows(), right.cols, a.dtype(), append, workers, {options_of(a).max_memory}));
}

Matrix Matrix::transposed() const {
  const FloatMode mode(false);
  const Workers workers = workers_of(*this);
  HostMatrix host = sparse::transposed(unpack(packed_of(*this), workers), workers);
  // Transposing the real equivalent has also conjugated it.
  for (std::int64_t row = 0; is_complex() && row < host.rows(); ++row) {
    for (std::int64_t at = host.starts[row] + 1 - row % 2; at < host.starts[row + 1]; at += 2)
      host.values[at] = -host.values[at];
  }
  return like(*this, pack(host, dtype(), workers));
}

Array Matrix::diagonal() const {
  const FloatMode mode(false);
  const std::int64_t length = std::min(m(), n());
  std::vector<double> values = diagonal_of(impl_->packed, workers_of(*this), is_complex());
  values.resize(length * impl_->parts());
  return to_array(dtype(), is_complex() ? Shape{length, 2} : Shape{length}, values);
}

}  // namespace plait::sparse
