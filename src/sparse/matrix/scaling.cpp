#include "sparse/matrix/scaling.hpp"

#include <ranges>

#include "base/interruption.hpp"
#include "sparse/matrix/clusters.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/matrix/padded_rows.hpp"
#include "sparse/matrix/set_up_heap.hpp"
#include "sparse/matrix/units.hpp"

namespace plait::sparse {
namespace {

/// Balancing ends once each column's sum is within this factor of 1. In a saddle point whose first block is
/// lost in rounding, the sums differ only by the ratio of the two fields' sizes.
constexpr double kBalanced = 1.2;
/// Such a block gains a constant factor in each sweep, so it may need this many to come back from 1e-60.
constexpr int kMostSweeps = 400;
/// A sweep over fewer blocks of rows is done before another thread has started.
constexpr std::int64_t kFewestSharedBlocks = 64;

/// The least and the greatest of some positive numbers.
struct Range {
  void add(double value) {
    least = std::min(least, value);
    greatest = std::max(greatest, value);
  }
  Range over(const Share* share) const { return {-whole_max(share, -least), whole_max(share, greatest)}; }
  double ratio() const { return std::max(1.0, greatest / least); }

  double least = std::numeric_limits<double>::max();
  double greatest = 0;
};

/// Adds the magnitudes in the slices of some blocks to their columns' `totals`, each over the sum of its row,
/// in which the columns are scaled. `rows` come with the rest of those sums, and are left as their inverses.
/// This is most of the work of balancing, so the rows of a slice go side by side.
template <class T>
[[gnu::flatten]] void add_shares_of_slices(const ops::SlicedPattern& pattern, const T* values,
                                           std::int64_t first_block, std::int64_t end_block,
                                           const double* columns, double* rows, double* totals) {
  constexpr int kLanes = ops::SlicedPattern::kLanes;
  for (std::int64_t block = first_block; block < end_block; ++block) {
    const std::array row_in = pattern.rows_by_lane(block);
    ops::SlicedPattern::Cursor start = pattern.blocks[block].start;
    for (const std::uint8_t* own = row_in.data();
         const ops::SlicedPattern::Slice slice : pattern.slices_of(block)) {
      pattern.with_columns(slice, start, [&](const auto& column_at) {
        const auto for_each_slot = [&](const auto& visit) {
          for (std::int64_t step = 0; step < slice.steps; ++step) {
#pragma GCC unroll 8
            for (int lane = 0; lane < kLanes; ++lane)
              visit(lane, column_at(step, lane), std::abs(values[start.slot + step * kLanes + lane]));
          }
        };
        std::array<double, kLanes> sums{};
        for_each_slot([&](int lane, std::int32_t j, double size) { sums[lane] += size * columns[j]; });
#pragma GCC unroll 8
        for (int lane = 0; lane < kLanes; ++lane) {
          double& row = rows[block * ops::SlicedPattern::kBlockRows + *own++];
          sums[lane] = row = 1 / (row + sums[lane] + std::numeric_limits<double>::min());
        }
        for_each_slot([&](int lane, std::int32_t j, double size) { totals[j] += size * sums[lane]; });
      });
      start.pass(slice);
    }
  }
}

/// Finds the Scaling of one rank's rows.
class Equilibration {
 public:
  Equilibration(const Packed& matrix, const Share* share, Workers workers)
      : matrix_(&matrix), share_(share), workers_(std::move(workers)), rows_(measure({})) {}

