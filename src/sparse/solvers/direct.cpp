// The direct method: a factorisation on the host, in float64, and iterative refinement.
#include <numeric>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/machine.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/solvers/least_squares.hpp"
#include "sparse/solvers/prepared.hpp"
#include "sparse/solvers/qr.hpp"
#include "sparse/solvers/verdict.hpp"

namespace plait::sparse {
namespace {

/// LU costs this many times as much as Cholesky's method: it has two factors, and pivoting adds some fill.
constexpr double kLuCost = 3;
constexpr double kBytesPerEntry = 16;

/// What a factorisation may cost. Past that, `auto` does without it, and a named method is refused.
class Allowance {
 public:
  Allowance(std::optional<double> budget, std::size_t max_memory)
      : budget_(budget), memory_(memory_limit(max_memory)) {}

  double most_flops() const { return budget_.value_or(1e15); }

  bool covers(double flops, double entries) const {
    if (budget_)
      return flops <= *budget_ &&
             entries <= std::min(limits::kDirectEntries, static_cast<double>(memory_) / 2 / kBytesPerEntry);
    if (flops > most_flops() || entries > limits::kDirectEntries)
      fail(
          "the matrix or its factors are past the direct method's limit of {} entries; use an iterative "
          "method",
          limits::kDirectEntries);
    check_memory("the direct method", entries * kBytesPerEntry, memory_);
    return true;
  }

 private:
  std::optional<double> budget_;
  std::size_t memory_;
};

/// The flops that forming the matrix to be ordered takes, which also bound its entries. That is A itself, or
/// the smaller of A'A and AA'.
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

struct Factorization {
  Inverse inverse{};  ///< Empty if the matrix is singular.
  std::string note{};
};

/// Factorises matrices with one pattern, in the order that it finds for the first.
class Factorizer {
 public:
  explicit Factorizer(Allowance allowance) : allowance_(allowance) {}

  /// Empty if that would cost too much.
  std::optional<Factorization> factorize(const ScaledMatrix& a) {
    const Packed& packed = packed_of(a.matrix);
    const double forming = cost_of_square_form(packed);
    const auto side = static_cast<double>(std::min(packed.rows(), packed.cols()));
    // Ordering works on the pattern, its transpose and the diagonal.
    if (!allowance_.covers(forming, 2 * std::min(forming, side * side) + side)) return std::nullopt;
    return packed.rows() == packed.cols() ? square(a) : rectangular(Tall(packed));
  }

 private:
  bool can_order(const HostMatrix& a, bool keeps_diagonal, double cost) {
    if (ordering_) return true;
    ordering_ = std::make_shared<Ordering>(order_unknowns(a, keeps_diagonal, allowance_.most_flops() / cost));
    return allowance_.covers(cost * ordering_->flops, cost * ordering_->entries);
  }

  std::optional<Factorization> square(const ScaledMatrix& scaled) {
    HostMatrix a = unpack(packed_of(scaled.matrix));
    if (a.rows() == 0 || has_empty_line(a)) return Factorization{};
    if (has_one_sign(diagonal_of(a)) && is_symmetric(a, symmetry_tolerance(scaled.matrix.dtype()))) {
      if (!can_order(a, true, 1)) return std::nullopt;
      if (Inverse inverse = ordering_->keeps_diagonal ? cholesky(a, *ordering_) : Inverse())
        return Factorization{inverse, "Cholesky"};
    }

    // LU scales each row by its largest entry, which means something only if the columns have one unit.
    std::vector<double> scales(a.cols, 1);
    if (scaled.scaling)
      std::ranges::transform(scaled.scaling->columns, scales.begin(),
                             [](double each) { return inverse_power_of_two(1 / each); });
    scale_columns(a, scales);
    if (!can_order(a, has_strong_diagonal(a), kLuCost)) return std::nullopt;
    const Inverse inverse = lu(a, *ordering_);
    if (!inverse) return Factorization{{}, "LU"};
    const auto unscaled = [inverse, scales](std::vector<double>& vector) {
      inverse(vector);
      std::ranges::transform(vector, scales, vector.begin(), std::multiplies());
    };
    return Factorization{unscaled, "LU"};
  }

