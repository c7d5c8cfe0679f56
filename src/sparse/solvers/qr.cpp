#include "sparse/solvers/qr.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/interruption.hpp"

namespace plait::sparse {
namespace {

/// The first position that each row has an entry in, or -1.
std::vector<int> leading_positions(const HostMatrix& a, const std::vector<int>& positions) {
  std::vector<int> leading(a.rows(), -1);
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    a.for_each_in(row, [&](int column, double /*value*/) {
      if (leading[row] < 0 || positions[column] < leading[row]) leading[row] = positions[column];
    });
  }
  return leading;
}

}  // namespace

/// Some rows of A as a dense block. Each is zero before its `first` column, and those ascend.
struct Qr::Front {
  struct Row {
    int index;  // in A
    int first;
    std::size_t start;  // in `values`
  };

  explicit Front(std::vector<int> positions) : columns(std::move(positions)) {}

  int width() const { return static_cast<int>(columns.size()); }
  int place_of(int position) const {
    return static_cast<int>(std::ranges::lower_bound(columns, position) - columns.begin());
  }
  double* row(std::size_t i) { return values.data() + rows[i].start; }
  double* add_row(int index, int first) {
    rows.push_back({index, first, values.size()});
    values.resize(values.size() + columns.size());
    return row(rows.size() - 1);
  }

  /// Takes in what is left of a child.
  void add(Front& child) {
    std::vector<int> places(child.columns.size());
    std::ranges::transform(child.columns, places.begin(), [&](int position) { return place_of(position); });
    for (std::size_t i = 0; i < child.rows.size(); ++i) {
      const int first = child.rows[i].first;
      double* into = add_row(child.rows[i].index, places[first]);
      for (int j = first; j < child.width(); ++j) into[places[j]] = child.row(i)[j];
    }
  }

  std::vector<int> columns;  // positions, which ascend
  std::vector<Row> rows;
  std::vector<double> values;
};

ColumnOrder::ColumnOrder(const Analysis& analysis)
    : positions(inverse_of(analysis.unknowns_of(analysis.tree.order))),
      entries(analysis.tree.entries),
      flops(analysis.tree.flops) {
  const EliminationTree& tree = analysis.tree;
  std::vector<int> firsts = {0};
  for (const int vertex : tree.order)
    firsts.push_back(firsts.back() + analysis.compressed.graph.weights[vertex]);
  for (std::size_t node = 0; node < tree.order.size(); ++node) {
    for (int next = firsts[node] + 1; next <= firsts[node + 1]; ++next) {
      parents.push_back(next);
      counts.push_back(tree.counts[node] + firsts[node + 1] - next);
    }
    parents.back() = tree.parents[node] >= 0 ? firsts[tree.parents[node]] : -1;
  }
}

Qr::Cost Qr::cost_of(const HostMatrix& a, const ColumnOrder& ordering) {
  // The rows that reach each position, and the most that are triangular already.
  std::vector<double> arrived(a.cols);
  std::vector<double> triangular(a.cols);
  for (const int position : leading_positions(a, ordering.positions)) {
    if (position >= 0) ++arrived[position];
  }
  Cost cost{ordering.flops, ordering.entries};
  for (std::int64_t position = 0; position < a.cols; ++position) {
    const double width = ordering.counts[position] + 1;
    const double height = std::min(width, arrived[position]);
    const double merged = arrived[position] - triangular[position];
    cost.flops += 2 * merged * height * width;
    cost.entries += merged * height;
    if (const int parent = ordering.parents[position]; parent >= 0 && height > 0) {
      arrived[parent] += height - 1;
      triangular[parent] = std::max(triangular[parent], height - 1);
    }
  }
  return cost;
}

Qr::Qr(const HostMatrix& a, const ColumnOrder& ordering)
    : rows_(a.rows()), positions_(ordering.positions), r_{a.cols} {
  const int n = static_cast<int>(a.cols);
  std::vector<std::vector<int>> own_rows(n);
  const std::vector<int> leading = leading_positions(a, positions_);
  for (int row = 0; row < a.rows(); ++row) {
    if (leading[row] >= 0) own_rows[leading[row]].push_back(row);
  }

  std::vector<std::vector<Front>> children(n);
  for (int first = 0, end = 1; first < n; first = end++) {
    poll_interruption();
    // A supernode: consecutive columns of R with the same pattern below them.
    while (end < n && ordering.parents[end - 1] == end &&
           ordering.counts[end - 1] == ordering.counts[end] + 1)
      ++end;
    std::vector<int> columns(end - first);
    std::iota(columns.begin(), columns.end(), first);
    for (int position = first; position < end; ++position) {
      for (const int row : own_rows[position])
        a.for_each_in(row, [&](int column, double /*value*/) { columns.push_back(positions_[column]); });
      for (const Front& child : children[position])
        std::ranges::copy_if(child.columns, std::back_inserter(columns),
                             [&](int each) { return each >= end; });
    }
    std::ranges::sort(columns);
    Front front({columns.begin(), std::ranges::unique(columns).begin()});

    for (int position = first; position < end; ++position) {
      for (const int row : own_rows[position]) {
        double* into = front.add_row(row, position - first);
        a.for_each_in(row,
                      [&](int column, double value) { into[front.place_of(positions_[column])] = value; });
      }
      for (Front& child : std::exchange(children[position], {})) front.add(child);
    }
    triangularize(front, end - first);
    if (const int parent = ordering.parents[end - 1]; parent >= 0)
      children[parent].push_back(std::move(front));
  }
}

