// The direct method for a rectangular matrix of full rank.
#include <numeric>

#include "base/machine.hpp"
#include "sparse/direct/factorizer.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/matrix/product_rows.hpp"
#include "sparse/solvers/prepared.hpp"
#include "sparse/solvers/qr.hpp"
#include "sparse/solvers/verdict.hpp"

namespace plait::sparse {
namespace {

/// The normal equations then lose at most half of float64's digits, which one refinement brings back.
constexpr double kWorstNormalCondition = 1e8;

/// An inverse stretches `noise` to about this share of its own norm, since noise has as much of any
/// direction.
constexpr double kNoiseShare = 0.25;

std::vector<double> scaled(std::vector<double> vector, const std::vector<double>& scales) {
  std::ranges::transform(vector, scales, vector.begin(), std::multiplies());
  return vector;
}

std::vector<double> times(const HostMatrix& a, const std::vector<double>& x) {
  std::vector<double> y(a.rows());
  for (std::int64_t row = 0; row < a.rows(); ++row)
    a.for_each_in(row, [&](std::int64_t column, double value) { y[row] += value * x[column]; });
  return y;
}

/// The tall one of A and A', with columns whose norms are near 1.
struct Tall {
  explicit Tall(const Packed& a);

  HostMatrix matrix;
  std::vector<double> scales;  ///< What each column was multiplied by.
  bool is_transposed;
};

Tall::Tall(const Packed& a) : matrix(unpack(a)), is_transposed(a.rows() < a.cols()) {
  if (is_transposed) matrix = transposed(matrix);
  std::vector<long double> squares(matrix.cols);
  for (std::int64_t at = 0; at < matrix.entries(); ++at)
    squares[matrix.columns[at]] += static_cast<long double>(matrix.values[at]) * matrix.values[at];
  for (const long double sum : squares)
    scales.push_back(inverse_power_of_two(static_cast<double>(std::sqrt(sum))));
  scale_columns(matrix, scales);
}

/// By Cholesky's method on `normal`, the tall matrix's A'A. That squares the condition number, so the result
/// is empty unless the condition number is small.
Inverse by_normal_equations(const Tall& tall, const HostMatrix& normal,
                            const std::shared_ptr<Multifrontal>& factors) {
  if (!factors->factorize(Coefficients(normal)) || !factors->is_definite) return {};
  factors->trim();
  const auto inverse = [factors](std::vector<double>& vector) {
    const std::vector<double> rhs = vector;
    factors->solve(rhs.data(), vector.data(), 1, false);
  };
  std::vector<double> probe = noise(normal.rows());
  inverse(probe);
  if (!(norm_of(borrowed(probe)) <= kNoiseShare * kWorstNormalCondition)) return {};
  if (tall.is_transposed) {
    return [inverse, a = tall.matrix, scales = tall.scales](std::vector<double>& vector) {
      vector = scaled(std::move(vector), scales);
      inverse(vector);
      vector = times(a, vector);
    };
  }
  return [inverse, at = transposed(tall.matrix), scales = tall.scales](std::vector<double>& vector) {
    vector = times(at, vector);
    inverse(vector);
    vector = scaled(std::move(vector), scales);
  };
}

/// Empty if the rank is not full, to working precision.
Inverse by_qr(const Tall& tall, const ColumnOrder& ordering) {
  const auto qr = std::make_shared<const Qr>(tall.matrix, ordering);
  // Each row's rounding errors are in proportion to its own entries, so a heavy row lowers no rank. The
  // threshold is NumPy's, but for the margin that factors without column pivots need.
  const double threshold =
      static_cast<double>(std::max<std::int64_t>(64, tall.matrix.rows())) * epsilon_of(DType::float64);
  const std::vector<double> probe = qr->solve(scaled(noise(tall.matrix.rows()), row_scales(tall.matrix)));
  if (!(norm_of(borrowed(probe)) * threshold < kNoiseShare)) return {};
  return [qr, scales = tall.scales, is_transposed = tall.is_transposed](std::vector<double>& vector) {
    vector = is_transposed ? qr->solve_transposed(scaled(std::move(vector), scales))
                           : scaled(qr->solve(std::move(vector)), scales);
  };
}

/// The flops that forming the smaller of A'A and AA' takes, which also bound its entries.
double cost_of_normal_form(const Packed& a) {
  std::vector<double> lengths(std::max(a.rows(), a.cols()));
  a.for_each_entry([&](std::int64_t row, std::int64_t column, double /*value*/) {
    ++lengths[a.rows() > a.cols() ? row : column];
  });
  return std::inner_product(lengths.begin(), lengths.end(), lengths.begin(), 0.0);
}

class Fit final : public Prepared {
 public:
  /// `analysis` is that of earlier values, if any.
  Fit(ScaledMatrix a, Recipe recipe, Settings settings, std::shared_ptr<const Analysis> analysis)
      : a_(std::move(a)), recipe_(recipe), settings_(std::move(settings)), analysis_(std::move(analysis)) {
    inverse_ = factorize();
  }

