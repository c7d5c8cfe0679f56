#include "sparse/matrix/scaling.hpp"

#include <ranges>

#include "base/interruption.hpp"
#include "sparse/matrix/matrix.hpp"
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

/// Finds the Scaling of one rank's rows. The unknowns of other ranks follow its own, as further columns.
class Equilibration {
 public:
  Equilibration(const Packed& matrix, const Share* share)
      : matrix_(&matrix), share_(share), sums_(matrix.rows()), diagonal_(matrix.rows()) {
    for_each_entry([&](std::int64_t row, std::int64_t column, double value) {
      sums_[row] += std::abs(value);
      if (row == column) diagonal_[row] = value;
    });
  }

  std::optional<Scaling> find() {
    Scaling scaling;
    // A column in large units would swamp the diagonals of its neighbours' rows.
    if (any_row([&](std::int64_t i) { return sums_[i] > kEvenRange * std::abs(diagonal_[i]); }))
      scaling.scales_columns = balance();
    const bool is_even = !scaling.scales_columns && range_of(sums_, true).ratio() <= kEvenRange;
    if (is_even && !fixes_a_neighbour()) return std::nullopt;

    const Range all = range_of(sums_, true);
    for (std::int64_t i = 0; i < matrix_->rows(); ++i) {
      scaling.rows.push_back(1 / (sums_[i] > 0 ? sums_[i] : all.least));
      scaling.columns.push_back(column(i));
      scaling.fixed.push_back(is_fixed(i) ? 1 / diagonal_[i] : 0);
    }
    scaling.contrast = contrast_of(scaling);
    scaling.spread = std::max(1.0, range_of(sums_, false).ratio() / scaling.contrast) *
                     range_of(scaling.columns, false).ratio();
    return scaling;
  }

 private:
  template <class Visit>
  void for_each_entry(const Visit& visit) const {
    matrix_->for_each_entry(visit);
    if (share_ == nullptr) return;
    share_->border.for_each_entry([&](std::int64_t row, std::int64_t ghost, double value) {
      visit(share_->border_rows[row], matrix_->cols() + ghost, value);
    });
  }

  template <class Test>
  bool any_row(const Test& test) const {
    const bool own = std::ranges::any_of(std::views::iota(std::int64_t{0}, matrix_->rows()), test);
    return whole_max(share_, own ? 1 : 0) > 0;
  }

  double column(std::int64_t i) const { return columns_.empty() ? 1 : columns_[i]; }

  bool is_fixed(std::int64_t i) const {
    const double own = std::abs(diagonal_[i]) * column(i);
    return std::isfinite(1 / diagonal_[i]) && sums_[i] - own <= kFixedShare * own;
  }

  /// Empty rows have no scale, and are left out.
  Range range_of(const std::vector<double>& values, bool has_fixed_rows) const {
    Range range;
    for (std::int64_t i = 0; i < matrix_->rows(); ++i) {
      if (sums_[i] > 0 && (has_fixed_rows || !is_fixed(i))) range.add(values[i]);
    }
    return range.over(share_);
  }

  void sum_rows() {
    const std::vector<double> columns = with_ghosts(share_, columns_);
    std::ranges::fill(sums_, 0);
    for_each_entry(
        [&](std::int64_t row, std::int64_t j, double value) { sums_[row] += std::abs(value) * columns[j]; });
  }

  /// Sinkhorn and Knopp's iteration. Unlike scaling by the largest entries, it has one limit, whatever the
  /// units were. Rows go first, so that their units leave no trace. Returns whether the columns need their
  /// scales.
  bool balance() {
    // A structurally singular matrix has no limit. Its scales drift apart for ever, and are not used.
    const double widest = matrix_->dtype() == DType::float32 ? 1e18 : 1e100;
    const std::vector<double> given = sums_;
    // Each rank would choose units of its own.
    columns_ = share_ == nullptr ? units_of_regions(unpack(*matrix_), kEvenRange)
                                 : std::vector<double>(matrix_->cols(), 1);
    bool is_balanced = false;
    for (int sweep = 0; sweep < kMostSweeps && !is_balanced; ++sweep) {
      poll_interruption();
      sum_rows();
      const std::vector<double> totals = column_sums();
      is_balanced = !any_row(
          [&](std::int64_t j) { return totals[j] > 0 && std::max(totals[j], 1 / totals[j]) > kBalanced; });
      for (std::size_t j = 0; j < totals.size() && !is_balanced; ++j) {
        if (totals[j] > 0) columns_[j] = std::clamp(columns_[j] / totals[j], 1 / widest, widest);
      }
    }
    if (is_balanced && range_of(columns_, true).ratio() > kEvenRange) return true;
    columns_.clear();
    sums_ = given;
    return false;
  }

