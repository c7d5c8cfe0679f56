#include "sparse/host_matrix.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace plait::sparse {

HostMatrix transposed(const HostMatrix& a) {
  HostMatrix t{a.rows(), std::vector<std::int64_t>(a.cols + 1), std::vector<std::int32_t>(a.entries()),
               std::vector<double>(a.entries())};
  for (const std::int32_t column : a.columns) ++t.starts[column + 1];
  std::partial_sum(t.starts.begin(), t.starts.end(), t.starts.begin());
  std::vector<std::int64_t> next = t.starts;
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    a.for_each_in(row, [&](std::int32_t column, double value) {
      t.columns[next[column]] = static_cast<std::int32_t>(row);
      t.values[next[column]++] = value;
    });
  }
  return t;
}

// Gustavson's algorithm.
HostMatrix multiply(const HostMatrix& a, const HostMatrix& b) {
  HostMatrix product{b.cols};
  product.reserve(a.rows(), std::max(a.entries(), b.entries()));
  std::vector<double> sums(b.cols);
  std::vector<std::int32_t> last_row(b.cols, -1);
  std::vector<std::int32_t> found(b.cols + 1);
  for (std::int32_t row = 0; row < a.rows(); ++row) {
    std::int64_t count = 0;
    a.for_each_in(row, [&](std::int32_t middle, double left) {
      b.for_each_in(middle, [&](std::int32_t column, double right) {
        found[count] = column;
        count += std::exchange(last_row[column], row) != row ? 1 : 0;  // a branch here is seldom foreseen
        sums[column] += left * right;
      });
    });
    std::sort(found.begin(), found.begin() + count);
    for (const std::int32_t column : std::span(found).first(count))
      product.add(column, std::exchange(sums[column], 0));
    product.end_row();
  }
  return product;
}

void multiply(const HostMatrix& a, std::span<const double> x, std::span<double> y) {
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    double sum = 0;
    a.for_each_in(row, [&](std::int32_t column, double value) { sum += value * x[column]; });
    y[row] = sum;
  }
}

std::vector<double> diagonal_of(const HostMatrix& a) {
  std::vector<double> diagonal(a.rows());
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    a.for_each_in(row, [&](std::int32_t column, double value) {
      if (column == row) diagonal[row] = value;
    });
  }
  return diagonal;
}

std::vector<double> row_scales(const HostMatrix& a) {
  std::vector<double> scales(a.rows());
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    double most = 0;
    a.for_each_in(row,
                  [&](std::int32_t /*column*/, double value) { most = std::max(most, std::abs(value)); });
    scales[row] = most > 0 ? most : 1;
  }
  return scales;
}

bool is_symmetric(const HostMatrix& a, double tolerance) {
  if (a.rows() != a.cols) return false;
  const std::vector<double> scales = row_scales(a);
  // Rows are visited in order, so each row's entries are asked for in order too.
  std::vector<std::int64_t> next = a.starts;
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    for (std::int64_t at = a.starts[row]; at < a.starts[row + 1]; ++at) {
      const std::int32_t column = a.columns[at];
      std::int64_t& twin = next[column];
      while (twin < a.starts[column + 1] && a.columns[twin] < row) ++twin;
      const double mirrored = twin < a.starts[column + 1] && a.columns[twin] == row ? a.values[twin] : 0;
      if (std::abs(a.values[at] - mirrored) > tolerance * std::min(scales[row], scales[column])) return false;
    }
  }
  return true;
}

bool has_one_sign(std::span<const double> values) {
  return std::ranges::all_of(values, [&](double value) { return values[0] > 0 ? value > 0 : value < 0; });
}

HostMatrix real_equivalent(const ops::CsrPattern& pattern, std::span<const double> values) {
  HostMatrix real{2 * pattern.cols};
  real.reserve(2 * pattern.rows(), 2 * std::ssize(values));
  for (std::int64_t row = 0; row < 2 * pattern.rows(); ++row) {
    for (std::int64_t at = pattern.starts[row / 2]; at < pattern.starts[row / 2 + 1]; ++at) {
      const double x = values[2 * at];
      const double y = values[2 * at + 1];
      real.add(2 * std::int64_t{pattern.columns[at]}, row % 2 == 0 ? x : y);
      real.add(2 * std::int64_t{pattern.columns[at]} + 1, row % 2 == 0 ? -y : x);
    }
    real.end_row();
  }
  return real;
}

}  // namespace plait::sparse
