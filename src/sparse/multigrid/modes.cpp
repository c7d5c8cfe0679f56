#include "sparse/multigrid/modes.hpp"

#include <numeric>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "sparse/matrix/distributed.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/matrix/precision.hpp"

namespace plait::sparse {

namespace {

double inner_product(std::span<const double> a, std::span<const double> b, Ranks* ranks) {
  const double own = std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
  return ranks != nullptr ? ranks->sum(own) : own;
}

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
        "unknowns, not {} {}{}; leave out the nodes whose unknowns were removed, or give near_null_space if "
        "there are others, such as constraints",
        wanted.total(), coordinates.dtype(), shape,
        rows.ranks != nullptr ? fmt::format(" on this rank, and {} numbers on all", given.total()) : "");
  }
  const Distribution nodes(rows.ranks, shape[0]);
  check_finite("coordinates", coordinates, nodes.first());
  const std::int64_t axes = shape[1];
  if (rows.ranks != nullptr) rows.ranks->expect_same("number of axes", std::to_string(axes));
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
  check_finite(what, vectors, Distribution(rows.ranks, rows.count).first());
  const std::int64_t count = axes == 2 ? shape[1] : 1;
  if (rows.ranks != nullptr)
    rows.ranks->expect_same(fmt::format("columns of {}", what), std::to_string(count));
  return static_cast<int>(count);
}

double peak_of(std::span<const double> vector, Ranks* ranks) {
  double peak = 0;
  for (const double element : vector) peak = std::max(peak, std::abs(element));
  if (ranks != nullptr) ranks->all_reduce(std::span(&peak, 1), Combine::max);
  return peak;
}

// Gram-Schmidt, twice, since what the first pass leaves may be mostly its own rounding errors.
void orthogonalize(std::span<double> vector, const Basis& basis, Ranks* ranks) {
  for (std::size_t turn = 0; turn < 2 * basis.size(); ++turn) {
    const std::vector<double>& other = basis[turn % basis.size()];
    const double along = inner_product(other, vector, ranks);
    for (std::size_t i = 0; along != 0 && i < vector.size(); ++i) vector[i] -= along * other[i];
  }
}

Basis basis_of(std::string_view what, const Array& vectors, const VectorRows& rows) {
  const std::int64_t count = check_modes(what, vectors, rows);
  const std::int64_t parts = rows.is_complex ? 2 : 1;
  const std::vector<double> given = to_vector<double>(vectors);
  Basis basis;
  const auto add = [&](std::vector<double> vector) {
    const double peak = peak_of(vector, rows.ranks);
    if (peak == 0) return;
    for (double& element : vector) element /= peak;
    const double before = inner_product(vector, vector, rows.ranks);
    orthogonalize(vector, basis, rows.ranks);
    const double square = inner_product(vector, vector, rows.ranks);
    if (square <= std::pow(epsilon_of(vectors.dtype()), 1.5) * before) return;
    for (double& element : vector) element /= std::sqrt(square);
    basis.push_back(std::move(vector));
  };
  for (std::int64_t column = 0; column < count; ++column) {
    std::vector<double> vector(rows.count * parts);
    for (std::int64_t row = 0; row < rows.count; ++row)
      std::copy_n(&given[(row * count + column) * parts], parts, &vector[row * parts]);
    add(vector);
    if (!rows.is_complex) continue;
    for (std::size_t at = 0; at < vector.size(); at += 2)
      vector[at] = -std::exchange(vector[at + 1], vector[at]);
    add(vector);
  }
  if (basis.empty() && Distribution(rows.ranks, rows.count).total() > 0) fail("{} is all zeros", what);
  return basis;
}

Modes modes_from(const Basis& basis) {
  Modes modes{static_cast<int>(basis.size())};
  for (std::size_t row = 0; !basis.empty() && row < basis[0].size(); ++row) {
    for (const std::vector<double>& vector : basis) modes.values.push_back(vector[row]);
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