  std::optional<Scaling> find(const Scaling* earlier) {
    Scaling scaling;
    // A column in large units would swamp the diagonals of its neighbours' rows.
    if (any_row([&](std::int64_t i) { return rows_.sums[i] > kEvenRange * std::abs(rows_.diagonal[i]); }))
      scaling.scales_columns = keeps_balance(earlier) || balance();
    scaling.fixed = by_row([&](std::int64_t i) { return only_fixes_a_value(i) ? 1 / rows_.diagonal[i] : 0; });
    const Clusters clusters(*matrix_, share_, rows_);
    scaling.fields = clusters.fields(scaling.fixed);
    const std::vector<double> stiffness = clusters.stiffness(workers_);
    const double stiffest = whole_max(share_, stiffness.empty() ? 0 : std::ranges::max(stiffness));
    const Range all = range_of(rows_.sums);
    if (!scaling.scales_columns && !scaling.fields && std::max(all.ratio(), stiffest) <= kEvenRange &&
        !fixes_a_neighbour(scaling.fixed))
      return std::nullopt;

    scaling.rows =
        by_row([&](std::int64_t i) { return 1 / (rows_.sums[i] > 0 ? rows_.sums[i] : all.least); });
    scaling.columns = by_row([&](std::int64_t i) { return rows_.column(i); });
    Range softness;
    Range sums;
    Range columns;
    for (std::int64_t i = 0; i < matrix_->rows(); ++i) {
      if (!(rows_.sums[i] > 0) || scaling.fixed[i] != 0) continue;
      // A stiff cluster as a whole is a soft row.
      softness.add(scaling.rows[i] * (stiffness.empty() ? 1 : std::max(1.0, stiffness[i])));
      sums.add(rows_.sums[i]);
      columns.add(scaling.columns[i]);
    }
    scaling.softest = softness.over(share_).greatest;
    const double neighbours = contrast_between_rows(scaling);
    scaling.contrast = std::max(neighbours, stiffest);
    scaling.spread = std::max(1.0, sums.over(share_).ratio() / neighbours);
    scaling.spread *= columns.over(share_).ratio();
    return scaling;
  }

 private:
  auto all_rows() const { return std::views::iota(std::int64_t{0}, matrix_->rows()); }

  template <class Test>
  [[gnu::flatten]] bool any_row(const Test& test) const {
    return whole_max(share_, std::ranges::any_of(all_rows(), test) ? 1 : 0) > 0;
  }

  template <class Element>
  [[gnu::flatten]] std::vector<double> by_row(const Element& element) const {
    std::vector<double> result(matrix_->rows());
    std::ranges::transform(all_rows(), result.begin(), element);
    return result;
  }

  /// `columns` are as in RowSizes.
  RowSizes measure(std::vector<double> columns) const {
    const auto zeros = [&] { return std::vector<double>(matrix_->rows()); };
    RowSizes sizes{std::move(columns), zeros(), zeros(), zeros()};
    const double* const scales = sizes.columns.empty() ? nullptr : sizes.columns.data();
    for_each_row(*matrix_, share_, workers_, [&](const PaddedRow& row) {
      double sum = 0;
      double diagonal = 0;
      double largest = 0;
      row.for_each([&](std::int32_t column, double value) {
        const double size = std::abs(value) * (scales != nullptr ? scales[column] : 1);
        sum += size;
        diagonal += if_so(column == row.index, value);
        largest = std::max(largest, size - if_so(column == row.index, size));
      });
      sizes.sums[row.index] = sum;
      sizes.diagonal[row.index] = diagonal;
      sizes.largest[row.index] = largest;
    });
    return sizes;
  }

  bool only_fixes_a_value(std::int64_t i) const {
    const double own = std::abs(rows_.diagonal[i]) * rows_.column(i);
    return rows_.sums[i] - own <= kFixedShare * own && std::isfinite(1 / rows_.diagonal[i]);
  }

  /// Empty rows have no scale, and are left out.
  [[gnu::flatten]] Range range_of(const std::vector<double>& values) const {
    Range range;
    for (const std::int64_t i : all_rows()) {
      if (rows_.sums[i] > 0) range.add(values[i]);
    }
    return range.over(share_);
  }

  /// Sinkhorn and Knopp's iteration. Unlike scaling by the largest entries, it has one limit, whatever the
  /// units were. Rows go first, so that their units leave no trace. Returns whether the columns need their
  /// scales.
  bool balance() {
    prepare_heap_for(*matrix_);
    // A structurally singular matrix has no limit. Its scales drift apart for ever, and are not used.
    const double widest = matrix_->dtype() == DType::float32 ? 1e18 : 1e100;
    // Each rank would choose units of its own.
    std::vector<double> columns = share_ == nullptr
                                      ? units_of_regions(*matrix_, rows_.diagonal, kEvenRange, workers_)
                                      : std::vector<double>(matrix_->cols(), 1);
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      poll_interruption();
      columns = with_ghosts(share_, std::move(columns));
      const std::vector<double> totals = column_sums(columns);
      if (are_within(totals, kBalanced)) {
        if (range_of(columns).ratio() <= kEvenRange) return false;
        rows_ = measure(std::move(columns));
        return true;
      }
      columns.resize(matrix_->cols());
      for (const std::int64_t j : all_rows()) {
        // The rows undo part of each later step, so going half as far again saves a third of the sweeps.
        const double step = totals[j] * (sweep > 0 ? (1 + std::min(totals[j], 3.0)) / 2 : 1);
        if (step > 0) columns[j] = std::clamp(columns[j] / step, 1 / widest, widest);
      }
    }
    return false;
  }

