#include "sparse/matrix/units.hpp"

#include <algorithm>
#include <cmath>
#include <deque>

#include "sparse/matrix/padded_rows.hpp"

namespace plait::sparse {
namespace {

/// Each change of units is measured to within the matrix's own asymmetry, and those errors add up along a
/// path. With regions of fewer unknowns than this, they are more than balancing leaves.
constexpr std::int64_t kLeastRegion = 16;

}  // namespace

std::vector<double> units_of_regions(const Packed& matrix, std::span<const double> diagonal, double margin,
                                     const Workers& workers) {
  const bool may_change = any_entry(matrix, nullptr, workers, [&](auto row, auto column, double value) {
    return std::abs(value) > margin * std::abs(diagonal[row]) && diagonal[row] != 0 && diagonal[column] != 0;
  });
  std::vector<double> ones(matrix.rows(), 1);
  if (!may_change) return ones;

  std::vector<double> scales(matrix.rows());
  const HostMatrix a = unpack(matrix, workers);
  struct Visit {
    std::int64_t unknown;
    double scale;
    bool is_change;
  };
  std::int64_t changes = 0;
  std::vector<bool> is_queued(a.rows());  // at the front, so that no other way to it matters
  std::deque<Visit> queue;                // changes wait at the back, so that each region is entered once
  for (std::int64_t root = 0; root < a.rows(); ++root) {
    for (queue.push_back({root, 1, false}); !queue.empty();) {
      const auto [row, scale, is_change] = queue.front();
      queue.pop_front();
      if (scales[row] != 0) continue;
      scales[row] = scale;
      changes += is_change ? 1 : 0;
      if (changes * kLeastRegion > a.rows()) return ones;
      a.for_each_in(row, [&, row = row, scale = scale](std::int64_t column, double value) {
        if (scales[column] != 0 || is_queued[column]) return;
        const double forth = std::abs(value / diagonal[row]);
        const double back = std::abs(a.at(column, row) / diagonal[column]);
        if (!(forth * back > 0 && forth * back <= margin)) return;
        if (std::max(forth, back) <= margin) {
          queue.push_front({column, scale, false});
          is_queued[column] = true;
        } else if (const double next = scale * std::sqrt(back / forth); std::isnormal(next)) {
          queue.push_back({column, next, true});
        }
      });
    }
  }
  return scales;
}

}  // namespace plait::sparse
