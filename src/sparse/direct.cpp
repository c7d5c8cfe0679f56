// The direct method: a factorisation on the host, in float64, and iterative refinement.
#include <numeric>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/machine.hpp"
#include "sparse/factorization.hpp"
#include "sparse/matrix.hpp"
#include "sparse/prepared.hpp"
#include "sparse/verdict.hpp"

namespace plait::sparse {
namespace {

/// Against the count for Cholesky's method: two factors, and some fill from pivoting.
constexpr double kLuCost = 3;
constexpr double kBytesPerEntry = 16;
/// A pivot of the normal equations below this share of its diagonal entry is rounding, and the rank is not
/// full.
constexpr double kLeastNormalPivot = 1e-11;

/// The system that is factorised: A itself, or the smaller of A'A and AA'. Those square the condition number,
/// which refinement makes up for.
HostMatrix square_form(const Packed& packed) {
  HostMatrix a = unpack(packed);
  if (a.rows() == a.cols) return a;
  return a.rows() > a.cols ? multiply(transposed(a), a) : multiply(a, transposed(a));
}

/// The flops that `square_form` takes, which also bound its entries.
double cost_of_square_form(const Packed& a) {
  if (a.rows() == a.cols()) return static_cast<double>(a.pattern->entries);
  std::vector<double> lengths(std::max(a.rows(), a.cols()));
  a.for_each_entry([&](std::int64_t row, std::int64_t column, double /*value*/) {
    ++lengths[a.rows() > a.cols() ? row : column];
  });
  return std::inner_product(lengths.begin(), lengths.end(), lengths.begin(), 0.0);
}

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
    if (matrix_.rows() != matrix_.cols()) {
      note_ = "Cholesky on the normal equations";
      inverse_ = cholesky(square, *ordering_, kLeastNormalPivot);
      return;
    }
    if (ordering_->keeps_diagonal && may_be_definite(square, matrix_.dtype()))
      inverse_ = cholesky(square, *ordering_, 0);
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
    refine(matrix_, nullptr, b, x, rtol_, max_iter_, correct, attempt);
    // The growth bounds the condition number from below.
    if (attempt.status == Status::breakdown &&
        (!inverse_ || !(growth * magnitude_of(matrix_, nullptr) * epsilon_of(x.dtype()) < 0.01)))
      attempt.status = Status::singular;
    return attempt;
  }

  std::shared_ptr<const Prepared> updated(const Matrix& matrix, Solver::Refresh /*precond*/) const override {
    return std::make_shared<Direct>(packed_of(matrix), square_form(packed_of(matrix)), ordering_, rtol_,
                                    max_iter_);
  }

 private:
  std::vector<double> invert(std::vector<double> vector) const {
    if (matrix_.rows() > matrix_.cols()) vector = times_transposed(vector);
    inverse_(vector);
    return matrix_.rows() < matrix_.cols() ? times_transposed(vector) : vector;
  }

  std::vector<double> times_transposed(const std::vector<double>& vector) const {
    std::vector<double> product(matrix_.cols());
    matrix_.for_each_entry(
        [&](std::int64_t row, std::int64_t column, double value) { product[column] += value * vector[row]; });
    return product;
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
  const std::size_t memory = memory_limit(settings.options.max_memory);
  const double most_flops = recipe.budget.value_or(1e15);
  const auto can_afford = [&](double flops, double entries) {
    if (recipe.budget)
      return flops <= most_flops &&
             entries <= std::min(limits::kDirectEntries, static_cast<double>(memory) / 2 / kBytesPerEntry);
    if (flops > most_flops || entries > limits::kDirectEntries)
      fail(
          "the matrix or its factors are past the direct method's limit of {} entries; use an iterative "
          "method",
          limits::kDirectEntries);
    check_memory("the direct method", entries * kBytesPerEntry, memory);
    return true;
  };
  const double forming = cost_of_square_form(packed);
  const auto side = static_cast<double>(std::min(packed.rows(), packed.cols()));
  // Ordering works on the pattern, its transpose and the diagonal.
  if (!can_afford(forming, 2 * std::min(forming, side * side) + side)) return nullptr;

  const HostMatrix square = square_form(packed);
  const bool is_cholesky = may_be_definite(square, packed.dtype()) || packed.rows() != packed.cols();
  const double factor = is_cholesky ? 1 : kLuCost;
  const auto ordering = std::make_shared<Ordering>(
      order_unknowns(square, is_cholesky || has_strong_diagonal(square), most_flops / factor));
  if (!can_afford(factor * ordering->flops, factor * ordering->entries)) return nullptr;
  return std::make_shared<Direct>(packed, square, ordering, settings.rtol, recipe.max_iter);
}

}  // namespace plait::sparse
