#include "sparse/solvers/null_space.hpp"

#include <numeric>

#include "base/fail.hpp"
#include "graph/front_end.hpp"
#include "sparse/matrix/matrix.hpp"

namespace plait::sparse {
namespace {

double dot(std::span<const double> a, std::span<const double> b, Ranks* ranks) {
  const double own = std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
  return ranks != nullptr ? ranks->sum(own) : own;
}

/// What is left of some sums, beside the magnitudes of their terms. Each sum counts in its own units.
struct Cancellation {
  explicit Cancellation(std::size_t count) : sums(count), sizes(count) {}

  void add(std::int64_t at, double value, double element, double peak) {
    sums[at] += value * element;
    sizes[at] += std::abs(value) * peak;
  }
  double worst(std::int64_t count, const Share* share) const {
    double most = 0;
    for (std::int64_t i = 0; i < count; ++i)
      most = std::max(most, sizes[i] > 0 ? std::abs(sums[i]) / sizes[i] : 0);
    return whole_max(share, most);
  }

  std::vector<double> sums;
  std::vector<double> sizes;
};

}  // namespace

NullSpace::NullSpace(const Array& vectors, const Matrix& matrix) : rows_(rows_of(matrix)) {
  const Modes modes = modes_from("null_space", vectors, rows_);
  const std::int64_t length = packed_of(matrix).rows();
  basis_ = Array::zeros(DType::float64, {modes.count, length});
  std::int64_t kept = 0;
  for (int mode = 0; mode < modes.count; ++mode) {
    const std::span vector = basis_.mutable_values<double>().subspan(kept * length, length);
    for (std::int64_t i = 0; i < length; ++i) vector[i] = modes.values[i * modes.count + mode];
    const double before = dot(vector, vector, rows_.ranks);
    remove(vector, kept);
    // A vector that the others span adds nothing.
    const double square = dot(vector, vector, rows_.ranks);
    if (square <= epsilon_of(vectors.dtype()) * before) continue;
    for (double& element : vector) element /= std::sqrt(square);
    ++kept;
  }
  basis_ = Array::borrow(DType::float64, {kept, length}, basis_.data(), basis_.owner());
  check_against(matrix);
}

void NullSpace::check_against(const Matrix& matrix) {
  // A file's entries may have only six digits.
  const double tolerance = matrix.dtype() == DType::float32 ? 1e-4 : 1e-5;
  const Share* share = share_of(matrix);
  const std::int64_t length = basis_.shape()[1];
  is_left_ = true;
  for (std::int64_t index = 0; index < basis_.shape()[0]; ++index) {
    const std::span own = basis_.values<double>().subspan(index * length, length);
    const std::vector<double> vector = with_ghosts(share, {own.begin(), own.end()});
    double peak = 0;
    for (const double element : own) peak = std::max(peak, std::abs(element));
    peak = whole_max(share, peak);
    Cancellation rows(length);
    Cancellation columns(vector.size());
    for_each_entry(packed_of(matrix), share, [&](std::int64_t row, std::int64_t column, double value) {
      rows.add(row, value, vector[column], peak);
      columns.add(column, value, vector[row], peak);
    });
    for (const std::span all : {std::span(columns.sums), std::span(columns.sizes)}) {
      if (share != nullptr) share->halo.add_back<double>(all.subspan(length), all);
    }
    if (const double worst = rows.worst(length, share); worst > tolerance) {
      fail(
          "null_space is not a null space: its product with some row of the matrix is {:.1e} of that row; "
          "vectors that are only nearly null belong in near_null_space",
          worst);
    }
    is_left_ = columns.worst(length, share) <= tolerance && is_left_;
  }
}

NullSpace NullSpace::updated(const Matrix& matrix) const {
  NullSpace next = *this;
  next.check_against(matrix);
  return next;
}

NullSpace NullSpace::transposed() const {
  NullSpace other = *this;
  std::swap(other.is_left_, other.is_right_);
  if (!rows_.is_complex) return other;
  other.basis_ = basis_.copy();
  const std::span elements = other.basis_.mutable_values<double>();
  for (std::size_t at = 1; at < elements.size(); at += 2) elements[at] = -elements[at];
  return other;
}

// Gram-Schmidt, twice, since what the first pass leaves may be mostly its own rounding errors.
void NullSpace::remove(std::span<double> vector, std::int64_t count) const {
  for (std::int64_t turn = 0; turn < 2 * count; ++turn) {
    const std::span other = basis_.values<double>().subspan(turn % count * vector.size(), vector.size());
    const double along = dot(other, vector, rows_.ranks);
    for (std::size_t i = 0; i < vector.size(); ++i) vector[i] -= along * other[i];
  }
}

Array NullSpace::project(const Array& vector) const {
  std::vector<double> rest = to_vector<double>(vector);
  remove(rest, basis_.shape()[0]);
  return to_array(vector.dtype(), vector.shape(), rest);
}

Value NullSpace::project(const Value& vector) const {
  const Value basis = vector.with(
      graph::as_type(vector.program(), vector.script().graph().constant(basis_), vector.tensor().dtype()));
  const Value rest = vector - matmul(matmul(basis, vector), basis);
  return rest - matmul(matmul(basis, rest), basis);
}

}  // namespace plait::sparse
