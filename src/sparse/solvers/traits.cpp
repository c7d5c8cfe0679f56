#include "sparse/solvers/traits.hpp"

#include <array>
#include <optional>

#include "sparse/matrix/matrix.hpp"
#include "sparse/matrix/nodes.hpp"
#include "sparse/matrix/padded_rows.hpp"
#include "sparse/ordering/separator_guess.hpp"

namespace plait::sparse {
namespace {

/// Multigrid copes while the rows differ from the columns by this share on average, as where convection is no
/// stronger than diffusion within a cell.
constexpr double kMostAsymmetry = 0.08;

/// Fewer constraints than this share of the unknowns are no field, such as a pressure, but single conditions.
constexpr double kLeastConstraints = 0.01;
/// A mesh's rows reach far less than this share of the unknowns.
constexpr double kWidestRow = 0.1;

/// The matrix is judged as `reduce_symmetrically` would leave it. A scale of zero stands for the uncoupling
/// of a row that fixes a value.
std::vector<double> scales_for(const ScaledMatrix& a) {
  if (!a.scaling) return {};
  std::vector<double> scales = symmetric_scales(a);
  scales.resize(a.scaling->fixed.size(), 1);
  for (std::size_t i = 0; i < scales.size(); ++i) scales[i] = if_so(a.scaling->fixed[i] == 0, scales[i]);
  return with_ghosts(share_of(a.matrix), std::move(scales));
}

/// Sums over the rows, of what does not depend on their scales.
using Tallies = std::array<double, 8>;

Tallies tally_rows(const ScaledMatrix& a, std::span<const double> scales) {
  Tallies sums{};
  const bool is_complex = a.matrix.is_complex();
  for_each_row(packed_of(a.matrix), share_of(a.matrix), Workers(1), [&](const PaddedRow& row) {
    double diagonal = 0;
    double sum = 0;
    double real_sum = 0;  // without the imaginary parts of a complex matrix
    double size = 0;
    row.for_each([&](std::int32_t j, double entry) {
      const double value = scales.empty() ? entry : entry * scales[j];
      diagonal += if_so(j == row.index, value);
      sum += value;
      if (is_complex) real_sum += if_so(((row.index ^ j) & 1) == 0, value);
      size += std::abs(value);
    });
    if (!scales.empty() && scales[row.index] == 0) {
      diagonal = sum = real_sum = a.scaling->fixed[row.index];
      size = std::abs(diagonal);
    }
    auto& [rows, positive, negative, dominant, opposed, all, shortfall, conditions] = sums;
    const double others = size / std::abs(diagonal) - 1;
    const double share = sum / diagonal;
    rows += 1;
    positive += diagonal > 0 ? 1 : 0;
    negative += diagonal < 0 ? 1 : 0;
    dominant += if_so(others <= 0.95, 1);
    opposed += (others + 1 - share) / 2;
    all += others;
    shortfall += std::max(0.0, -share);
    conditions += (others + 1) / std::clamp(is_complex ? real_sum / diagonal : share, 1e-12, 1.0);
  });
  return sums;
}

SeparatorGuess separator_of(const ops::SlicedPattern& pattern) {
  std::vector<int> columns;
  std::optional<ops::SlicedPattern::Rows> rows;
  int block = -1;
  return guess_separator(pattern.rows, pattern.entries, [&](int row) -> const std::vector<int>& {
    if (block != row / ops::SlicedPattern::kBlockRows)
      rows.emplace(pattern, block = row / ops::SlicedPattern::kBlockRows);
    columns.clear();
    rows->for_each(row, [&](int column, std::int64_t /*slot*/) { columns.push_back(column); });
    return columns;
  });
}

}  // namespace

Traits::Traits(const ScaledMatrix& scaled) {
  const Packed& matrix = packed_of(scaled.matrix);
  const Share* share = share_of(scaled.matrix);
  const double tolerance = symmetry_tolerance(matrix.dtype());
  const std::vector<double> scales = scales_for(scaled);
  std::vector<double> skews;
  Tallies sums{};
  // Only the calling thread may exchange with other ranks.
  (share == nullptr ? workers_of(scaled.matrix) : Workers(1)).run(3, [&](std::int64_t task) {
    if (task == 0) skews = asymmetry_of_rows(matrix, share, scales);
    if (task == 1) sums = tally_rows(scaled, scales);
    if (task == 2 && share == nullptr) separator = separator_of(*matrix.pattern);
  });
  std::array<double, 2> skew_sums{};
  auto& [unlike, asymmetry] = skew_sums;
  for (const double each : skews) {
    unlike += if_so(each > tolerance, 1);
    asymmetry += each;
  }
  if (share != nullptr) {
    share->ranks->all_reduce(sums, Combine::sum);
    share->ranks->all_reduce(skew_sums, Combine::sum);
  }
  const auto [rows, positive, negative, dominant, opposed, all, shortfall, conditions] = sums;
  symmetric = unlike == 0;
  const bool is_nearly_symmetric =
      symmetric || (asymmetry <= kMostAsymmetry * rows && shortfall <= 1e-3 * rows);
  const bool has_one_sign = std::max(positive, negative) == rows;
  maybe_definite = symmetric && has_one_sign;
  condition = has_one_sign ? conditions / rows : HUGE_VAL;
  well_conditioned = dominant == rows;
  like_mass_matrix = maybe_definite && opposed <= 0.25 * all && all <= 2 * rows;
  like_laplacian = is_nearly_symmetric && has_one_sign && opposed >= 0.75 * all && all <= 1.5 * rows;
  const double entries = Distribution(ranks_of(share), 0).sum(static_cast<double>(matrix.pattern->entries));
  const int parts = scaled.matrix.is_complex() ? 2 : 1;
  like_solid = maybe_definite && entries < kWidestRow * rows * rows && node_size_of(matrix, share) > parts;
  const double constraints = rows - std::max(positive, negative);
  // The sources of a circuit are constraints too, but multigrid does not suit the rest of it.
  like_saddle_point =
      parts == 1 && (symmetric || (std::min(positive, negative) == 0 && !separator.is_network)) &&
      constraints >= kLeastConstraints * rows && 2 * constraints < rows && entries < kWidestRow * rows * rows;
  separator.size /= static_cast<float>(parts);
}

}  // namespace plait::sparse
