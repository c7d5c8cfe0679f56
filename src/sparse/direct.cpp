// The direct method: a factorisation on the host, in float64, and iterative refinement.
#include "base/fail.hpp"
#include "base/machine.hpp"
#include "sparse/factorization.hpp"
#include "sparse/matrix.hpp"
#include "sparse/prepared.hpp"
#include "sparse/verdict.hpp"

namespace plait::sparse {
namespace {

/// Against Cholesky's, on the same pattern. Pivoting brings more fill than the two factors alone would.
constexpr double kLuEntries = 4;
constexpr double kLuFlops = 4;
constexpr double kBytesPerEntry = 16;
/// Eigen counts in int.
constexpr double kMostEntries = 1 << 30;

/// [sI B; B' 0], where B is whichever of A and A' is tall. For a tall A its solution ends with the
/// least-squares x, and for a wide one begins with the smallest x (Björck).
HostMatrix augmented(const HostMatrix& a) {
  const HostMatrix flipped = transposed(a);
  const HostMatrix& tall = a.rows() > a.cols ? a : flipped;
  const HostMatrix& wide = a.rows() > a.cols ? flipped : a;
  const std::vector<double> scales = row_scales(wide);
  const double weight =
      scales.empty() ? 1 : 1e-3 * std::ranges::min(scales);  // best near the least singular value
  HostMatrix result{a.rows() + a.cols};
  for (std::int64_t row = 0; row < tall.rows(); ++row) {
    result.add(row, weight);
    tall.for_each_in(row,
                     [&](std::int64_t column, double value) { result.add(tall.rows() + column, value); });
    result.end_row();
  }
  for (std::int64_t row = 0; row < wide.rows(); ++row) {
    wide.for_each_in(row, [&](std::int64_t column, double value) { result.add(column, value); });
    result.end_row();
  }
  return result;
}

/// The system that is factorised.
HostMatrix square_form(const Packed& a) { return a.rows() == a.cols() ? unpack(a) : augmented(unpack(a)); }

bool has_empty_line(const HostMatrix& a) {
  std::vector<bool> is_used(a.cols);
  for (const std::int32_t column : a.columns) is_used[column] = true;
  return std::ranges::adjacent_find(a.starts) != a.starts.end() || std::ranges::count(is_used, false) > 0;
}

bool may_be_definite(const HostMatrix& a, DType dtype) {
  return has_one_sign(diagonal_of(a)) && is_symmetric(a, symmetry_tolerance(dtype));
}

class Direct final : public Prepared {
 public:
  Direct(Packed matrix, const HostMatrix& square, std::shared_ptr<const Ordering> ordering, double rtol,
         std::int64_t max_iter)
      : matrix_(std::move(matrix)), ordering_(std::move(ordering)), rtol_(rtol), max_iter_(max_iter) {
    if (square.rows() == 0 || has_empty_line(square)) return;
    if (may_be_definite(square, matrix_.dtype())) inverse_ = cholesky(square, *ordering_);
    note_ = inverse_ ? "Cholesky" : "LU";
    if (!inverse_) inverse_ = lu(square, *ordering_);
  }

  Attempt solve(const Array& b, const Array& x0, const Array& x,
                const Solver::Progress& progress) const override {
    Attempt attempt{.method = Method::direct, .note = note_};
    // Corrections to a poor guess would only lose digits. But a guess picks one of a wide system's solutions.
    const bool keeps_guess = (matrix_.rows() < matrix_.cols() || max_iter_ == 0) && norm_of(b) > 0;
    keeps_guess ? std::memcpy(x.mutable_data(), x0.data(), x.size_bytes())
                : std::memset(x.mutable_data(), 0, x.size_bytes());

    long double growth = 0;
    const auto correct = [&](std::vector<double> residual, double /*reduction*/) {
      if (progress) progress(attempt.iterations, attempt.history.back());
      if (!inverse_) return std::vector<double>(x.size());
      ++attempt.iterations;
      const long double before = norm_of(borrowed(residual));
      std::vector<double> correction = invert(std::move(residual));
      growth = std::max(norm_of(borrowed(correction)) / before, growth);
      return correction;
    };
    refine(matrix_, b, x, rtol_, max_iter_, correct, attempt);
    // The growth bounds the condition number from below.
    if (attempt.status == Status::breakdown &&
        (!inverse_ || !(growth * magnitude_of(matrix_) * epsilon_of(x.dtype()) < 0.01)))
      attempt.status = Status::singular;
    return attempt;
  }

  std::shared_ptr<const Prepared> updated(const Matrix& matrix, Solver::Refresh /*precond*/) const override {
    return std::make_shared<Direct>(packed_of(matrix), square_form(packed_of(matrix)), ordering_, rtol_,
                                    max_iter_);
  }

 private:
  std::vector<double> invert(std::vector<double> vector) const {
    const std::int64_t rows = matrix_.rows();
    const std::int64_t cols = matrix_.cols();
    if (rows != cols) vector.insert(rows > cols ? vector.end() : vector.begin(), cols, 0);
    inverse_(vector);
    if (rows > cols) vector.erase(vector.begin(), vector.begin() + rows);
    vector.resize(cols);
    return vector;
  }

  Packed matrix_;
  std::shared_ptr<const Ordering> ordering_;
  double rtol_;
  std::int64_t max_iter_;
  Inverse inverse_;
  std::string note_;
};

}  // namespace

std::shared_ptr<const Prepared> prepare_direct(const Matrix& matrix, const Recipe& recipe,
                                               const Settings& settings) {
  const Packed& packed = packed_of(matrix);
  const std::size_t memory =
      settings.options.max_memory > 0 ? settings.options.max_memory : available_memory();
  const auto too_large = [&] {
    if (!recipe.budget)
      fail(
          "the matrix or its factors are past the direct method's limit of {} entries; use an iterative "
          "method",
          kMostEntries);
    return nullptr;
  };
  if (static_cast<double>(2 * packed.pattern->entries + packed.rows() + packed.cols()) > kMostEntries / 2)
    return too_large();

  const HostMatrix square = square_form(packed);
  const bool is_cholesky = may_be_definite(square, packed.dtype());
  const double most_flops = recipe.budget.value_or(1e15) / (is_cholesky ? 1 : kLuFlops);
  const auto ordering =
      std::make_shared<Ordering>(square.rows() > 0 ? order_unknowns(square, most_flops) : Ordering());
  const double entries = ordering->entries * (is_cholesky ? 1 : kLuEntries);
  if (ordering->flops > most_flops || entries > kMostEntries) return too_large();
  if (recipe.budget && entries * kBytesPerEntry > static_cast<double>(memory) / 2) return nullptr;
  check_memory("the direct method", entries * kBytesPerEntry, memory);
  return std::make_shared<Direct>(packed, square, ordering, settings.rtol, recipe.max_iter);
}

}  // namespace plait::sparse
