#include "sparse/matrix/host_matrix.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/reference.hpp"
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

std::vector<RawVector<std::int64_t>> places_in_rows(std::span<const std::int32_t> rows, std::int64_t count,
                                                    std::span<const std::int64_t> cuts,
                                                    std::vector<std::int64_t>& starts,
                                                    const Workers& workers) {
  std::vector<RawVector<std::int64_t>> places(cuts.size() - 1);
  workers.run(std::ssize(places), [&](std::int64_t part) {
    places[part].assign(count, 0);
    for (const std::int32_t row : rows.subspan(cuts[part], cuts[part + 1] - cuts[part])) ++places[part][row];
  });
  starts.resize(count + 1);
  for (std::int64_t row = 0, total = 0; row < count; starts[++row] = total) {
    for (RawVector<std::int64_t>& part : places) total += std::exchange(part[row], total);
  }
  return places;
}

HostMatrix transposed(const HostMatrix& a, const Workers& workers) {
  HostMatrix t{.cols = a.rows(), .height = a.width, .width = a.height};
  std::vector<std::int64_t> cuts = workers.cuts_of(a.rows());
  for (std::int64_t& cut : cuts) cut = a.starts[cut];
  std::vector places = places_in_rows(a.columns, a.cols, cuts, t.starts, workers);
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

void append_real_equivalent(HostMatrix& real, const ops::CsrPattern& pattern, const Array& values) {
  real.resize(real.entries() + 4 * (pattern.starts.back() - pattern.starts.front()));
  ops::visit_wide_float(values.dtype(), [&]<class T>() {
    const void* const given = values.data();
    for (std::int64_t row = 0; row < pattern.rows(); ++row) {
      const std::int64_t length = 2 * (pattern.starts[row + 1] - pattern.starts[row]);
      std::int64_t top = real.starts.back();
      for (std::int64_t at = pattern.starts[row], end = pattern.starts[row + 1]; at < end; ++at, top += 2) {
        const std::int64_t bottom = top + length;
        const std::int32_t column = 2 * pattern.columns[at];
        const auto y = load<T>(given, 2 * at + 1);
        real.columns[top] = real.columns[bottom] = column;
        real.columns[top + 1] = real.columns[bottom + 1] = column + 1;
        real.values[top] = real.values[bottom + 1] = load<T>(given, 2 * at);
        real.values[top + 1] = -y;
        real.values[bottom] = y;
      }
      real.starts.push_back(real.starts.back() + length);
      real.starts.push_back(real.starts.back() + length);
    }
  });
}

}  // namespace plait::sparse
