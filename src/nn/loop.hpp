#pragma once

#include <functional>
#include <vector>

#include "graph/lengths/extent.hpp"
#include "plait/plait.hpp"

namespace plait::nn {

/// A loop that is being built. Its values keep their shapes, so its body is compiled once.
class Loop {
 public:
  /// What must come before the loop is appended to `program` as it arises, and the loop itself at the end.
  Loop(Graph& graph, Program& program);

  Program& body() { return body_; }
  /// The int64 scalar that counts the iterations from 0.
  const Tensor& counter() const { return counter_; }

  /// A loop-carried value. After the loop it holds that of the last iteration.
  Tensor carry(const Tensor& initial);
  /// The slice of `x` at this iteration's position of the first axis.
  Tensor item_of(const Tensor& x);
  /// Keeps `item` from each of `count` iterations, along a new first axis.
  Tensor stack(const Tensor& item, std::int64_t count);
  /// Sets a carried value for the next iteration, once all of the body that reads it has been added.
  void set_next(const Tensor& next, const Tensor& carried) { copy(body_, next, carried); }

  void repeat(const graph::Extent& count);
  /// Runs while the carried value `go` is true, but for at most `most` iterations.
  void repeat_while(const Tensor& go, const std::optional<Tensor>& most);

 private:
  void increment_counter() { set_next(add(body_, counter_, 1), counter_); }

  Graph* graph_;
  Program* program_;
  Program body_;
  Tensor counter_;
};

struct Scanned {
  Tensor output;
  std::vector<Tensor> states;
};

/// Appends one time step, given an item of each sequence and the states. The new states must be results of
/// ops, and not views of the old ones.
using ScanBody =
    std::function<Scanned(Program&, const std::vector<Tensor>& items, const std::vector<Tensor>& states)>;

/// The loop of a recurrent layer, along the first axis of `sequences`. Returns the outputs of all the time
/// steps, along a new first axis, and the last states.
Scanned scan(Graph& graph, Program& program, std::vector<Tensor> sequences, std::vector<Tensor> states,
             const ScanBody& body);

}  // namespace plait::nn