  std::vector<double> column_sums() const {
    const std::vector<double> columns = with_ghosts(share_, columns_);
    std::vector<double> totals(columns.size());
    for_each_entry([&](std::int64_t row, std::int64_t j, double value) {
      if (value != 0) totals[j] += std::abs(value) * columns[j] / sums_[row];
    });
    const std::span all(totals);
    if (share_ != nullptr) share_->halo.add_back<double>(all.subspan(columns_.size()), all);
    totals.resize(columns_.size());
    return totals;
  }

  /// Whether a value that some row fixes enters another row.
  bool fixes_a_neighbour() const {
    if (!any_row([&](std::int64_t i) { return is_fixed(i); })) return false;
    std::vector<double> flags(matrix_->rows());
    for (std::int64_t i = 0; i < matrix_->rows(); ++i) flags[i] = is_fixed(i) ? 1 : 0;
    flags = with_ghosts(share_, std::move(flags));
    double found = 0;
    for_each_entry([&](std::int64_t row, std::int64_t j, double value) {
      if (row != j && value != 0) found = std::max(found, flags[j]);
    });
    return whole_max(share_, found) > 0;
  }

  /// An entry shows a contrast if it is small in its own row, and the row of its column is as much softer.
  double contrast_of(const Scaling& scaling) const {
    std::vector<double> softness(matrix_->rows());
    for (std::int64_t i = 0; i < matrix_->rows(); ++i)
      softness[i] = is_fixed(i) ? 0 : scaling.rows[i] / scaling.columns[i];
    softness = with_ghosts(share_, std::move(softness));
    const std::vector<double> columns = with_ghosts(share_, scaling.columns);
    double contrast = 1;
    for_each_entry([&](std::int64_t row, std::int64_t j, double value) {
      if (value == 0 || softness[row] == 0) return;
      const double smallness = sums_[row] / (std::abs(value) * columns[j]);
      contrast = std::max(contrast, std::min(smallness, softness[j] / softness[row]));
    });
    return whole_max(share_, contrast);
  }

  const Packed* matrix_;
  const Share* share_;
  std::vector<double> sums_;  // of each row's magnitudes, with the columns scaled
  std::vector<double> diagonal_;
  std::vector<double> columns_;  // empty for ones
};

/// A copy whose values are `change(row, column, value)`.
template <class Change>
Packed changed(const Packed& matrix, const Change& change) {
  std::vector<double> values;
  values.reserve(matrix.pattern->entries);
  matrix.for_each_entry([&](std::int64_t row, std::int64_t column, double value) {
    values.push_back(change(row, column, value));
  });
  return pack(matrix.pattern, borrowed(values), matrix.dtype());
}

}  // namespace

ScaledMatrix::ScaledMatrix(Matrix given) : matrix(std::move(given)) {
  if (matrix.m() != matrix.n()) return;
  if (std::optional<Scaling> found = Equilibration(packed_of(matrix), share_of(matrix)).find())
    scaling = std::make_shared<const Scaling>(std::move(*found));
}

Reduced::Reduced(const ScaledMatrix& a, std::vector<double> left_scales, std::vector<double> right_scales)
    : matrix(packed_of(a.matrix)),
      share(Access::impl(a.matrix).share),
      left(std::move(left_scales)),
      right(std::move(right_scales)) {
  if (!a.scaling) return;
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
  matrix = changed(matrix, entry);
  if (!share) return;
  Share reduced = *share;
  reduced.border = Operand(changed(share->border, [&](std::int64_t row, std::int64_t ghost, double value) {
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

bool is_symmetric(const HostMatrix& own, DType dtype, const Share* share) {
  const bool symmetric = is_symmetric(own, symmetry_tolerance(dtype));
  if (share == nullptr) return symmetric;
  return !share->ranks->any(!symmetric) && share->has_symmetric_border(own.rows());
}

}  // namespace plait::sparse
