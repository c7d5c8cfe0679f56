#include "sparse/matrix/clusters.hpp"

#include <numeric>

#include "base/memory.hpp"
#include "sparse/matrix/padded_rows.hpp"

namespace plait::sparse {
namespace {

/// A row feels a coupling that has this share of it.
constexpr double kShareOfRow = 1e-3;
/// The coupling is strong if it also has this share of the row's largest.
constexpr double kShareOfLargest = 0.1;

}  // namespace

Clusters::Clusters(const Packed& matrix, const Share* share, const RowSizes& sizes)
    : matrix_(&matrix), share_(share), sizes_(&sizes), roots_(matrix.rows()) {
  // Union-find with path halving, in which a row's parent comes before it.
  std::iota(roots_.begin(), roots_.end(), 0);
  const auto find = [&](std::int32_t row) {
    while (roots_[row] != row) row = roots_[row] = roots_[roots_[row]];
    return row;
  };
  // Two rows join if each feels the other, and one does strongly. The first leaves a note for the second.
  // A note is twice the column, plus 1 if the coupling is strong.
  const Buffer room = allocate((matrix.pattern->entries + 1) * sizeof(std::uint32_t));
  auto* const notes = reinterpret_cast<std::uint32_t*>(room.get());
  std::vector<std::uint32_t*> starts = {notes};  // of the notes of each row so far
  starts.reserve(matrix.rows() + 1);
  ops::visit_wide_float(
      matrix.dtype(), [&]<class T>() __attribute__((flatten)) {
        const T* const values = matrix.slots.values<T>().data();
        const double* const scales = sizes.columns.empty() ? nullptr : sizes.columns.data();
        std::optional<ops::SlicedPattern::Rows> rows;
        for (std::int32_t row = 0; row < matrix.rows(); ++row) {
          if (row % ops::SlicedPattern::kBlockRows == 0)
            rows.emplace(*matrix.pattern, row / ops::SlicedPattern::kBlockRows);
          const double felt = kShareOfRow * sizes.sums[row];
          const double strong = least_strong(row);
          std::uint32_t* next = starts.back();
          std::int32_t root = row;
          rows->for_each(row, [&](std::int32_t column, std::int64_t slot) {
            const double size = std::abs(values[slot]) * (scales != nullptr ? scales[column] : 1);
            const std::uint32_t is_strong = size > strong ? 1 : 0;
            *next = 2 * static_cast<std::uint32_t>(column) + is_strong;
            next += column > row && size > felt ? 1 : 0;
            if (column >= row || roots_[column] == root || size <= felt) return;
            const std::int32_t other = find(column);
            if (other == root) return;
            const std::uint32_t own = 2 * static_cast<std::uint32_t>(row);
            const std::uint32_t* const note = std::lower_bound(starts[column], starts[column + 1], own);
            if (note == starts[column + 1] || (*note | is_strong) != own + 1) return;
            roots_[std::max(root, other)] = std::min(root, other);
            root = roots_[row] = std::min(root, other);
          });
          starts.push_back(next);
        }
      });
  for (std::int32_t& root : roots_) root = roots_[root];
}

double Clusters::least_strong(std::int64_t row) const {
  return std::max(kShareOfLargest * sizes_->largest[row], kShareOfRow * sizes_->sums[row]);
}

std::vector<double> Clusters::global_labels() const {
  const int ranks = share_ != nullptr ? share_->ranks->size() : 1;
  const int rank = share_ != nullptr ? share_->ranks->rank() : 0;
  std::vector<double> labels(roots_.size());
  std::ranges::transform(roots_, labels.begin(), [&](double root) { return root * ranks + rank; });
  for (bool has_changed = share_ != nullptr; has_changed; has_changed = share_->ranks->any(has_changed)) {
    for (std::size_t row = 0; row < labels.size(); ++row) labels[row] = labels[roots_[row]];
    const std::vector<double> ghosts = share_->halo.fetch<double>(labels);
    has_changed = false;
    share_->border.for_each_entry([&](std::int64_t border_row, std::int64_t ghost, double value) {
      const std::int64_t row = share_->border_rows[border_row];
      double& label = labels[roots_[row]];
      if (ghosts[ghost] >= label ||
          !is_strong(row, std::abs(value) * sizes_->column(matrix_->cols() + ghost)))
        return;
      label = ghosts[ghost];
      has_changed = true;
    });
  }
  return labels;
}

std::optional<std::vector<std::int64_t>> Clusters::fields(const std::vector<double>& are_fixed) const {
  const std::int64_t rows = matrix_->rows();
  std::vector<std::int32_t> counts(rows);
  for (std::int64_t row = 0; row < rows; ++row) counts[roots_[row]] += are_fixed[row] != 0 ? 0 : 1;
  const auto is_field = [&](std::int64_t count) { return count > 0 && count * kMostFields >= rows; };

  const std::vector<double> labels = global_labels();
  std::vector<std::int64_t> large;  // the roots
  std::int64_t rest = 0;
  for (std::int64_t root = 0; root < rows; ++root) {
    if (is_field(counts[root])) {
      large.push_back(root);
    } else {
      rest += counts[root];
    }
  }
  double least = HUGE_VAL;
  double greatest = -HUGE_VAL;
  const auto add = [&](double label) {
    least = std::min(least, label);
    greatest = std::max(greatest, label);
  };
  for (const std::int64_t root : large) add(labels[root]);
  if (is_field(rest)) add(-1);
  least = -whole_max(share_, -least);
  if (least >= whole_max(share_, greatest)) return std::nullopt;

  std::vector<std::int64_t> result(rows);
  std::ranges::transform(roots_, result.begin(),
                         [&](std::int64_t root) { return std::ranges::find(large, root) - large.begin(); });
  return result;
}

std::vector<double> Clusters::stiffness(const Workers& workers) const {
  const bool has_several = std::ranges::any_of(roots_, std::identity());
  if (whole_max(share_, has_several ? 1 : 0) == 0) return {};
  // By cluster, in shares of each row: what its own couplings leave of its diagonal, and its other couplings.
  std::vector<double> surplus(roots_.size());
  std::vector<double> outward(roots_.size());
  for_each_row(*matrix_, share_, workers, [&](const PaddedRow& row) {
    double sum = 0;
    row.for_each([&, cols = matrix_->cols()](std::int32_t column, double value) {
      const double size = std::abs(value) * sizes_->column(column);
      const bool is_outward =
          column < cols ? roots_[column] != roots_[row.index] : !is_strong(row.index, size);
      sum += if_so(is_outward, size);
    });
    outward[row.index] = sum;
  });
  // A root comes before the rest of its cluster.
  for (std::size_t row = 0; row < roots_.size(); ++row) {
    const double sum = sizes_->sums[row];
    if (sum == 0) continue;
    const double out = std::exchange(outward[row], 0);
    surplus[roots_[row]] += (2 * std::abs(sizes_->diagonal[row]) * sizes_->column(row) - sum + out) / sum;
    outward[roots_[row]] += out / sum;
  }
  std::vector<double> result(roots_.size());
  std::ranges::transform(roots_, result.begin(), [&](std::int32_t root) {
    return outward[root] > 0 ? 1 / std::max(std::abs(surplus[root]), outward[root]) : 0;
  });
  return result;
}

}  // namespace plait::sparse
