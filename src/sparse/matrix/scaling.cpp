#include "sparse/matrix/scaling.hpp"

#include <ranges>

#include "base/interruption.hpp"
#include "sparse/matrix/clusters.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/matrix/padded_rows.hpp"
#include "sparse/matrix/units.hpp"

namespace plait::sparse {
namespace {

/// Balancing ends once each column's sum is within this factor of 1. In a saddle point whose first block is
/// lost in rounding, the sums differ only by the ratio of the two fields' sizes.
constexpr double kBalanced = 1.2;
/// Such a block gains a constant factor in each sweep, so it may need this many to come back from 1e-60.
constexpr int kMostSweeps = 400;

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
    fixed_ = by_row([&](std::int64_t i) { return only_fixes_a_value(i) ? 1 / rows_.diagonal[i] : 0; });
    scaling.fixed = fixed_;
    const Clusters clusters(*matrix_, share_, rows_);
    scaling.fields = clusters.fields(scaling.fixed);
    const std::vector<double> stiffness = clusters.stiffness(workers_);
    const double stiffest = whole_max(share_, stiffness.empty() ? 0 : std::ranges::max(stiffness));
    const Range all = range_of(rows_.sums, true);
    if (!scaling.scales_columns && !scaling.fields && std::max(all.ratio(), stiffest) <= kEvenRange &&
        !fixes_a_neighbour(scaling.fixed))
      return std::nullopt;

    scaling.rows =
        by_row([&](std::int64_t i) { return 1 / (rows_.sums[i] > 0 ? rows_.sums[i] : all.least); });
    scaling.columns = by_row([&](std::int64_t i) { return rows_.column(i); });
    // A stiff cluster as a whole is a soft row.
    const auto softness = [&](std::int64_t i) {
      return scaling.rows[i] * (stiffness.empty() ? 1 : std::max(1.0, stiffness[i]));
    };
    scaling.softest = range_of(by_row(softness), false).greatest;
    const double neighbours = contrast_between_rows(scaling);
    scaling.contrast = std::max(neighbours, stiffest);
    scaling.spread = std::max(1.0, range_of(rows_.sums, false).ratio() / neighbours) *
                     range_of(scaling.columns, false).ratio();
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

  bool is_fixed(std::int64_t i) const { return fixed_[i] != 0; }

  bool only_fixes_a_value(std::int64_t i) const {
    const double own = std::abs(rows_.diagonal[i]) * rows_.column(i);
    return rows_.sums[i] - own <= kFixedShare * own && std::isfinite(1 / rows_.diagonal[i]);
  }

  /// Empty rows have no scale, and are left out.
  [[gnu::flatten]] Range range_of(const std::vector<double>& values, bool has_fixed_rows) const {
    Range range;
    for (const std::int64_t i : all_rows()) {
      if (rows_.sums[i] > 0 && (has_fixed_rows || !is_fixed(i))) range.add(values[i]);
    }
    return range.over(share_);
  }

  /// Sinkhorn and Knopp's iteration. Unlike scaling by the largest entries, it has one limit, whatever the
  /// units were. Rows go first, so that their units leave no trace. Returns whether the columns need their
  /// scales.
  bool balance() {
    // A structurally singular matrix has no limit. Its scales drift apart for ever, and are not used.
    const double widest = matrix_->dtype() == DType::float32 ? 1e18 : 1e100;
    // Each rank would choose units of its own.
    std::vector<double> columns = share_ == nullptr
                                      ? units_of_regions(*matrix_, rows_.diagonal, kEvenRange, workers_)
                                      : std::vector<double>(matrix_->cols(), 1);
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      poll_interruption();
      std::vector<double> scales = with_ghosts(share_, columns);
      const std::vector<double> totals = column_sums(scales);
      if (are_within(totals, kBalanced)) {
        if (range_of(columns, true).ratio() <= kEvenRange) return false;
        rows_ = measure(std::move(scales));
        return true;
      }
      for (const std::int64_t j : all_rows()) {
        if (totals[j] > 0) columns[j] = std::clamp(columns[j] / totals[j], 1 / widest, widest);
      }
    }
    return false;
  }

  bool are_within(const std::vector<double>& totals, double factor) const {
    return !any_row(
        [&](std::int64_t j) { return totals[j] > 0 && std::max(totals[j], 1 / totals[j]) > factor; });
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
    std::vector<double> totals(columns.size());
    for_each_row(*matrix_, share_, Workers(1), [&](const PaddedRow& row) {
      double sum = 0;
      row.for_each([&](std::int32_t j, double value) { sum += std::abs(value) * columns[j]; });
      const double inverse = 1 / std::max(sum, std::numeric_limits<double>::min());
      row.for_each([&](std::int32_t j, double value) { totals[j] += std::abs(value) * inverse; });
    });
    std::ranges::transform(totals, columns, totals.begin(), std::multiplies());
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
    const std::vector<double> softness = with_ghosts(
        share_,
        by_row([&](std::int64_t i) { return is_fixed(i) ? 0 : scaling.rows[i] / scaling.columns[i]; }));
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
  std::vector<double> fixed_;  // as in Scaling, once the columns are scaled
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

Reduced reduce_symmetrically(const ScaledMatrix& a) {
  std::vector<double> scales;
  if (a.scaling && a.scaling->scales_columns) {
    std::ranges::transform(a.scaling->rows, a.scaling->columns, std::back_inserter(scales),
                           [](double row, double column) { return std::sqrt(row) * std::sqrt(column); });
  }
  return {a, scales, scales};
}

}  // namespace plait::sparse