  bool are_within(const std::vector<double>& totals, double factor) const {
    return !any_row(
        [&](std::int64_t j) { return totals[j] > factor || (totals[j] * factor < 1 && totals[j] > 0); });
  }

  /// Small changes of the values keep the earlier scales. Any change of units would upset some column's sum.
  bool keeps_balance(const Scaling* earlier) {
    if (earlier == nullptr || !earlier->scales_columns) return false;
    std::vector<double> scales = with_ghosts(share_, earlier->columns);
    if (!are_within(column_sums(scales), kBalanced * kBalanced)) return false;
    rows_ = measure(std::move(scales));
    return true;
  }

  /// With each row scaled to a sum of 1.
  std::vector<double> column_sums(const std::vector<double>& columns) const {
    const ops::SlicedPattern& pattern = *matrix_->pattern;
    const std::int64_t blocks = pattern.block_count();
    // Each part has totals of its own, so their number must not depend on the threads.
    const int parts = blocks < kFewestSharedBlocks ? 1 : 2;
    std::vector<double> totals(parts * columns.size());
    std::vector<double> rows(blocks * ops::SlicedPattern::kBlockRows);
    const auto for_each_in_border =
        [&](const std::function<void(std::int64_t, std::int64_t, double)>& visit) {
          if (share_ == nullptr) return;
          share_->border.for_each_entry([&](std::int64_t row, std::int64_t ghost, double value) {
            visit(share_->border_rows[row], matrix_->cols() + ghost, std::abs(value));
          });
        };
    for_each_in_border([&](std::int64_t i, std::int64_t j, double size) { rows[i] += size * columns[j]; });
    ops::visit_wide_float(
        matrix_->dtype(), [&]<class T>() __attribute__((flatten)) {
          const T* const values = matrix_->slots.values<T>().data();
          const T* const long_values = values + pattern.first_long_slot();
          for (const auto [row, count, first] : pattern.pieces) {
            double sum = 0;
            for (std::int64_t at = first; at < first + count; ++at)
              sum += std::abs(long_values[at]) * columns[pattern.long_columns[at]];
            rows[row] += sum;
          }
          workers_.run(parts, [&](std::int64_t part) {
            add_shares_of_slices(pattern, values, blocks * part / parts, blocks * (part + 1) / parts,
                                 columns.data(), rows.data(), totals.data() + part * columns.size());
          });
          for (const auto [row, count, first] : pattern.pieces) {
            const double inverse = rows[row];
            for (std::int64_t at = first; at < first + count; ++at)
              totals[pattern.long_columns[at]] += std::abs(long_values[at]) * inverse;
          }
        });
    for_each_in_border([&](std::int64_t i, std::int64_t j, double size) { totals[j] += size * rows[i]; });
    for (std::size_t j = 0; j < columns.size(); ++j)
      totals[j] = (totals[j] + (parts > 1 ? totals[columns.size() + j] : 0)) * columns[j];
    totals.resize(columns.size());
    const std::span all(totals);
    if (share_ != nullptr) share_->halo.add_back<double>(all.subspan(matrix_->cols()), all);
    return totals;
  }

  /// Whether a value that some row fixes enters another row.
  bool fixes_a_neighbour(const std::vector<double>& own_fixed) const {
    if (!any_row([&](std::int64_t i) { return own_fixed[i] != 0; })) return false;
    const std::vector<double> fixed = with_ghosts(share_, own_fixed);
    return any_entry(*matrix_, share_, workers_, [&](std::int64_t row, std::int64_t j, double value) {
      return fixed[j] != 0 && row != j && value != 0;
    });
  }