void Qr::triangularize(Front& front, int pivots) {
  std::ranges::stable_sort(front.rows, {}, &Front::Row::first);
  const int width = front.width();
  std::vector<double> sums(width);
  std::size_t top = 0;  // the rows before this are finished
  std::size_t end = 0;  // and those from here on have no entry yet
  for (int j = 0; j < width; ++j) {
    poll_interruption();
    while (end < front.rows.size() && front.rows[end].first <= j) ++end;
    if (top == end) {
      if (j >= pivots) continue;
      r_.add(front.columns[j], 0);  // no row is left for this column
      r_.end_row();
      pivot_rows_.push_back(0);
      continue;
    }
    const auto size = [&](const Front::Row& row) { return std::abs(front.values[row.start + j]); };
    const std::span active = std::span(front.rows).subspan(top, end - top);
    std::swap(active.front(), *std::ranges::max_element(active, {}, size));

    if (const double pivot = front.row(top)[j]; active.size() > 1 && pivot != 0) {
      double squares = 0;
      for (std::size_t i = top; i < end; ++i) squares += std::pow(front.row(i)[j] / pivot, 2);
      const double length = std::sqrt(squares);
      const double scale = 1 / std::sqrt(length * (length + 1));
      std::fill(sums.begin() + j, sums.end(), 0);
      for (std::size_t i = top; i < end; ++i) {
        const double* row = front.row(i);
        const double v = scale * (row[j] / pivot + (i == top ? length : 0));
        v_rows_.push_back(front.rows[i].index);
        v_values_.push_back(v);
        for (int k = j; k < width; ++k) sums[k] += v * row[k];
      }
      for (std::size_t i = top; i < end; ++i) {
        double* row = front.row(i);
        const double v = v_values_[v_starts_.back() + i - top];
        for (int k = j; k < width; ++k) row[k] -= v * sums[k];
      }
      v_starts_.push_back(v_rows_.size());
    }
    front.rows[top].first = j;
    if (j < pivots) {
      for (int k = j; k < width; ++k) r_.add(front.columns[k], front.row(top)[k]);
      r_.end_row();
      pivot_rows_.push_back(front.rows[top].index);
    }
    ++top;
  }
  // The rows from `top` on are now zero.
  front.rows.resize(top);
  std::erase_if(front.rows, [&](const Front::Row& row) { return row.first < pivots; });
}

void Qr::reflect(std::size_t index, std::vector<double>& vector) const {
  double sum = 0;
  for (std::size_t at = v_starts_[index]; at < v_starts_[index + 1]; ++at)
    sum += v_values_[at] * vector[v_rows_[at]];
  for (std::size_t at = v_starts_[index]; at < v_starts_[index + 1]; ++at)
    vector[v_rows_[at]] -= sum * v_values_[at];
}

std::vector<double> Qr::solve(std::vector<double> b) const {
  for (std::size_t index = 0; index + 1 < v_starts_.size(); ++index) reflect(index, b);
  std::vector<double> z(r_.rows());
  for (std::int64_t row = r_.rows() - 1; row >= 0; --row) {
    double rest = b[pivot_rows_[row]];
    r_.for_each_in(row, [&](int column, double value) { rest -= value * z[column]; });  // its own is still 0
    z[row] = rest / r_.values[r_.starts[row]];
  }
  std::vector<double> x(z.size());
  std::ranges::transform(positions_, x.begin(), [&](int position) { return z[position]; });
  return x;
}

std::vector<double> Qr::solve_transposed(const std::vector<double>& c) const {
  std::vector<double> rest(c.size());
  for (std::size_t j = 0; j < c.size(); ++j) rest[positions_[j]] = c[j];
  std::vector<double> y(rows_);
  for (std::int64_t row = 0; row < r_.rows(); ++row) {
    const double z = y[pivot_rows_[row]] = rest[row] / r_.values[r_.starts[row]];
    r_.for_each_in(row, [&](int column, double value) { rest[column] -= value * z; });
  }
  for (std::size_t index = v_starts_.size() - 1; index > 0; --index) reflect(index - 1, y);
  return y;
}

}  // namespace plait::sparse
