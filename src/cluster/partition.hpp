#pragma once

#include <optional>

#include "cluster/blocks.hpp"
#include "plait/cluster.hpp"

namespace plait::cluster {

/// Of a graph whose vertices are the numbers of `blocks`, and of which this rank knows the edges from each of
/// `tails` to its entry in `heads`. Nothing if the blocks are to stay. Otherwise, on rank 0, a rank for every
/// vertex. `max_memory` is as in Options. Collective.
std::optional<std::vector<std::int32_t>> repartition(Ranks& ranks, const Blocks& blocks,
                                                     std::span<const std::int32_t> tails,
                                                     std::span<const std::int32_t> heads, Partition partition,
                                                     std::size_t max_memory);

}  // namespace plait::cluster