  /// An entry shows a contrast if it is small in its own row, and the row of its column is as much softer.
  double contrast_between_rows(const Scaling& scaling) const {
    const std::vector<double> softness =
        with_ghosts(share_, by_row([&](std::int64_t i) {
                      return scaling.fixed[i] != 0 ? 0 : scaling.rows[i] / scaling.columns[i];
                    }));
    const auto raise = [&](std::int64_t row, std::int64_t j, double value, double contrast) {
      const double size = std::abs(value) * rows_.column(j);
      const double gain = std::min(softness[j] - contrast * softness[row], rows_.sums[row] - contrast * size);
      const double presence = std::min(std::abs(value), softness[row]);
      // One test, which nearly all entries fail, and so is predicted.
      if (!(std::min(gain, presence) > 0)) return contrast;
      return std::max(contrast, std::min(rows_.sums[row] / size, softness[j] / softness[row]));
    };
    return greatest_over_entries(*matrix_, share_, workers_, 1, raise);
  }

  const Packed* matrix_;
  const Share* share_;
  Workers workers_;
  RowSizes rows_;
};

/// A copy whose values are `change(row, column, value)`.
template <class Change>
Packed changed(const Packed& matrix, const Workers& workers, const Change& change) {
  const Packed copy{matrix.pattern, Array::zeros(matrix.dtype(), matrix.slots.shape())};
  ops::visit_wide_float(matrix.dtype(), [&]<class T>() {
    const T* const from = matrix.slots.values<T>().data();
    T* const into = copy.slots.mutable_values<T>().data();
    for_each_block(*matrix.pattern, workers, [&](std::int64_t block) {
      matrix.pattern->for_each_slot(block, [&](std::int64_t row, std::int64_t column, std::int64_t slot) {
        into[slot] = static_cast<T>(change(row, column, from[slot]));
      });
    });
  });
  return copy;
}

}  // namespace

ScaledMatrix::ScaledMatrix(Matrix given, const Scaling* earlier) : matrix(std::move(given)) {
  if (matrix.m() != matrix.n()) return;
  if (std::optional<Scaling> found =
          Equilibration(packed_of(matrix), share_of(matrix), workers_of(matrix)).find(earlier))
    scaling = std::make_shared<const Scaling>(std::move(*found));
}

Reduced::Reduced(const ScaledMatrix& a, std::vector<double> left_scales, std::vector<double> right_scales)
    : matrix(packed_of(a.matrix)),
      share(Access::impl(a.matrix).share),
      left(std::move(left_scales)),
      right(std::move(right_scales)) {
  if (!a.scaling || (!share && left.empty() &&
                     !std::ranges::any_of(a.scaling->fixed, [](double each) { return each != 0; })))
    return;
  const auto or_ones = [&](const std::vector<double>& scales) {
    return scales.empty() ? std::vector<double>(matrix.rows(), 1) : scales;
  };
  const std::vector<double> rows = or_ones(left);
  const std::vector<double> columns = with_ghosts(share.get(), or_ones(right));
  const std::vector<double> fixed = with_ghosts(share.get(), a.scaling->fixed);
  const auto entry = [&](std::int64_t row, std::int64_t column, double value) {
    const bool is_dropped = row != column && (fixed[row] != 0 || fixed[column] != 0);
    return is_dropped ? 0 : value * (rows[row] * columns[column]);
  };
  const Workers workers = workers_of(a.matrix);
  matrix = changed(matrix, workers, entry);
  if (!share) return;
  Share reduced = *share;
  reduced.border =
      DeviceMatrix(changed(share->border, workers, [&](std::int64_t row, std::int64_t ghost, double value) {
        return entry(share->border_rows[row], matrix.cols() + ghost, value);
      }));
  share = std::make_shared<const Share>(std::move(reduced));
}

std::vector<double> symmetric_scales(const ScaledMatrix& a) {
  if (!a.scaling || !a.scaling->scales_columns) return {};
  std::vector<double> scales(a.scaling->rows.size());
  std::ranges::transform(a.scaling->rows, a.scaling->columns, scales.begin(),
                         [](double row, double column) { return std::sqrt(row) * std::sqrt(column); });
  return scales;
}

Reduced reduce_symmetrically(const ScaledMatrix& a) {
  const std::vector<double> scales = symmetric_scales(a);
  return {a, scales, scales};
}

}  // namespace plait::sparse
