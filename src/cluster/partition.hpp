#pragma once

#include <optional>

#include "plait/cluster.hpp"
#include "ranks/blocks.hpp"

namespace plait::cluster {

/// Partitions a graph whose vertices are the numbers of `blocks`. This rank knows the edges from each of
/// `tails` to its entry in `heads`. Returns nothing if the blocks are to stay, and otherwise, on rank 0, a
/// rank for every vertex. `max_memory` is as in Options. It is collective.
std::optional<std::vector<std::int32_t>> repartition(Ranks& ranks, const Blocks& blocks,
                                                     std::span<const std::int32_t> tails,
                                                     std::span<const std::int32_t> heads, Partition partition,
                                                     std::size_t max_memory);

}  // namespace plait::cluster
