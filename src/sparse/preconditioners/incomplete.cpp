// Factors (I + L) D (I + U) with no entries but the matrix's own. After a bad pivot the diagonal is made
// heavier, and the factorisation starts again (Manteuffel).
#include <fmt/format.h>

#include <numeric>

#include "graph/front_end.hpp"
#include "ops/sparse.hpp"
#include "sparse/preconditioners/preconditioner.hpp"

namespace plait::sparse {
namespace {

constexpr double kFirstShift = 1e-3;
constexpr double kShiftGrowth = 4;
/// A pivot is bad once cancellation has left less than this of the diagonal entry.
constexpr double kLeastPivot = 1e-10;

struct Factors {
  HostMatrix lower;
  std::vector<double> pivots;
  HostMatrix upper;
};

HostMatrix triangle(const HostMatrix& a, bool lower) {
  HostMatrix part{a.cols};
  part.reserve(a.rows(), a.entries() / 2);
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    a.for_each_in(row, [&](std::int64_t column, double value) {
      if (lower ? column < row : column > row) part.add(column, value);
    });
    part.end_row();
  }
  return part;
}

/// Factors the three parts of a matrix in place, row by row. `accepts(row, pivot)` may end it.
template <class Accepts>
bool eliminate(Factors& factors, const Accepts& accepts) {
  auto& [lower, pivots, upper] = factors;
  std::vector<double*> entry_at(pivots.size());
  const auto for_each_entry = [&](std::int64_t row, const auto& visit) {
    for (HostMatrix* part : {&factors.lower, &factors.upper}) {
      for (std::int64_t at = part->starts[row]; at < part->starts[row + 1]; ++at)
        visit(part->columns[at], part->values[at]);
    }
    visit(row, factors.pivots[row]);
  };

  for (std::int64_t row = 0; row < lower.rows(); ++row) {
    for_each_entry(row, [&](std::int64_t column, double& entry) { entry_at[column] = &entry; });
    const std::size_t length = lower.pattern().row(row).size() + upper.pattern().row(row).size() + 1;
    for (std::int64_t at = lower.starts[row]; at < lower.starts[row + 1]; ++at) {
      const std::int32_t k = lower.columns[at];
      const double factor = lower.values[at];
      const std::span<const std::int32_t> columns = upper.pattern().row(k);
      const double* values = factors.upper.values.data() + upper.starts[k];
      if (columns.size() <= 16 * length) {
        for (std::size_t i = 0; i < columns.size(); ++i) {
          if (entry_at[columns[i]] != nullptr) *entry_at[columns[i]] -= factor * values[i];
        }
      } else {  // one dense row must not make the work quadratic
        for_each_entry(row, [&](std::int64_t column, double& entry) {
          const auto found = std::ranges::lower_bound(columns, column);
          if (found != columns.end() && *found == column) entry -= factor * values[found - columns.begin()];
        });
      }
      lower.values[at] /= pivots[k];
    }
    if (!accepts(row, pivots[row])) return false;
    for (std::int64_t at = upper.starts[row]; at < upper.starts[row + 1]; ++at)
      upper.values[at] /= pivots[row];
    for_each_entry(row, [&](std::int64_t column, double& /*entry*/) { entry_at[column] = nullptr; });
  }
  return true;
}

Preconditioner solve_with(Factors factors, DType dtype) {
  using Side = ops::TriangularSolve::Side;
  const auto array = [&](const std::vector<double>& values) {
    return to_array(dtype, {std::ssize(values)}, values);
  };
  const auto solver = [](Side side, HostMatrix& part) {
    return std::make_shared<ops::TriangularSolve>(side, std::move(part.starts), std::move(part.columns));
  };
  for (double& pivot : factors.pivots) pivot = 1 / pivot;
  return {
      {array(factors.lower.values), array(factors.pivots), array(factors.upper.values)},
      [down = solver(Side::lower, factors.lower), up = solver(Side::upper, factors.upper)](
          std::span<const Value> arrays, const Value& r) {
        const Value y = arrays[1] * r.with(graph::apply(r.program(), down, {arrays[0].tensor(), r.tensor()}));
        return r.with(graph::apply(r.program(), up, {arrays[2].tensor(), y.tensor()}));
      }};
}

/// `weights` has the sign and size that each pivot should have. With `definite`, one of another sign is bad.
Preconditioner factorize(const Factors& parts, const std::vector<double>& weights, bool definite,
                         DType dtype) {
  for (double shift = 0;; shift = std::max(kFirstShift, shift * kShiftGrowth)) {
    Factors factors = parts;
    for (std::size_t row = 0; row < weights.size(); ++row) factors.pivots[row] += shift * weights[row];
    const auto accepts = [&](std::int64_t row, double pivot) {
      const double share = pivot / weights[row];
      return std::isinf(shift) ||
             (std::isfinite(pivot) && (definite ? share : std::abs(share)) > kLeastPivot);
    };
    if (!eliminate(factors, accepts)) continue;
    Preconditioner result = solve_with(std::move(factors), dtype);
    if (shift > 0) result.note = fmt::format("the diagonal was shifted by {:.3g} after a bad pivot", shift);
    return result;
  }
}

/// The diagonal, or where that is lost in its row, the row's scale.
std::vector<double> weights_of(const HostMatrix& a) {
  std::vector<double> weights = diagonal_of(a);
  const std::vector<double> scales = row_scales(a);
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    if (std::abs(weights[row]) <= std::numeric_limits<double>::epsilon() * scales[row])
      weights[row] = scales[row];
  }
  return weights;
}

}  // namespace

Preconditioner incomplete_cholesky(const HostMatrix& a, DType dtype) {
  Factors parts{triangle(a, true), diagonal_of(a), {}};
  parts.upper = transposed(parts.lower);
  std::vector<double> weights = weights_of(a);
  const double sign = std::reduce(parts.pivots.begin(), parts.pivots.end());
  for (std::vector<double>* diagonal : {&parts.pivots, &weights}) {
    for (double& entry : *diagonal) entry = std::copysign(entry, sign);
  }
  return factorize(parts, weights, true, dtype);
}

Preconditioner incomplete_lu(const HostMatrix& a, DType dtype) {
  return factorize({triangle(a, true), diagonal_of(a), triangle(a, false)}, weights_of(a), false, dtype);
}

}  // namespace plait::sparse
