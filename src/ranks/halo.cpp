#include "ranks/halo.hpp"

#include <numeric>

namespace plait {

Halo::Halo(Ranks& ranks, std::vector<std::int32_t> owners, std::span<const std::int32_t> positions)
    : ranks_(&ranks),
      owners_(std::move(owners)),
      ghost_counts_(ranks.size()),
      wanted_(scatter(ranks, owners_, positions)) {
  for (const std::int32_t owner : owners_) ++ghost_counts_[owner];
  std::vector<std::int32_t> each_rank(ranks.size());
  std::iota(each_rank.begin(), each_rank.end(), 0);
  wanted_counts_ = scatter<std::int64_t>(ranks, each_rank, ghost_counts_);
}

std::vector<std::int64_t> Halo::arrival_starts() const {
  std::vector<std::int64_t> starts(ghost_counts_.size() + 1);
  std::partial_sum(ghost_counts_.begin(), ghost_counts_.end(), starts.begin() + 1);
  return starts;
}

}  // namespace plait
