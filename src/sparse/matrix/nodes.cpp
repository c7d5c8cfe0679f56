#include "sparse/matrix/nodes.hpp"

#include <bit>

namespace plait::sparse {
namespace {

/// The sample has about so many runs of rows, over all ranks.
constexpr std::int64_t kRuns = 8;
/// The rest may be nodes on the boundary, of which some unknowns are fixed.
constexpr double kLeastAlike = 0.6;
/// Elements on a regular grid leave exact zeros, which are often dropped. Fields that are not coupled at all,
/// and do better without blocks, fill half or less.
constexpr double kLeastFill = 0.55;

int if_whole(int size, const Distribution& distribution) {
  return distribution.all(distribution.own() % size == 0) ? size : 1;
}

}  // namespace

NodeSample::NodeSample(Distribution rows)
    : rows_(std::move(rows)),
      stride_mask_(
          static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(rows_.total() / kRun / kRuns | 1)) - 1) {}

int NodeSample::node_size() {
  std::ranges::sort(entries_);
  for (const int size : kSizes) {
    if (rows_.total() % size != 0) continue;
    double nodes = 0;
    double alike = 0;
    double blocks = 0;
    std::vector<std::vector<std::int32_t>> touched(size);  // by each row of a node
    for (auto entry = entries_.begin(); entry != entries_.end(); ++nodes) {
      for (auto& list : touched) list.clear();
      for (const std::int64_t end = (entry->first / size + 1) * size;
           entry != entries_.end() && entry->first < end; ++entry) {
        std::vector<std::int32_t>& list = touched[entry->first - (end - size)];
        if (list.empty() || list.back() != entry->second / size) list.push_back(entry->second / size);
      }
      alike += std::ranges::count(touched, touched[0]) == size ? 1 : 0;
      blocks += static_cast<double>(std::ranges::max(touched, {}, &std::vector<std::int32_t>::size).size());
    }
    if (rows_.sum(alike) > kLeastAlike * rows_.sum(nodes) &&
        rows_.sum(static_cast<double>(entries_.size())) >= kLeastFill * size * size * rows_.sum(blocks))
      return size;
  }
  return 1;
}

int node_size_of(const Packed& own, const Share* share) {
  using Pattern = ops::SlicedPattern;
  const Distribution distribution(ranks_of(share), own.rows());
  const auto first = static_cast<std::int32_t>(distribution.first());
  NodeSample sample(distribution);
  for (std::int64_t row = 0; row < own.rows(); ++row) {
    if (!sample.wants(first + row)) continue;
    Pattern::Rows(*own.pattern, row / Pattern::kBlockRows)
        .for_each(row, [&](std::int32_t column, auto /*slot*/) { sample.add(first + row, first + column); });
  }
  return if_whole(sample.node_size(), distribution);
}

int node_size_of(const HostMatrix& rows, const Distribution& distribution) {
  NodeSample sample(distribution);
  for (std::int64_t row = 0, first = distribution.first(); row < rows.rows(); ++row) {
    if (!sample.wants(first + row)) continue;
    for (const std::int32_t column : rows.pattern().row(row)) sample.add(first + row, column);
  }
  return if_whole(sample.node_size(), distribution);
}

HostMatrix in_blocks(HostMatrix scalars, int size, const Workers& workers) {
  if (size == 1) return scalars;
  const HostMatrix form{.cols = scalars.cols / size, .height = size, .width = size};
  const auto merge_rows = [&](HostMatrix& part, std::int64_t first, std::int64_t end) {
    with_extent(size, [&](auto side) {
      std::vector<std::int64_t> next(side);
      for (std::int64_t node = first; node < end; ++node, part.end_row()) {
        const std::int64_t* const ends = &scalars.starts[node * side + 1];
        std::copy_n(ends - 1, int{side}, next.begin());
        for (;;) {
          std::int64_t least = scalars.cols;
          for (int i = 0; i < side; ++i)
            least = next[i] < ends[i] ? std::min<std::int64_t>(least, scalars.columns[next[i]]) : least;
          if (least == scalars.cols) break;
          part.resize(part.entries() + 1);
          const std::int64_t corner = std::int64_t{part.columns.back() = least / side} * side;
          double* block = &part.values.end()[-side * side];
          for (int i = 0; i < side; ++i) {
            std::int64_t at = next[i];
            for (int j = 0; j < side; ++j)
              *block++ = at < ends[i] && scalars.columns[at] == corner + j ? scalars.values[at++] : 0;
            next[i] = at;
          }
        }
      }
    });
  };
  return by_rows(form, scalars.rows() / size, 2 * scalars.entries() / (size * size), workers, merge_rows);
}

}  // namespace plait::sparse
