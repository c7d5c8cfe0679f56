#include "sparse/multigrid/modes.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "sparse/matrix/distributed.hpp"
#include "sparse/matrix/matrix.hpp"

namespace plait::sparse {

namespace {

/// Translations along each axis, and then rotations in each plane, about the centroid. The ranks' nodes are
/// in order, but need not be those of their rows.
Array rigid_body_modes(const Array& coordinates, const VectorRows& rows) {
  const Shape& shape = coordinates.shape();
  const Distribution wanted(rows.ranks, rows.count);
  const Distribution given(rows.ranks, coordinates.size());
  if (!is_wide_float(coordinates.dtype()) || shape.size() != 2 || shape[1] < 2 || shape[1] > 3 ||
      given.total() != wanted.total()) {
    fail(
        "coordinates must be floats of the shape [nodes, 2] or [nodes, 3], with a number for each of the {} "
        "unknowns, not {} {}; leave out the nodes whose unknowns were removed",
        wanted.total(), coordinates.dtype(), shape);
  }
  check_finite("coordinates", coordinates);
  const std::int64_t axes = shape[1];
  if (rows.ranks != nullptr) rows.ranks->expect_same("number of axes", std::to_string(axes));
  const Distribution nodes(rows.ranks, shape[0]);
  std::vector<double> points = to_vector<double>(coordinates);
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    double share = 0;
    for (std::int64_t at = axis; at < given.own(); at += axes)
      share += points[at] / static_cast<double>(nodes.total());
    const double centre = nodes.sum(share);
    for (std::int64_t at = axis; at < given.own(); at += axes) points[at] -= centre;
  }

  const std::int64_t count = axes * (axes + 1) / 2;
  const std::int64_t parts = rows.is_complex ? 2 : 1;
  std::vector<double> modes(given.own() * count * parts);
  const auto at = [&](std::int64_t row, std::int64_t mode) -> double& {
    return modes[(row * count + mode) * parts];
  };
  for (std::int64_t first = 0; first < given.own(); first += axes) {
    for (std::int64_t axis = 0; axis < axes; ++axis) at(first + axis, axis) = 1;
    for (std::int64_t plane = 0; plane < count - axes; ++plane) {
      const std::int64_t u = first + plane;
      const std::int64_t v = first + (plane + 1) % axes;
      at(u, axes + plane) = -points[v];
      at(v, axes + plane) = points[u];
    }
  }
  if (rows.ranks != nullptr)
    modes = given.blocks()
                .halo(*rows.ranks, consecutive(wanted.first(), rows.count))
                .fetch<double>(modes, count * parts);
  return Array::from(rows.is_complex ? Shape{rows.count, count, 2} : Shape{rows.count, count}, modes);
}

}  // namespace

VectorRows rows_of(const Matrix& matrix) {
  return {matrix.n(), matrix.is_complex(), ranks_of(share_of(matrix))};
}

int check_modes(std::string_view what, const Array& vectors, const VectorRows& rows) {
  const Shape& shape = vectors.shape();
  const std::int64_t axes = std::ssize(shape) - (rows.is_complex ? 1 : 0);
  if (!is_wide_float(vectors.dtype()) || axes < 1 || axes > 2 || shape[0] != rows.count ||
      (rows.is_complex && shape.back() != 2) || (axes == 2 && shape[1] == 0)) {
    fail(
        "{0} must be floats of the shape [{1}{2}] or [{1}, k{2}], with a column for each vector, not {3} {4}",
        what, rows.count, rows.is_complex ? ", 2" : "", vectors.dtype(), shape);
  }
  check_finite(what, vectors);
  const std::int64_t count = axes == 2 ? shape[1] : 1;
  if (rows.ranks != nullptr)
    rows.ranks->expect_same(fmt::format("columns of {}", what), std::to_string(count));
  return static_cast<int>(count);
}

Modes modes_from(std::string_view what, const Array& vectors, const VectorRows& rows) {
  Modes modes{check_modes(what, vectors, rows), to_vector<double>(vectors)};
  if (rows.is_complex) {
    // Each element x + iy becomes the block [x -y; y x].
    const std::vector<double> pairs = std::exchange(modes.values, std::vector<double>(2 * vectors.size()));
    modes.count *= 2;
    for (std::size_t at = 0; at < pairs.size(); at += 2) {
      double* const block = &modes.values[at + at / modes.count * modes.count];
      block[0] = block[modes.count + 1] = pairs[at];
      block[modes.count] = pairs[at + 1];
      block[1] = -pairs[at + 1];
    }
  }
  std::vector<double> peaks(modes.count);
  for (auto value = modes.values.begin(); value != modes.values.end();) {
    for (double& peak : peaks) peak = std::max(peak, std::abs(*value++));
  }
  if (rows.ranks != nullptr) rows.ranks->all_reduce(peaks, Combine::max);
  if (std::ranges::max(peaks) == 0 && Distribution(rows.ranks, rows.count).total() > 0)
    fail("{} is all zeros", what);
  for (auto value = modes.values.begin(); value != modes.values.end();) {
    for (const double peak : peaks) *value++ /= peak > 0 ? peak : 1;
  }
  return modes;
}

std::optional<Array> near_null_space_in(const SolverOptions& how, const VectorRows& rows) {
  if (how.coordinates && how.near_null_space) fail("give coordinates or near_null_space, not both");
  if (how.coordinates) return rigid_body_modes(*how.coordinates, rows);
  if (how.near_null_space && check_modes("near_null_space", *how.near_null_space, rows) > limits::kModes) {
    fail("near_null_space has {} vectors, past the limit of {}", how.near_null_space->shape()[1],
         limits::kModes);
  }
  return how.near_null_space;
}

}  // namespace plait::sparse