  bool is_affordable() const { return inverse_.has_value(); }

  Attempt solve(const Array& b, const Array& x0, const Array& x,
                const Solver::Progress& progress) const override {
    Attempt attempt{.method = Method::direct, .note = note_};
    // Corrections to a poor guess would only lose digits. But a guess picks one of a wide system's solutions.
    if ((a_.matrix.m() < a_.matrix.n() || recipe_.max_iter == 0) && norm_of(b) > 0) {
      std::memcpy(x.mutable_data(), x0.data(), x.size_bytes());
    } else {
      std::memset(x.mutable_data(), 0, x.size_bytes());
    }
    refine_by(*inverse_, a_, b, x, settings_.rtol, recipe_.max_iter, progress, attempt);
    return attempt;
  }

  std::shared_ptr<const Prepared> updated(const ScaledMatrix& a, Solver::Refresh /*precond*/) const override {
    const auto next = std::make_shared<Fit>(a, recipe_, settings_, analysis_);
    return next->is_affordable() ? next : nullptr;
  }

 private:
  /// Past its budget, `auto` does without the method. Past the memory, a named method is refused.
  bool can_afford(double cycles, double bytes) const {
    const std::size_t max_memory = settings_.options.max_memory;
    if (recipe_.budget)
      return cycles <= *recipe_.budget && bytes <= static_cast<double>(memory_limit(max_memory)) / 2;
    check_memory("the direct method", bytes, max_memory);
    return true;
  }

  /// Nothing if that would cost too much, and an empty Inverse if the rank is low.
  std::optional<Inverse> factorize() {
    constexpr double kBytesPerEntry = 16;
    const Packed& packed = packed_of(a_.matrix);
    const double forming = cost_of_normal_form(packed);
    const auto side = static_cast<double>(std::min(packed.rows(), packed.cols()));
    if (!can_afford(forming, kBytesPerEntry * (2 * std::min(forming, side * side) + side)))
      return std::nullopt;
    const Tall tall(packed);
    const HostMatrix normal = multiply(transposed(tall.matrix), tall.matrix);
    if (normal.rows() == 0 || std::ranges::count(diagonal_of(normal), 0) > 0) return Inverse();

    const Workers workers = workers_for(normal.entries(), settings_.options);
    if (!analysis_) {
      check_entries(normal.entries());
      const Csr pattern{
          normal.rows(), normal.cols, borrowed(normal.starts).copy(), borrowed(normal.columns).copy(), {}};
      analysis_ = std::make_shared<const Analysis>(pattern, Coefficients(normal), Staging::single, workers);
    }
    if (const DirectCosts costs(*analysis_, false); !can_afford(costs.factorization, costs.bytes))
      return std::nullopt;
    note_ = "Cholesky on the normal equations";
    if (Inverse inverse = by_normal_equations(
            tall, normal,
            Multifrontal::make(std::make_shared<AssemblyTree>(*analysis_, workers), DType::float64, false,
                               workers, settings_.options.max_memory)))
      return inverse;

    note_ = "QR";
    const ColumnOrder order(*analysis_);
    const auto [flops, entries] = Qr::cost_of(tall.matrix, order);
    if (!can_afford(flops, kBytesPerEntry * entries)) return std::nullopt;
    return by_qr(tall, order);
  }

  ScaledMatrix a_;
  Recipe recipe_;
  Settings settings_;
  std::shared_ptr<const Analysis> analysis_;
  std::optional<Inverse> inverse_;
  std::string note_;
};

}  // namespace

std::shared_ptr<const Prepared> prepare_fit(const ScaledMatrix& a, const Recipe& recipe,
                                            const Settings& settings) {
  const auto fit = std::make_shared<Fit>(a, recipe, settings, nullptr);
  return fit->is_affordable() ? fit : nullptr;
}

}  // namespace plait::sparse
