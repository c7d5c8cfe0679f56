#include "nn/resample.hpp"

#include <algorithm>
#include <cmath>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "graph/indexing.hpp"
#include "nn/layers.hpp"

namespace plait::nn {

Filter Filter::linear() {
  return {[](double d) { return std::max(1 - d, 0.0); }, 1};
}

Filter Filter::cubic(double a) {
  const auto weight = [a](double d) {
    if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
  };
  return {weight, 2};
}

Filter Filter::stretched(double factor) const {
  return {[narrow = weight, factor](double d) { return narrow(d / factor); }, radius * factor,
          exclude_outside};
}

Tensor interpolate(Graph& graph, Program& program, const Tensor& x, int axis,
                   const std::vector<double>& positions, const Filter& filter) {
  if (2 * filter.radius > limits::kTerms) {
    fail("a filter {:g} samples wide is past the limit of {}", 2 * filter.radius, limits::kTerms);
  }
  const auto reach = static_cast<std::int64_t>(std::ceil(filter.radius));
  const std::int64_t count = std::ssize(positions);
  const std::int64_t last = x.dim(axis) - 1;
  check_table(2 * reach * count);

  const auto source = [&](std::int64_t i, std::int64_t tap) {
    return static_cast<std::int64_t>(std::floor(positions[i])) - reach + 1 + tap;
  };
  const auto weight = [&](std::int64_t i, std::int64_t tap) {
    const std::int64_t at = source(i, tap);
    if (filter.exclude_outside && (at < 0 || at > last)) return 0.0;
    return filter.weight(std::abs(static_cast<double>(at) - positions[i]));
  };
  std::vector<double> totals(count);
  for (std::int64_t i = 0; i < count; ++i) {
    for (std::int64_t tap = 0; tap < 2 * reach; ++tap) totals[i] += weight(i, tap);
  }

  const auto term = [&](std::int64_t tap) {
    std::vector<double> weights(count);
    for (std::int64_t i = 0; i < count; ++i) weights[i] = weight(i, tap) / totals[i];
    const Tensor samples = graph::pick(program, x, axis, count, [&](std::int64_t i) {
      return std::clamp<std::int64_t>(source(i, tap), 0, last);
    });
    return mul(program, samples, along(samples, axis, graph.constant(to_array(x.dtype(), {count}, weights))));
  };
  Tensor sum = term(0);
  for (std::int64_t tap = 1; tap < 2 * reach; ++tap) sum = add(program, sum, term(tap));
  return sum;
}

}  // namespace plait::nn
