#include "sparse/solvers/traits.hpp"

#include <array>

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

struct RowFacts {
  double diagonal = 0;
  double sum = 0;
  double real_sum = 0;  ///< Without the imaginary parts of a complex matrix.
  double size = 0;      ///< Of the magnitudes.
};

std::vector<RowFacts> sum_rows(const Reduced& a, bool is_complex) {
  std::vector<RowFacts> rows(a.matrix.rows());
  for_each_row(a.matrix, a.share.get(), Workers(1), [&](const PaddedRow& row) {
    RowFacts facts;
    row.for_each([&](std::int32_t j, double value) {
      facts.diagonal += if_so(j == row.index, value);
      facts.sum += value;
      facts.real_sum += ((row.index ^ j) & (is_complex ? 1 : 0)) == 0 ? value : 0;
      facts.size += std::abs(value);
    });
    rows[row.index] = facts;
  });
  return rows;
}

SeparatorGuess separator_of(const ops::SlicedPattern& pattern) {
  std::vector<int> columns;
  return guess_separator(pattern.rows, pattern.entries, [&](int row) -> const std::vector<int>& {
    columns.clear();
    ops::SlicedPattern::Rows(pattern, row / ops::SlicedPattern::kBlockRows)
        .for_each(row, [&](int column, std::int64_t /*slot*/) { columns.push_back(column); });
    return columns;
  });
}

}  // namespace

Traits::Traits(const ScaledMatrix& scaled) {
  const Reduced reduced = reduce_symmetrically(scaled);
  const Share* share = reduced.share.get();
  const double tolerance = symmetry_tolerance(reduced.matrix.dtype());
  std::vector<double> skews;
  std::vector<RowFacts> facts;
  // Only the calling thread may exchange with other ranks.
  (share == nullptr ? workers_of(scaled.matrix) : Workers(1)).run(3, [&](std::int64_t task) {
    if (task == 0) skews = asymmetry_of_rows(reduced.matrix, share);
    if (task == 1) facts = sum_rows(reduced, scaled.matrix.is_complex());
    if (task == 2 && share == nullptr) separator = separator_of(*reduced.matrix.pattern);
  });
  std::array<double, 10> sums{};
  auto& [rows, positive, negative, dominant, opposed, all, shortfall, unlike, asymmetry, conditions] = sums;
  for (const auto& [diagonal, sum, real_sum, size] : facts) {
    const double others = size / std::abs(diagonal) - 1;
    rows += 1;
    positive += diagonal > 0 ? 1 : 0;
    negative += diagonal < 0 ? 1 : 0;
    dominant += others <= 0.95 ? 1 : 0;
    opposed += (others + 1 - sum / diagonal) / 2;
    all += others;
    shortfall += std::max(0.0, -sum / diagonal);
    conditions += (others + 1) / std::clamp(real_sum / diagonal, 1e-12, 1.0);
  }
  for (const double each : skews) {
    unlike += each > tolerance ? 1 : 0;
    asymmetry += each;
  }
  if (share != nullptr) share->ranks->all_reduce(sums, Combine::sum);
  symmetric = unlike == 0;
  const bool is_nearly_symmetric =
      symmetric || (asymmetry <= kMostAsymmetry * rows && shortfall <= 1e-3 * rows);
  const bool has_one_sign = std::max(positive, negative) == rows;
  maybe_definite = symmetric && has_one_sign;
  condition = has_one_sign ? conditions / rows : HUGE_VAL;
  well_conditioned = dominant == rows;
  like_mass_matrix = maybe_definite && opposed <= 0.25 * all && all <= 2 * rows;
  like_laplacian = is_nearly_symmetric && has_one_sign && opposed >= 0.75 * all && all <= 1.5 * rows;
  const double entries =
      Distribution(ranks_of(share), 0).sum(static_cast<double>(reduced.matrix.pattern->entries));
  const int parts = scaled.matrix.is_complex() ? 2 : 1;
  like_solid =
      maybe_definite && entries < kWidestRow * rows * rows && node_size_of(reduced.matrix, share) > parts;
  const double constraints = rows - std::max(positive, negative);
  like_saddle_point = parts == 1 && (symmetric || std::min(positive, negative) == 0) &&
                      constraints >= kLeastConstraints * rows && 2 * constraints < rows &&
                      entries < kWidestRow * rows * rows;
  separator.size /= static_cast<float>(parts);
}

}  // namespace plait::sparse
