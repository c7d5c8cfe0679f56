#include "sparse/direct/costs.hpp"

namespace plait::sparse {
namespace {

/// Each entry of the factors is assembled, packed, scaled and stored, and has a share in a contribution.
constexpr double kCyclesPerEntry = 20;
/// Solves with float32 factors, and their residuals, until the result is as good as float64's.
constexpr double kRefinementSolves = 2.5;

}  // namespace

DirectCosts::DirectCosts(double unknowns, double matrix_entries, double flops, double entries,
                         bool is_symmetric, bool is_complex) {
  const double sides = is_symmetric ? 1 : 2;
  const double parts = is_complex ? 2 : 1;
  const double products = sides * parts * parts * flops / kFlopsPerCycle;
  ordering = 2000 * unknowns + 120 * matrix_entries;
  factorization =
      products + sides * parts * entries * kCyclesPerEntry + 100 * unknowns + 15 * parts * matrix_entries;
  float32_saving = products / 2 + sides * parts * entries * kCyclesPerEntry / 4;
  solve = parts * (3 * entries + 10 * parts * matrix_entries + 50 * unknowns);
  bytes = 1.3 * sides * parts * entries * sizeof(double) + 100 * unknowns + 20 * matrix_entries;
}

DirectCosts::DirectCosts(const Analysis& analysis, bool is_complex)
    : DirectCosts(static_cast<double>(analysis.csr.rows), static_cast<double>(analysis.csr.columns.size()),
                  analysis.tree.flops, analysis.tree.entries, analysis.form.symmetry != Symmetry::none,
                  is_complex) {}

double DirectCosts::refinement(double columns) const { return kRefinementSolves * solves(columns); }

}  // namespace plait::sparse
