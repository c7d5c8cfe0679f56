#include "sparse/solvers/null_space.hpp"

#include "base/fail.hpp"
#include "graph/front_end.hpp"
#include "sparse/matrix/columns.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/matrix/padded_rows.hpp"

namespace plait::sparse {
namespace {

/// Beyond this, a vector is only a smooth one of a regular matrix.
constexpr double kLoosestNull = 1e-5;
/// An element that is not exactly zero may be off by this share of the largest, as those from an SVD are.
constexpr double kNoise = 1e-3;
/// So little is left of a vector that was all in the null space, and that rest may be in it too.
constexpr double kRoundings = 4;

/// What is left of some sums, beside the magnitudes of their terms. Each sum counts in its own units.
struct Cancellation {
  explicit Cancellation(std::size_t count) : sums(count), sizes(count) {}

  void add(std::int64_t at, double value, double element, double peak) {
    sums[at] += value * element;
    sizes[at] += element != 0 ? std::abs(value) * std::max(std::abs(element), kNoise * peak) : 0;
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

/// How far the real equivalent, or its transpose, is from annihilating the vectors.
double distance_from_null(const Matrix& matrix, const Basis& basis, bool is_transposed) {
  const Share* share = share_of(matrix);
  double worst = 0;
  for (const std::vector<double>& own : basis) {
    const std::vector<double> vector = with_ghosts(share, own);
    const double peak = peak_of(own, ranks_of(share));
    Cancellation product(vector.size());
    for_each_row(packed_of(matrix), share, Workers(1), [&](const PaddedRow& row) {
      row.for_each([&](std::int32_t column, double value) {
        product.add(is_transposed ? column : row.index, value, vector[is_transposed ? row.index : column],
                    peak);
      });
    });
    for (const std::span all : {std::span(product.sums), std::span(product.sizes)}) {
      if (is_transposed && share != nullptr) share->halo.add_back<double>(all.subspan(own.size()), all);
    }
    worst = std::max(worst, product.worst(std::ssize(own), share));
  }
  return worst;
}

}  // namespace

// Less exact vectors would leave a part of b that no x can meet. The least is what assembly's rounding needs.
NullSpace::NullSpace(const Array& vectors, const Matrix& matrix, double rtol)
    : rows_(rows_of(matrix)),
      tolerance_(
          std::clamp(rtol / 10, matrix.dtype() == DType::float32 ? kLoosestNull : 1e-11, kLoosestNull)),
      right_(basis_of("null_space", vectors, rows_)) {
  check_against(matrix);
}

void NullSpace::check_against(const Matrix& matrix) {
  if (const double distance = distance_from_null(matrix, right_, false); distance > tolerance_) {
    fail("null_space is not a null space: its product with some row of the matrix is {:.1e} of that row; {}",
         distance,
         distance > kLoosestNull
             ? "vectors that are only nearly null belong in near_null_space"
             : fmt::format("give the matrix and the vectors more digits, or raise rtol to {:.0e}",
                           20 * distance));
  }
  left_ = right_;
  if (distance_from_null(matrix, left_, true) <= tolerance_) return;
  left_ = conjugated(right_);
  if (!rows_.is_complex || distance_from_null(matrix, left_, true) > tolerance_) left_.clear();
}

Basis NullSpace::conjugated(Basis basis) const {
  for (std::vector<double>& vector : basis) {
    for (std::size_t at = 1; rows_.is_complex && at < vector.size(); at += 2) vector[at] = -vector[at];
  }
  return basis;
}

NullSpace NullSpace::updated(const Matrix& matrix) const {
  NullSpace next = *this;
  next.check_against(matrix);
  return next;
}

NullSpace NullSpace::transposed() const {
  NullSpace other = *this;
  other.left_ = conjugated(right_);
  other.right_ = conjugated(left_);
  return other;
}

void NullSpace::project(const Basis& basis, const Array& block, std::int64_t width) const {
  for (std::int64_t index = 0; index < width && !basis.empty(); ++index) {
    const Columns column(block, width, rows_.is_complex ? 2 : 1, index);
    std::vector<double> rest = to_vector<double>(column.read());
    const double before = peak_of(rest, rows_.ranks);
    orthogonalize(rest, basis, rows_.ranks);
    if (peak_of(rest, rows_.ranks) <= kRoundings * epsilon_of(block.dtype()) * before)
      std::ranges::fill(rest, 0);
    column.write(to_array(block.dtype(), {std::ssize(rest)}, rest));
  }
}

Map NullSpace::projection(const Basis& basis, Script& script) {
  if (basis.empty()) return {};
  std::vector<double> elements;
  for (const std::vector<double>& vector : basis)
    elements.insert(elements.end(), vector.begin(), vector.end());
  const Tensor all =
      script.graph().constant(Array::from({std::ssize(basis), std::ssize(basis[0])}, elements));
  return {script, [all](const Value& vector) {
            const Value rows = vector.with(graph::as_type(vector.program(), all, vector.tensor().dtype()));
            Value rest = vector;
            for (int pass = 0; pass < 2; ++pass) rest = rest - matmul(total(matmul(rows, rest)), rows);
            const Value noise = vector.number(kRoundings) * epsilon_for(vector) * peak(vector);
            return where((peak(rest) <= noise) & is_finite(noise), vector.number(0), rest);
          }};
}

}  // namespace plait::sparse
