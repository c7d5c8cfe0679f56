// The private state of a Communicator.
#pragma once

#include <optional>
#include <type_traits>

#include "plait/cluster.hpp"
#include "ranks/ranks.hpp"

namespace plait::cluster {

struct Communicator::State : Ranks {
  using Ranks::Ranks;
};

struct Access {
  static std::shared_ptr<Ranks> ranks(const Communicator& communicator) { return communicator.state_; }
  static auto state(const Matrix& matrix) { return matrix.state_; }
};

/// Like Ranks::together, for work with a result.
template <class Work>
auto together(Ranks& ranks, const Work& work) {
  std::optional<std::invoke_result_t<Work>> result;
  ranks.together([&] { result.emplace(work()); });
  return std::move(*result);
}

/// By default, ranks that run on the same cores share them out.
Options for_one_of(const Ranks& ranks, Options options);

}  // namespace plait::cluster
