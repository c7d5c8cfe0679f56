// What is done to a square matrix ahead of ordering it: a matching, and the block triangular form.
#pragma once

#include <optional>
#include <vector>

#include "sparse/direct/coefficients.hpp"

namespace plait::sparse {

/// A row for each column, such that the product of those entries is about as large as it can be.
struct Matching {
  std::vector<int> rows;
  /// Powers of two that make those entries about the largest of their rows, over and above the matrix's own
  /// scales.
  std::vector<double> row_scales{};
  std::vector<double> column_scales{};
};

/// Empty if every choice has a zero, which makes the matrix singular whatever its values.
std::optional<Matching> find_matching(const ops::CsrPattern& pattern, const Coefficients& values);

/// A program can hold the factors only of a single stage.
enum class Staging : std::uint8_t { single, several };

/// The matrix with each column's matched row in the column's place, as stages that are solved in turn. A
/// stage needs only the unknowns of earlier ones, so only the entries within stages are factorised.
struct BlockForm {
  BlockForm(const ops::CsrPattern& pattern, const Coefficients& values, Staging staging,
            const Workers& workers);

  /// Calls `visit(i, j, entry)` for each entry of the matched matrix, row by row.
  template <class Visit>
  void for_each_entry(const ops::CsrPattern& pattern, const Visit& visit) const {
    for (int i = 0; i < pattern.cols; ++i) {
      const std::int64_t end = pattern.starts[matching.rows[i] + 1];
      for (std::int64_t at = pattern.starts[matching.rows[i]]; at < end; ++at)
        visit(i, pattern.columns[at], static_cast<int>(at));
    }
  }
  bool is_within_stage(int i, int j) const { return stages.empty() || stages[i] == stages[j]; }

  Matching matching;
  bool is_singular = false;
  /// Of each unknown, or empty if there is one stage.
  std::vector<int> stages;
  /// For each entry, the one in its mirror image, or -1.
  std::vector<int> mirrors;
  struct LoneEntry {
    int row;
    int column;
    int entry;
  };
  /// The entries within stages that have no mirror image, by column.
  std::vector<LoneEntry> lone_entries;
  /// Within stages.
  Symmetry symmetry = Symmetry::none;
  /// The unknowns whose diagonal entries would not do as pivots, each with the neighbour that it needs.
  std::vector<std::pair<int, int>> weak_pivots;
};

}  // namespace plait::sparse
