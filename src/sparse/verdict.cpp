#include "sparse/verdict.hpp"

#include <cmath>

namespace plait::sparse {
namespace {

/// Extended precision, with the range to square any double.
using Wide = long double;

struct Residual {
  std::vector<double> vector;
  double relative;  // |b - Ax| / |b|
  double error;     // what is held against the tolerance
};

Wide norm(const std::vector<Wide>& vector) {
  Wide squares = 0;
  for (const Wide element : vector) squares += element * element;
  return std::sqrt(squares);
}

Wide norm_of_transposed_product(const Packed& a, const std::vector<Wide>& vector) {
  std::vector<Wide> product(a.cols());
  a.for_each_entry(
      [&](std::int64_t row, std::int64_t column, double value) { product[column] += value * vector[row]; });
  return norm(product);
}

Residual residual_of(const Packed& a, const Share* share, const std::vector<double>& b,
                     const std::vector<double>& x) {
  const std::vector<Wide> wide_b(b.begin(), b.end());
  std::vector<Wide> r = wide_b;
  a.for_each_entry([&](std::int64_t row, std::int64_t column, Wide value) { r[row] -= value * x[column]; });
  if (share != nullptr)
    share->for_each_term(x, [&](std::int64_t row, Wide value, double ghost) { r[row] -= value * ghost; });
  const auto quotient = [](Wide top, Wide bottom) {
    return top == 0 ? 0 : static_cast<double>(top / bottom);
  };
  const Wide b_norm = whole_norm(share, norm(wide_b));
  const double relative = quotient(whole_norm(share, norm(r)), b_norm);
  const double error = a.rows() == a.cols() ? relative
                                            : quotient(norm_of_transposed_product(a, r),
                                                       norm_of_transposed_product(a, wide_b));
  return {{r.begin(), r.end()}, relative, error};
}

}  // namespace

void refine(const Packed& a, const Share* share, const Array& b, const Array& x, double rtol,
            std::int64_t most_iterations, const Corrector& correct, Attempt& attempt) {
  constexpr double kLeastGain = 0.5;
  const std::vector<double> rhs = to_vector<double>(b);
  Residual residual = residual_of(a, share, rhs, to_vector<double>(x));
  const auto record = [&] {
    attempt.history.resize(attempt.iterations + 1, residual.error);
    attempt.history.back() = residual.error;
  };
  record();
  for (bool gains = true; gains && residual.error > rtol && attempt.iterations < most_iterations; record()) {
    std::vector<double> sum = correct(residual.vector, std::min(0.1, kLeastGain * rtol / residual.error));
    for (std::int64_t i = 0; i < x.size(); ++i) sum[i] += load_as<double>(x.dtype(), x.data(), i);
    const Array rounded = to_array(x.dtype(), x.shape(), sum);
    Residual next = residual_of(a, share, rhs, to_vector<double>(rounded));
    gains = next.error < kLeastGain * residual.error;
    if (!(next.error < residual.error) || !std::isfinite(whole_norm(share, norm_of(rounded)))) {
      gains = false;
      continue;
    }
    std::copy_n(static_cast<const std::byte*>(rounded.data()), x.size_bytes(),
                static_cast<std::byte*>(x.mutable_data()));
    residual = std::move(next);
  }
  attempt.residual = residual.relative;
  attempt.status = attempt.iterations < most_iterations ? Status::breakdown : Status::max_iter;
  if (residual.error <= rtol) attempt.status = Status::converged;
}

bool is_rounding_error(const Packed& a, const Share* share, const Array& b, const Array& x, double residual) {
  // A singular matrix can give an x so large that any residual would pass.
  if (!(residual < 0.01) || a.rows() != a.cols()) return false;
  const std::vector<double> values = to_vector<double>(x);
  std::vector<Wide> sizes(a.rows());
  a.for_each_entry([&](std::int64_t row, std::int64_t column, Wide value) {
    sizes[row] += std::abs(value * values[column]);
  });
  if (share != nullptr)
    share->for_each_term(
        values, [&](std::int64_t row, Wide value, double ghost) { sizes[row] += std::abs(value * ghost); });
  const Wide b_norm = whole_norm(share, norm_of(b));
  return residual * b_norm <= epsilon_of(x.dtype()) * whole_norm(share, norm(sizes));
}

long double magnitude_of(const Packed& a, const Share* share) {
  if (share != nullptr) {
    const Wide blocks = std::ranges::max(share->ranks->all_gather(magnitude_of(a, nullptr)));
    return blocks + whole_norm(share, magnitude_of(share->border, nullptr));
  }
  std::vector<double> rows(a.rows() + 1);
  std::vector<double> columns(a.cols() + 1);
  a.for_each_entry([&](std::int64_t row, std::int64_t column, double value) {
    rows[row] += std::abs(value);
    columns[column] += std::abs(value);
  });
  return std::sqrt(static_cast<Wide>(std::ranges::max(rows)) * std::ranges::max(columns));
}

}  // namespace plait::sparse
