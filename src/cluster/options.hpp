// The options for sharing work among ranks.
#pragma once

#include "base/option_table.hpp"
#include "plait/cluster.hpp"

namespace plait::cluster {

constexpr auto enum_names(Partition /*tag*/) {
  using enum Partition;
  return std::to_array<EnumName<Partition>>({{automatic, "auto"}, {blocks, "blocks"}, {metis, "metis"}});
}

/// C++ callers pass these as plain arguments.
struct Sharing {
  Partition partition = Partition::automatic;
};

constexpr auto option_table(const Sharing& /*tag*/) {
  return std::tuple{
      Option(&Sharing::partition,
             {.name = "partition",
              .help = "How MPI ranks share the work; auto is metis if blocks would cut many edges"}),
  };
}

}  // namespace plait::cluster
