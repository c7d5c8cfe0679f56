#include "sparse/multigrid/aggregation.hpp"

#include <algorithm>
#include <cmath>

#include "sparse/matrix/precision.hpp"
#include "sparse/matrix/small_blocks.hpp"

namespace plait::sparse {
namespace {

/// A coupling is strong if it is at least this share of the strongest in its row. An absolute threshold would
/// find none in a wide stencil.
constexpr double kStrength = 0.15;
constexpr auto kWeakestLevel = static_cast<int>(255 * kStrength);
/// A row this many times the usual length has no strong couplings, or it would make the next level dense.
constexpr double kHub = 20;
/// With fewer unknowns than this, a rank would spend longer on messages than on its share of a level.
constexpr std::int64_t kLeastShare = 1000;
constexpr std::int32_t kNone = -1;

RawVector<std::uint8_t> strengths_of(const Distributed& a, const Relaxation& relaxation,
                                     const Workers& workers) {
  const HostMatrix& rows = a.rows;
  const Distribution& nodes = a.columns->distribution();
  const std::int64_t offset = a.columns->offset();
  const double longest =
      kHub * (nodes.sum(static_cast<double>(rows.entries())) / static_cast<double>(nodes.total()) + 1);
  std::vector<double> scales = a.columns->extended(relaxation.diagonal, rows.height);
  for (double& scale : scales) scale = 1 / std::sqrt(std::abs(scale));

  RawVector<std::uint8_t> strengths(rows.entries());
  workers.share(rows.rows(), [&](int /*part*/, std::int64_t first, std::int64_t end) {
    with_extent(rows.height, [&](auto size) {
      std::vector<double> sizes(static_cast<std::size_t>(longest));
      for (std::int64_t node = first; node < end; ++node) {
        const std::span columns = rows.pattern().row(node);
        std::uint8_t* const into = strengths.data() + rows.starts[node];
        if (columns.size() > sizes.size()) {
          std::fill_n(into, columns.size(), 0);
          continue;
        }
        const double* const own = &scales[(node + offset) * size];
        const double sign = -std::copysign(1, relaxation.diagonal[node * size]);
        const double* value = rows.values.data() + rows.starts[node] * size * size;
        double most = 0;
        for (std::size_t at = 0; at < columns.size(); ++at, value += size * size) {
          const double* const other = &scales[std::int64_t{columns[at]} * size];
          // An entry of the diagonal's sign, as between the ends of a stretched cell, pulls nothing together.
          double measure = sign * value[0] * other[0];
          if (size > 1) {
            measure = 0;
            for (int i = 0; i < size; ++i) {
              for (int j = 0; j < size; ++j) measure += std::pow(value[i * size + j] * own[i] * other[j], 2);
            }
            measure = std::sqrt(measure);
          }
          most = std::max(most, sizes[at] = if_so(columns[at] != node + offset, measure));
        }
        const double unit = most > 0 ? 255 / most : 0;
        std::transform(sizes.data(), sizes.data() + columns.size(), into, [unit](double measure) {
          // With no branch, which would often be mispredicted.
          const auto level = static_cast<int>(std::min(255.0, if_so(measure > 0, measure) * unit));
          return static_cast<std::uint8_t>(level & -static_cast<int>(level > kWeakestLevel));
        });
      }
    });
  });
  return strengths;
}

/// A node whose neighbours on its rank are all free starts an aggregate with them. Returns how many there
/// are.
std::int32_t found_aggregates(const Distributed& a, std::span<const std::uint8_t> strengths,
                              std::span<std::int32_t> of) {
  const HostMatrix& rows = a.rows;
  const std::int64_t offset = a.columns->offset();
  std::int32_t count = 0;
  for (std::int64_t node = 0; node < rows.rows(); ++node) {
    if (of[node + offset] != kNone) continue;
    bool has_neighbours = false;
    std::int64_t at = rows.starts[node];
    for (; at < rows.starts[node + 1] && (strengths[at] == 0 || of[rows.columns[at]] == kNone); ++at)
      has_neighbours |= strengths[at] > 0;
    if (at < rows.starts[node + 1] || !has_neighbours) continue;
    for (at = rows.starts[node]; at < rows.starts[node + 1]; ++at) {
      if (strengths[at] > 0 && a.columns->is_own(rows.columns[at])) of[rows.columns[at]] = count;
    }
    of[node + offset] = count++;
  }
  return count;
}

}  // namespace

Aggregation::Aggregation(const Distributed& a, const Relaxation& relaxation, int modes,
                         const Workers& workers)
    : strengths(strengths_of(a, relaxation, workers)), of(a.columns->size(), kNone) {
  const HostMatrix& rows = a.rows;
  const Distribution founded(a.columns->distribution().ranks(), found_aggregates(a, strengths, of));
  std::vector<std::int32_t> own(of.begin() + a.columns->offset(),
                                of.begin() + a.columns->offset() + rows.rows());
  for (std::int32_t& each : own) each += each != kNone ? static_cast<std::int32_t>(founded.first()) : 0;

  // The other nodes join the aggregate that they are coupled to most, on any rank.
  const std::vector<std::int32_t> founders = a.columns->extended(own);
  workers.share(rows.rows(), [&](int /*part*/, std::int64_t first, std::int64_t end) {
    for (std::int64_t node = first; node < end; ++node) {
      if (own[node] != kNone) continue;
      // The strength and then the place, counted backwards, so that the greatest is found with no branch.
      const std::int64_t last = rows.starts[node + 1] - 1;
      std::int64_t most = 0;
      for (std::int64_t at = rows.starts[node]; at <= last; ++at) {
        const std::int64_t strength =
            std::int64_t{strengths[at]} * (founders[rows.columns[at]] != kNone ? 1 : 0);
        most = std::max(most, strength << 32 | (last - at));
      }
      if (most >> 32 > 0) own[node] = founders[rows.columns[last - static_cast<std::uint32_t>(most)]];
    }
  });

  of = a.columns->extended(std::move(own));
  const Distribution coarse = founded.gathered(kLeastShare / modes);
  std::vector<std::int32_t> ghosts;
  const bool has_all = coarse.own() == coarse.total();
  if (!has_all) {
    std::ranges::copy_if(of, std::back_inserter(ghosts),
                         [&](std::int32_t each) { return each != kNone && !coarse.is_own(each); });
  }
  aggregates = std::make_shared<const ColumnMap>(coarse, compact(ghosts));
  if (has_all) return;
  for (std::int32_t& each : of) each = each != kNone ? aggregates->local(each) : kNone;
}

}  // namespace plait::sparse
