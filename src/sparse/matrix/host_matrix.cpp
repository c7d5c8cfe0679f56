#include "sparse/matrix/host_matrix.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sparse/matrix/small_blocks.hpp"

namespace plait::sparse {

void HostMatrix::reserve(std::int64_t row_count, std::int64_t entry_count) {
  starts.reserve(row_count + 1);
  columns.reserve(entry_count);
  values.reserve(entry_count * block_size());
}

HostMatrix by_rows(const HostMatrix& form, std::int64_t rows, std::int64_t entries, const Workers& workers,
                   const std::function<void(HostMatrix&, std::int64_t, std::int64_t)>& append) {
  std::vector<HostMatrix> parts(workers.parts_of(rows));
  workers.share(rows, [&](int index, std::int64_t first, std::int64_t end) {
    // The first part has room for all, since it becomes the whole.
    HostMatrix part = form.without_rows();
    part.reserve(index == 0 ? rows : end - first, index == 0 ? entries : entries / std::ssize(parts));
    append(part, first, end);
    parts[index] = std::move(part);
  });
  HostMatrix whole = std::move(parts.front());
  for (const HostMatrix& part : std::span(parts).subspan(1)) {
    const std::int64_t offset = whole.entries();
    for (const std::int64_t end : std::span(part.starts).subspan(1)) whole.starts.push_back(offset + end);
    whole.resize(offset + part.entries());
    workers.share(part.entries(), [&, size = form.block_size()](int /*part*/, auto first, auto end) {
      std::copy_n(part.columns.begin() + first, end - first, whole.columns.begin() + offset + first);
      std::copy_n(part.values.begin() + first * size, (end - first) * size,
                  whole.values.begin() + (offset + first) * size);
    });
  }
  return whole;
}

HostMatrix transposed(const HostMatrix& a, const Workers& workers) {
  // For each part of the rows: how many entries it has in each column, and then where the next one goes.
  std::vector<std::vector<std::int64_t>> places(workers.parts_of(a.rows()));
  workers.share(a.rows(), [&](int part, std::int64_t first, std::int64_t end) {
    places[part].resize(a.cols);
    for (std::int64_t at = a.starts[first]; at < a.starts[end]; ++at) ++places[part][a.columns[at]];
  });
  HostMatrix t{.cols = a.rows(), .height = a.width, .width = a.height};
  t.starts.resize(a.cols + 1);
  for (std::int64_t column = 0, total = 0; column < a.cols; t.starts[++column] = total) {
    for (std::vector<std::int64_t>& part : places) total += std::exchange(part[column], total);
  }
  t.resize(a.entries());
  workers.share(a.rows(), [&](int part, std::int64_t first, std::int64_t end) {
    with_extents(a.height, a.width, [&, next = places[part].data()](auto height, auto width) {
      for (std::int64_t row = first; row < end; ++row) {
        for (std::int64_t at = a.starts[row], last = a.starts[row + 1]; at < last; ++at) {
          const std::int64_t to = next[a.columns[at]]++;
          t.columns[to] = static_cast<std::int32_t>(row);
          for (int i = 0; i < height; ++i) {
            for (int j = 0; j < width; ++j)
              t.values[(to * width + j) * height + i] = a.values[(at * height + i) * width + j];
          }
        }
      }
    });
  });
  return t;
}

void scale_columns(HostMatrix& a, std::span<const double> factors) {
  for (std::int64_t at = 0; at < a.entries(); ++at) a.values[at] *= factors[a.columns[at]];
}

HostMatrix add(const HostMatrix& a, double factor, const HostMatrix& b, const Workers& workers) {
  const auto merge_rows = [&](HostMatrix& part, std::int64_t first, std::int64_t end) {
    part.resize(a.starts[end] - a.starts[first] + b.starts[end] - b.starts[first]);
    std::int64_t to = 0;
    for (std::int64_t row = first, i = a.starts[first], j = b.starts[first]; row < end; ++row) {
      for (; i < a.starts[row + 1] || j < b.starts[row + 1]; ++to) {
        const std::int64_t left = i < a.starts[row + 1] ? a.columns[i] : a.cols;
        const std::int64_t right = j < b.starts[row + 1] ? b.columns[j] : a.cols;
        part.columns[to] = static_cast<std::int32_t>(std::min(left, right));
        part.values[to] = (left <= right ? a.values[i++] : 0) + (right <= left ? factor * b.values[j++] : 0);
      }
      part.starts.push_back(to);
    }
    part.resize(to);
  };
  return by_rows(a, a.rows(), a.entries() + b.entries(), workers, merge_rows);
}

void multiply(const HostMatrix& a, std::span<const double> x, std::span<double> y, const Workers& workers) {
  workers.share(a.rows(), [&](int /*part*/, std::int64_t first, std::int64_t end) {
    with_extents(a.height, a.width, [&](auto height, auto width) {
      Block sum(height, One());
      for (std::int64_t row = first; row < end; ++row) {
        sum.clear();
        for (std::int64_t at = a.starts[row], last = a.starts[row + 1]; at < last; ++at) {
          add_product(height, width, One(), &a.values[at * height * width],
                      &x[std::int64_t{a.columns[at]} * width], sum.data());
        }
        std::copy_n(sum.data(), int{height}, &y[row * height]);
      }
    });
  });
}

std::vector<double> diagonal_of(const HostMatrix& a, std::int64_t offset) {
  std::vector<double> diagonal(a.rows());
  for (std::int64_t row = 0; row < a.rows(); ++row) diagonal[row] = a.at(row, row + offset);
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
