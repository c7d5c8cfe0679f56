#include "sparse/solvers/scales.hpp"

namespace plait::sparse {
namespace {

/// Each costs a product. So many measure a million equal rows to within `kProbeNoise` of each other.
constexpr int kProbes = 8;
constexpr double kProbeNoise = 16;
/// Of a congruential generator on fractions, which makes each probe from the last.
constexpr double kNoiseMultiplier = 61;
/// For a spread that has no bound. It is within the range of float32.
constexpr double kWidestSpread = 1e30;
/// Scaling changes which solution LSQR finds if there are many, and within this range it needs none.
constexpr double kWidestUnscaled = 1e4;

/// The ratio of the greatest of some positive numbers to the least. Zeros are left out.
Value ratio_of_extremes(const Value& sizes) {
  const Value one = sizes.number(1);
  return max(peak(sizes) * peak(ratio(one, sizes)), one);
}

/// The inverses of the rows' sums, unless `are_even`. An empty row counts as the largest.
Value row_scales_from(const Value& sums, const Value& are_even) {
  const Value one = sums.number(1);
  const Value largest = peak(sums);
  return where(are_even, filled(sums, 1), one / where(is_nonzero(sums), sums, max(largest, one)));
}

/// Estimates |A| x from products with random multiples of x's elements. `noise` is from `noise_like(x)`.
Value probe(const Map& matrix, const Value& x, const Value& noise) {
  Script& script = x.script();
  Variable factors(noise);
  const Value first = abs(matrix(x * factors));
  Variable sums(first);
  repeat(script.program(), kProbes - 1, script.record([&] {
    const Value next = x.number(kNoiseMultiplier) * factors + noise;
    factors = next - x.with(round(script.program(), next.tensor()));
    sums = sums + abs(matrix(x * factors));
  }));
  return sums * x.number(4.0 / kProbes);  // a factor's magnitude is a quarter on average
}

}  // namespace

std::vector<Array> arrays_of(const Scaling& scaling, DType dtype) {
  const auto vector = [&](const std::vector<double>& values) {
    return to_array(dtype, {std::ssize(values)}, values);
  };
  const auto scalar = [&](double value) { return to_array(dtype, {}, std::vector{value}); };
  return {vector(scaling.rows), vector(scaling.columns), vector(scaling.fixed), scalar(scaling.contrast),
          scalar(scaling.spread)};
}

Scales scales_from(Script& script, std::span<const Array> arrays,
                   const std::function<Tensor(const Array&)>& place, Map magnitudes) {
  const auto at = [&](std::size_t index) { return Value(script, place(arrays[index])); };
  return {std::move(magnitudes), at(0), at(1), at(2), at(3), at(4)};
}

Scales scales_of_values(const Map& magnitudes, const Value& diagonal) {
  const Value zero = diagonal.number(0);
  const Value one = diagonal.number(1);
  const Value even = diagonal.number(kEvenRange);
  const Value ones = filled(diagonal, 1);
  const Value sums = magnitudes(ones);
  const Value swamping = min(sums / max(abs(diagonal), least_normal_for(one)), one.number(kWidestSpread));
  const Value fixed = where(swamping <= one.number(1 + kFixedShare), ratio(one, diagonal), zero);
  const Value range = ratio_of_extremes(where(is_nonzero(fixed), zero, sums));
  // Either a contrast or a change of units can make rows differ, so both are allowed for.
  const Value spread = min(range * max(peak(swamping), one), one.number(kWidestSpread));
  return {magnitudes,
          row_scales_from(sums, ratio_of_extremes(sums) <= even),
          ones,
          fixed,
          where(range <= even, one, range),
          where(spread <= even * even, one, spread)};
}

Scales scales_of_operator(const Map& matrix, const Value& like) {
  Script& script = like.script();
  const Value noise = noise_like(like);
  const Value one = like.number(1);
  const Value ones = filled(like, 1);
  const Value sums = probe(matrix, ones, noise);
  const Value range = ratio_of_extremes(sums);
  const Value are_even = range <= like.number(kEvenRange * kProbeNoise);
  // The tolerances of even rows do not depend on their terms, which spares the probes.
  const Map magnitudes(script, [&script, matrix, noise, are_even](const Value& x) {
    Variable terms(zeros_like(x));
    if_else(script.program(), are_even.tensor(), Program(),
            script.record([&] { terms = probe(matrix, x, noise); }));
    return Value(terms);
  });
  return {magnitudes,
          row_scales_from(sums, are_even),
          ones,
          std::nullopt,
          where(are_even, one, range),
          where(are_even, one, min(range * range, one.number(kWidestSpread)))};
}

Value row_scales_of(const Map& matrix, const Value& like) {
  const Value sums = probe(matrix, filled(like, 1), noise_like(like));
  return row_scales_from(sums, ratio_of_extremes(sums) <= like.number(kWidestUnscaled));
}

}  // namespace plait::sparse
