// Factors (I + L) D (I + U) with no entries but the matrix's own. After a bad pivot the diagonal is made
// heavier, and the factorisation starts again (Manteuffel).
#include <fmt/format.h>

#include <numeric>

#include "base/machine.hpp"
#include "graph/front_end.hpp"
#include "ops/triangular.hpp"
#include "sparse/preconditioners/preconditioners.hpp"

namespace plait::sparse {
namespace {

constexpr double kFirstShift = 1e-3;
constexpr double kShiftGrowth = 4;
/// A pivot is bad once cancellation has left less than this of the diagonal entry.
constexpr double kLeastPivot = 1e-10;

struct Triangles {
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
bool eliminate(Triangles& factors, const Accepts& accepts) {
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

/// Each row of a triangle is a supernode.
struct Substitution {
  Substitution(const HostMatrix& part, bool is_lower, int threads) {
    // A run of rows that each need the one before stays together, so that a thread reads a grid line by line.
    constexpr std::int64_t kLongestRun = 256;
    const std::int64_t rows = part.rows();
    const auto row_at = [&](std::int64_t turn) { return is_lower ? turn : rows - 1 - turn; };
    struct Run {
      int level;
      std::int64_t first;  // in the order of the solve
      std::int64_t end;
    };
    std::vector<Run> runs;
    std::vector<int> run_of(threads > 1 ? rows : 0);
    for (std::int64_t turn = 0; turn < std::ssize(run_of); ++turn) {
      const std::span<const std::int32_t> needs = part.pattern().row(row_at(turn));
      if (needs.empty() || (is_lower ? needs.back() : needs.front()) != row_at(turn - 1) ||
          turn - runs.back().first == kLongestRun)
        runs.push_back({0, turn, turn});
      Run& run = runs.back();
      run.end = turn + 1;
      run_of[row_at(turn)] = static_cast<int>(runs.size()) - 1;
      for (const std::int32_t column : needs) {
        if (const Run& other = runs[run_of[column]]; &other != &run)
          run.level = std::max(run.level, other.level + 1);
      }
    }
    std::ranges::stable_sort(runs, {}, &Run::level);
    if (runs.empty() || part.entries() + rows < 2 * kLeastTaskEntries * (runs.back().level + 1))
      runs = {{0, 0, rows}};

    pattern->unknowns = rows;
    pattern->value_count = part.entries();
    pattern->supernodes.reserve(rows);
    pattern->indices.reserve(rows + part.entries());
    values.reserve(part.entries());
    for (; !runs.empty(); runs.pop_back()) {
      for (std::int64_t turn = runs.back().end - 1; turn >= runs.back().first; --turn)
        add(part, row_at(turn), is_lower);
      const bool ends_level = runs.size() == 1 || runs[runs.size() - 2].level != runs.back().level;
      if (ends_level || std::ssize(pattern->indices) - pattern->tasks.back().index >= kLeastTaskEntries)
        pattern->end_task();
      if (ends_level) pattern->end_level();
    }
  }

  /// The nearest unknown comes first, and so is needed last.
  void add(const HostMatrix& part, std::int64_t row, bool is_lower) {
    const std::int64_t length = part.starts[row + 1] - part.starts[row];
    pattern->supernodes.push_back({std::ssize(values), 1, static_cast<std::int32_t>(length + 1)});
    pattern->indices.push_back(static_cast<std::int32_t>(row));
    for (std::int64_t i = 0; i < length; ++i) {
      const std::int64_t at = part.starts[row] + (is_lower ? length - 1 - i : i);
      pattern->indices.push_back(part.columns[at]);
      values.push_back(part.values[at]);
    }
  }

  /// Fewer do not repay handing them to another thread.
  static constexpr std::int64_t kLeastTaskEntries = 4000;

  std::shared_ptr<ops::TriangularPattern> pattern = std::make_shared<ops::TriangularPattern>();
  std::vector<double> values;
};

ApproximateInverse solve_with(Triangles factors, DType dtype, int threads) {
  const auto array = [&](const std::vector<double>& values) {
    return to_array(dtype, {std::ssize(values)}, values);
  };
  const int count = thread_count(threads);
  const Substitution lower(std::exchange(factors.lower, {}), true, count);
  const Substitution upper(std::exchange(factors.upper, {}), false, count);
  for (double& pivot : factors.pivots) pivot = 1 / pivot;
  return {
      {array(lower.values), array(factors.pivots), array(upper.values)},
      [down = std::make_shared<ops::TriangularSolve>(lower.pattern, false),
       up = std::make_shared<ops::TriangularSolve>(upper.pattern, false)](std::span<const Value> arrays,
                                                                          const Value& r) {
        const Value y = arrays[1] * r.with(graph::apply(r.program(), down, {arrays[0].tensor(), r.tensor()}));
        return r.with(graph::apply(r.program(), up, {arrays[2].tensor(), y.tensor()}));
      }};
}

/// `weights` has the sign and size that each pivot should have. With `definite`, one of another sign is bad.
ApproximateInverse factorize(const Triangles& parts, const std::vector<double>& weights, bool definite,
                             DType dtype, int threads) {
  for (double shift = 0;; shift = std::max(kFirstShift, shift * kShiftGrowth)) {
    Triangles factors = parts;
    for (std::size_t row = 0; row < weights.size(); ++row) factors.pivots[row] += shift * weights[row];
    const auto accepts = [&](std::int64_t row, double pivot) {
      const double share = pivot / weights[row];
      return std::isinf(shift) ||
             (std::isfinite(pivot) && (definite ? share : std::abs(share)) > kLeastPivot);
    };
    if (!eliminate(factors, accepts)) continue;
    ApproximateInverse result = solve_with(std::move(factors), dtype, threads);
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

ApproximateInverse incomplete_cholesky(const HostMatrix& a, DType dtype, int threads) {
  Triangles parts{triangle(a, true), diagonal_of(a), {}};
  parts.upper = transposed(parts.lower);
  std::vector<double> weights = weights_of(a);
  const double sign = std::reduce(parts.pivots.begin(), parts.pivots.end());
  for (std::vector<double>* diagonal : {&parts.pivots, &weights}) {
    for (double& entry : *diagonal) entry = std::copysign(entry, sign);
  }
  return factorize(parts, weights, true, dtype, threads);
}

ApproximateInverse incomplete_lu(const HostMatrix& a, DType dtype, int threads) {
  return factorize({triangle(a, true), diagonal_of(a), triangle(a, false)}, weights_of(a), false, dtype,
                   threads);
}

}  // namespace plait::sparse