  std::optional<Factorization> rectangular(const Tall& tall) {
    const HostMatrix normal = multiply(transposed(tall.matrix), tall.matrix);
    if (normal.rows() == 0 || has_empty_line(normal)) return Factorization{};
    if (!can_order(normal, true, 1)) return std::nullopt;
    if (Inverse inverse = by_normal_equations(tall, normal, *ordering_))
      return Factorization{inverse, "Cholesky on the normal equations"};
    const auto [flops, entries] = Qr::cost_of(tall.matrix, *ordering_);
    if (!allowance_.covers(flops, entries)) return std::nullopt;
    return Factorization{by_qr(tall, *ordering_), "QR"};
  }

  Allowance allowance_;
  std::shared_ptr<const Ordering> ordering_;
};

class Direct final : public Prepared {
 public:
  Direct(ScaledMatrix a, Factorizer factorizer, double rtol, std::int64_t max_iter)
      : a_(std::move(a)),
        factorizer_(std::move(factorizer)),
        factors_(factorizer_.factorize(a_)),
        rtol_(rtol),
        max_iter_(max_iter) {}

  bool is_affordable() const { return factors_.has_value(); }

  Attempt solve(const Array& b, const Array& x0, const Array& x,
                const Solver::Progress& progress) const override {
    Attempt attempt{.method = Method::direct,
                    .note = factors_ ? factors_->note : "the new values need QR, which costs too much"};
    // Corrections to a poor guess would only lose digits. But a guess picks one of a wide system's solutions.
    if ((a_.matrix.m() < a_.matrix.n() || max_iter_ == 0) && norm_of(b) > 0) {
      std::memcpy(x.mutable_data(), x0.data(), x.size_bytes());
    } else {
      std::memset(x.mutable_data(), 0, x.size_bytes());
    }

    const bool has_inverse = factors_ && factors_->inverse;
    long double growth = 0;
    const auto correct = [&](std::vector<double> vector, double /*reduction*/) {
      if (progress) progress(attempt.iterations, attempt.history.back());
      ++attempt.iterations;
      const long double before = scaled_norm(vector, true);
      factors_->inverse(vector);
      growth = std::max(scaled_norm(vector, false) / before, growth);
      return vector;
    };
    refine(a_, b, x, rtol_, has_inverse ? max_iter_ : 0, correct, attempt);
    if (attempt.status != Status::converged && !has_inverse)
      attempt.status = factors_ ? Status::singular : Status::breakdown;
    if (attempt.status != Status::breakdown) return attempt;
    // The growth bounds the condition number from below.
    const long double magnitude = a_.scaling ? 1 : magnitude_of(packed_of(a_.matrix), nullptr);
    if (!(growth * magnitude * epsilon_of(x.dtype()) < 0.01)) attempt.status = Status::singular;
    return attempt;
  }

  std::shared_ptr<const Prepared> updated(const ScaledMatrix& a, Solver::Refresh /*precond*/) const override {
    return std::make_shared<Direct>(a, factorizer_, rtol_, max_iter_);
  }

 private:
  /// Of a right-hand side or of a solution, in the equilibrated system.
  long double scaled_norm(std::vector<double> vector, bool is_rhs) const {
    for (std::size_t i = 0; a_.scaling && i < vector.size(); ++i)
      vector[i] *= is_rhs ? a_.scaling->rows[i] : 1 / a_.scaling->columns[i];
    return norm_of(borrowed(vector));
  }

  ScaledMatrix a_;
  Factorizer factorizer_;
  std::optional<Factorization> factors_;
  double rtol_;
  std::int64_t max_iter_;
};

}  // namespace

std::shared_ptr<const Prepared> prepare_direct(const ScaledMatrix& a, const Recipe& recipe,
                                               const Settings& settings) {
  const Factorizer factorizer(Allowance(recipe.budget, settings.options.max_memory));
  const auto direct = std::make_shared<Direct>(a, factorizer, settings.rtol, recipe.max_iter);
  return direct->is_affordable() ? direct : nullptr;
}

}  // namespace plait::sparse
