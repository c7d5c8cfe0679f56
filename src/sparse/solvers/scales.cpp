#include "sparse/solvers/scales.hpp"

namespace plait::sparse {
namespace {

/// Each costs a product. So many measure a million equal rows to within `kProbeNoise` of each other.
constexpr int kProbes = 8;
constexpr int kFirstProbes = 2;
constexpr double kProbeNoise = 16;
/// Of a congruential generator on fractions, which makes each probe from the last.
constexpr double kNoiseMultiplier = 61;
/// Scaling changes which solution LSQR finds if there are many, and within this range it needs none.
constexpr double kWidestUnscaled = 1e4;
/// The row of a graph's hub may be this many times the others, and scaling it would spoil the spectrum.
constexpr double kWidestByLength = 1e5;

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

/// Estimates |A| x from products with random multiples of x's elements. `noise` is from `noise_like(x)`. A
/// few products are enough if they show the rows to be within `even_range`, which they could hardly do by
/// chance.
Value probe(const Map& matrix, const Value& x, const Value& noise, double even_range = 0) {
  Script& script = x.script();
  Variable factors(noise);
  Variable sums(abs(matrix(x * factors)));
  Variable count(x.number(1));
  const Program another = script.record([&] {
    const Value next = x.number(kNoiseMultiplier) * factors + noise;
    factors = next - x.with(round(script.program(), next.tensor()));
    sums = sums + abs(matrix(x * factors));
    count = count + count.number(1);
  });
  repeat(script.program(), kFirstProbes - 1, another);
  if_else(script.program(), (ratio_of_extremes(sums) <= x.number(even_range)).tensor(), Program(),
          script.record([&] { repeat(script.program(), kProbes - kFirstProbes, another); }));
  return sums * (x.number(4) / count);  // a factor's magnitude is a quarter on average
}

}  // namespace

std::vector<Array> arrays_of(const Scaling& scaling, DType dtype) {
  const auto vector = [&](const std::vector<double>& values) {
    return to_array(dtype, {std::ssize(values)}, values);
  };
  const auto scalar = [&](double value) { return to_array(dtype, {}, std::vector{value}); };
  std::vector<Array> arrays = {vector(scaling.rows),     vector(scaling.columns), vector(scaling.fixed),
                               scalar(scaling.contrast), scalar(scaling.softest), scalar(scaling.spread)};
  if (scaling.fields) arrays.push_back(borrowed(*scaling.fields).copy());
  return arrays;
}

Scales scales_from(Script& script, std::span<const Array> arrays,
                   const std::function<Tensor(const Array&)>& place, Map magnitudes) {
  const auto at = [&](std::size_t index) { return Value(script, place(arrays[index])); };
  Scales scales{std::move(magnitudes), at(0), at(1), at(2), at(3), at(4), at(5)};
  if (arrays.size() > 6) scales.fields = at(6);
  return scales;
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
  const Value rows = row_scales_from(sums, ratio_of_extremes(sums) <= even);
  return {magnitudes,
          rows,
          ones,
          fixed,
          where(range <= even, one, range),
          peak(where(is_nonzero(fixed), zero, rows)),
          where(spread <= even * even, one, spread)};
}

Scales scales_of_operator(const Map& matrix, const Value& like) {
  Script& script = like.script();
  const Value noise = noise_like(like);
  const Value one = like.number(1);
  const Value ones = filled(like, 1);
  const Value sums = probe(matrix, ones, noise, kEvenRange * kProbeNoise);
  const Value range = ratio_of_extremes(sums);
  const Value are_even = range <= like.number(kEvenRange * kProbeNoise);
  // The tolerances of even rows do not depend on their terms, which spares the probes.
  const Map magnitudes(script, [&script, matrix, noise, are_even](const Value& x) {
    Variable terms(zeros_like(x));
    if_else(script.program(), are_even.tensor(), Program(),
            script.record([&] { terms = probe(matrix, x, noise); }));
    return Value(terms);
  });
  const Value rows = row_scales_from(sums, are_even);
  return {magnitudes,
          rows,
          ones,
          std::nullopt,
          where(are_even, one, range),
          peak(rows),
          where(are_even, one, min(range * range, one.number(kWidestSpread)))};
}

Map row_scaling(const Scales& scales) {
  const Value& rows = scales.rows;
  const Value factors = where(ratio_of_extremes(rows) <= rows.number(kWidestByLength), rows.number(1), rows);
  return {rows.script(), [factors](const Value& r) { return factors * r; }};
}

Value row_scales_of(const Map& matrix, const Value& like) {
  const Value sums = probe(matrix, filled(like, 1), noise_like(like));
  return row_scales_from(sums, ratio_of_extremes(sums) <= like.number(kWidestUnscaled));
}

}  // namespace plait::sparse
