// The scales of a system inside a solver's program: from set-up, or measured as the program runs.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "sparse/algebra.hpp"
#include "sparse/matrix/scaling.hpp"

namespace plait::sparse {

/// For a spread that has no bound. It is within the range of float32.
inline constexpr double kWidestSpread = 1e30;

/// A Scaling in a graph.
struct Scales {
  /// Multiplies by |A|.
  Map magnitudes;
  Value rows;
  Value columns;
  std::optional<Value> fixed;
  Value contrast;
  Value softest;
  Value spread;
  std::optional<Value> fields{};
};

std::vector<Array> arrays_of(const Scaling& scaling, DType dtype);
/// From the result of `arrays_of`. `place` brings an array into the graph.
Scales scales_from(Script& script, std::span<const Array> arrays,
                   const std::function<Tensor(const Array&)>& place, Map magnitudes);

/// For values that are known only at run time. Their columns are not scaled, and x makes up for that.
Scales scales_of_values(const Map& magnitudes, const Value& diagonal);

/// For an operator, whose rows are measured by its products with random vectors of the form of `like`.
Scales scales_of_operator(const Map& matrix, const Value& like);

/// In place of no preconditioner, for scales that are measured at run time. It changes nothing unless the
/// rows differ by more than their lengths could explain.
Map row_scaling(const Scales& scales);

/// Factors that bring the rows of a rectangular operator to one size, or ones if they are near enough for
/// LSQR. `like` has the form of its argument.
Value row_scales_of(const Map& matrix, const Value& like);

}  // namespace plait::sparse
