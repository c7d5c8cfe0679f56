#include "cluster/partition.hpp"

#include "base/fail.hpp"
#include "base/machine.hpp"
#include "base/memory.hpp"
#include "cluster/options.hpp"

namespace plait::cluster {
namespace {

/// Blocks that cut no more than this share of the edges leave METIS little to gain. It would take as long as
/// hundreds of products, and scatter the diagonals that make a grid's product quick.
constexpr double kTolerableCut = 0.05;
/// With fewer vertices for each rank METIS leaves some with none, and says so on standard output.
constexpr std::int64_t kFewestVertices = 16;
/// This covers the lists here, and all of METIS's coarser graphs.
constexpr double kBytesPerEdge = 100;
/// Both directions of every edge are counted in 32 bits.
constexpr double kMostEdges = (1 << 30) - 1;

struct Edge {
  std::int32_t tail;
  std::int32_t head;
};

/// The graph in CSR form, with each edge once in each direction.
struct Adjacency {
  Adjacency(std::int64_t vertices, std::span<const Edge> edges)
      : starts(vertices + 1), neighbours(2 * edges.size()) {
    for (const auto [tail, head] : edges) {
      ++starts[tail];
      ++starts[head];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const auto [tail, head] : edges) {
      neighbours[--starts[tail]] = head;
      neighbours[--starts[head]] = tail;
    }
    std::int32_t end = 0;
    for (std::int64_t vertex = 0; vertex < vertices; ++vertex) {
      const std::span own(neighbours.data() + starts[vertex], neighbours.data() + starts[vertex + 1]);
      std::ranges::sort(own);
      starts[vertex] = end;
      for (const std::int32_t other : std::span(own.begin(), std::ranges::unique(own).begin()))
        neighbours[end++] = other;
    }
    neighbours.resize(starts.back() = end);
  }

  std::vector<std::int32_t> starts;
  std::vector<std::int32_t> neighbours;
};

}  // namespace

std::optional<std::vector<std::int32_t>> repartition(Ranks& ranks, const Blocks& blocks,
                                                     std::span<const std::int32_t> tails,
                                                     std::span<const std::int32_t> heads, Partition partition,
                                                     std::size_t max_memory) {
  ranks.expect_same("partition", enum_name(partition));
  if (partition == Partition::blocks || blocks.total() < kFewestVertices * ranks.size() || ranks.size() == 1)
    return std::nullopt;

  const auto count_edges = [&](const auto& side) {
    std::int64_t count = 0;
    for (std::size_t i = 0; i < tails.size(); ++i) count += side(tails[i]) != side(heads[i]) ? 1 : 0;
    return static_cast<double>(ranks.count(count));
  };
  const double edges = count_edges(std::identity());
  // Most ends are this rank's own, and need no search.
  const double cut = count_edges([&, rank = ranks.rank(), first = blocks.first(ranks.rank()),
                                  end = blocks.first(ranks.rank() + 1)](std::int32_t vertex) {
    return vertex >= first && vertex < end ? rank : blocks.owner(vertex);
  });
  const double bytes = kBytesPerEdge * (edges + static_cast<double>(blocks.total()));
  const std::size_t room = ranks.all_gather(memory_limit(max_memory))[0] / 2;
  const bool fits = bytes <= static_cast<double>(room) && edges <= kMostEdges;
  if (edges == 0 || (partition == Partition::automatic && (!fits || cut <= kTolerableCut * edges)))
    return std::nullopt;
  if (!fits) {
    fail(
        "METIS would need about {} on rank 0 for {} edges, past the limits of {} and {}; "
        "use the partition blocks",
        format_bytes(static_cast<std::size_t>(bytes)), edges, format_bytes(room), kMostEdges);
  }

  std::vector<std::vector<Edge>> lists(ranks.size());
  for (std::size_t i = 0; i < tails.size(); ++i) {
    if (tails[i] != heads[i]) lists[0].push_back({tails[i], heads[i]});
  }
  std::vector<Edge> all = ranks.deliver(std::exchange(lists, {}));
  if (ranks.rank() != 0) return std::vector<std::int32_t>();
  const Adjacency graph(blocks.total(), std::exchange(all, {}));
  return ranks.transport().partition(graph.starts, graph.neighbours);
}

}  // namespace plait::cluster
