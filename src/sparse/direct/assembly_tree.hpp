// All that the multifrontal method knows of a matrix before it has the values.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "sparse/direct/analysis.hpp"

namespace plait::sparse {

/// Unknowns are known by their *positions* in the order of elimination. A front is a dense matrix on some
/// consecutive positions, its pivots, and on the later ones that those are coupled to, its border. A *place*
/// counts through a front's pivots and then its border.
///
/// A front is held as *sides*: its upper triangle, and unless it is symmetric, its transposed lower one.
struct AssemblyTree {
  AssemblyTree(const Analysis& analysis, const Workers& workers);

  struct Front {
    int first;  ///< The position of the first pivot.
    int pivots;
    int border;
    int parent;  ///< -1 at a root.
    int first_child = -1;
    int next_sibling = -1;
    std::int64_t border_start = 0;

    int size() const { return pivots + border; }
    /// Of one factor, without its diagonal.
    std::int64_t entries() const {
      return std::int64_t{pivots} * (2 * std::int64_t{size()} - pivots - 1) / 2;
    }
  };

  /// An entry on or above the diagonal, and its mirror image. They are counted in CSR order, or -1 if absent.
  struct Entry {
    std::array<int, 2> sources;
    int place;
  };

  struct Coupling {
    int source;
    int column;
  };

  /// Where a position's entries lie. There are gaps between those that different threads have listed.
  struct Range {
    int first;
    int end;
  };

  std::span<const Entry> entries_of(int position) const {
    return {entries.data() + entry_ranges[position].first, entries.data() + entry_ranges[position].end};
  }
  std::span<const Coupling> couplings_of(int position) const {
    return {couplings.data() + coupling_starts[position], couplings.data() + coupling_starts[position + 1]};
  }
  int size() const { return static_cast<int>(columns.size()); }
  int sides() const { return symmetry == Symmetry::none ? 2 : 1; }
  std::span<const int> border_of(const Front& front) const {
    return std::span(borders).subspan(front.border_start, front.border);
  }
  int position_at(const Front& front, int place) const {
    return place < front.pivots ? front.first + place : borders[front.border_start + place - front.pivots];
  }

  /// Whether new values have the symmetry and the zeros that the analysis relied on.
  bool fits(const Coefficients& values, const Workers& workers) const;

  Symmetry symmetry;
  // The matrix's row and column at each position, and the matching's scales for them, if any.
  std::vector<int> rows;
  std::vector<int> columns;
  std::vector<double> row_scales;
  std::vector<double> column_scales;

  std::vector<Front> fronts;    ///< In postorder.
  std::vector<int> stage_ends;  ///< Among the fronts.
  RawVector<int> borders;
  RawVector<int> places_in_parent;  ///< For each of `borders`.

  RawVector<Entry> entries;
  RawVector<Range> entry_ranges;
  /// The entries in the columns of earlier stages, which are positions.
  std::vector<Coupling> couplings;
  std::vector<int> coupling_starts;
  /// Those in the columns of later stages, in CSR order.
  std::vector<int> zeros;
};

}  // namespace plait::sparse
