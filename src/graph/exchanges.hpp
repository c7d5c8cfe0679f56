// Communication between the programs of several ranks. In the IR these are Transfers, which no pass moves or
// drops, so every rank makes them in the same order whatever its share of the data.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "plait/plait.hpp"
#include "ranks/halo.hpp"

namespace plait::graph {

/// The host's ends of those Transfers, for the programs of one Graph.
class Exchanges {
 public:
  explicit Exchanges(std::shared_ptr<Ranks> ranks) : ranks_(std::move(ranks)) {}
  Exchanges(const Exchanges&) = delete;
  Exchanges& operator=(const Exchanges&) = delete;

  /// Combines the ranks' tensors element by element, in float64 and in one reduction. They have one type. In
  /// a maximum, NaN counts as infinity.
  std::vector<Tensor> all_reduce(Graph& graph, Program& program, Combine combine,
                                 const std::vector<Tensor>& own);

  /// The ghosts of the rows of `own`. What `meanwhile` appends runs while they travel, and must exchange
  /// nothing. `halo` must outlive this.
  Tensor ghosts(Graph& graph, Program& program, const Halo& halo, const Tensor& own,
                const std::function<void()>& meanwhile = {});

  /// The reverse: the matrix `own`, with each rank's `ghosts` added to the rows that they stand for. The
  /// ghosts must be in the order of their owners.
  Tensor add_back(Graph& graph, Program& program, const Halo& halo, const Tensor& ghosts, const Tensor& own);

  /// Connects `engine`, and calls `run` to run it. All ranks must call this together.
  void serve(Engine& engine, const std::function<void()>& run);

 private:
  /// Sends rows along `halo`, or back, and returns those that arrive.
  Tensor exchange(Graph& graph, Program& program, const Halo& halo, bool is_back, const Tensor& rows,
                  const std::function<void()>& meanwhile);

  std::shared_ptr<Ranks> ranks_;
  std::map<std::string, std::function<void(const Array&)>> streams_;
  std::vector<const Halo*> halos_;
  std::vector<double> operands_;  // the inputs of the next reduction
};

}  // namespace plait::graph
