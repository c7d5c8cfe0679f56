#include "sparse/matrix/host_matrix.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/huge_pages.hpp"
#include "sparse/matrix/row_sums.hpp"
#include "sparse/matrix/workers.hpp"

namespace plait::sparse {

void HostMatrix::reserve(std::int64_t row_count, std::int64_t entry_count) {
  const auto make_room = []<class T>(std::vector<T>& list, std::int64_t count) {
    list.reserve(count);
    prefer_huge_pages(list.data(), count * sizeof(T));
  };
  make_room(starts, row_count + 1);
  make_room(columns, entry_count);
  make_room(values, entry_count);
}

HostMatrix stacked(std::vector<HostMatrix> parts) {
  std::int64_t rows = 0;
  std::int64_t entries = 0;
  for (const HostMatrix& part : parts) {
    rows += part.rows();
    entries += part.entries();
  }
  HostMatrix whole = std::move(parts.front());
  whole.reserve(rows, entries);
  for (const HostMatrix& part : std::span(parts).subspan(1)) {
    for (const std::int64_t end : std::span(part.starts).subspan(1))
      whole.starts.push_back(whole.entries() + end);
    whole.columns.insert(whole.columns.end(), part.columns.begin(), part.columns.end());
    whole.values.insert(whole.values.end(), part.values.begin(), part.values.end());
  }
  return whole;
}

HostMatrix transposed(const HostMatrix& a) {
  HostMatrix t{a.rows()};
  t.reserve(a.cols, a.entries());
  t.starts.resize(a.cols + 1);
  t.columns.resize(a.entries());
  t.values.resize(a.entries());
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

void scale_columns(HostMatrix& a, std::span<const double> factors) {
  for (std::int64_t at = 0; at < a.entries(); ++at) a.values[at] *= factors[a.columns[at]];
}

HostMatrix multiply(const HostMatrix& a, const HostMatrix& b) {
  HostMatrix product{b.cols};
  product.reserve(a.rows(), std::max(a.entries(), b.entries()));
  RowSums sums(b.cols);
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    a.for_each_in(row, [&](std::int32_t middle, double factor) { sums.add_row(factor, b, middle); });
    sums.append_to(product);
  }
  return product;
}

void multiply(const HostMatrix& a, std::span<const double> x, std::span<double> y, const Workers& workers) {
  workers.share(a.rows(), [&](int /*part*/, std::int64_t first, std::int64_t end) {
    for (std::int64_t row = first; row < end; ++row) {
      double sum = 0;
      a.for_each_in(row, [&](std::int32_t column, double value) { sum += value * x[column]; });
      y[row] = sum;
    }
  });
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
