// Interpolating one axis of a tensor at positions that are known when it is compiled.
#pragma once

#include <functional>
#include <vector>

#include "plait/plait.hpp"

namespace plait::nn {

struct Filter {
  /// The weight of a sample at a distance, which is not negative. Weights are then scaled to sum to 1.
  std::function<double(double)> weight;
  /// The distance from which the weight is zero.
  double radius;
  /// Whether samples past an edge are left out. Otherwise they repeat the edge.
  bool exclude_outside = false;

  static Filter linear();
  /// Keys' cubic convolution, with slope `a` at distance 1.
  static Filter cubic(double a);
  /// The filter widened by `factor`, which stops aliasing when an axis shrinks by it.
  Filter stretched(double factor) const;
};

/// `x` interpolated along `axis` at `positions`, as a weighted sum of gathers.
Tensor interpolate(Graph& graph, Program& program, const Tensor& x, int axis,
                   const std::vector<double>& positions, const Filter& filter);

}  // namespace plait::nn
