#pragma once

#include <vector>

#include "plait/plait.hpp"

namespace plait::nn {

/// A loop that is being built. Its values keep their shapes, so its body is compiled once.
class Loop {
 public:
  /// What must come before the loop is appended to `program` as it arises, and the loop itself at the end.
  Loop(Graph& graph, Program& program);

  Program& body() { return body_; }
  /// The int64 scalar that counts the turns from 0.
  const Tensor& counter() const { return counter_; }

  /// A value that the turns hand on. After the loop it holds the last.
  Tensor carry(const Tensor& initial);
  /// This turn's position of the first axis of `x`.
  Tensor item_of(const Tensor& x);
  /// Keeps `item` from each of `count` turns, along a new first axis.
  Tensor stack(const Tensor& item, std::int64_t count);
  /// Sets a carried value for the next turn, once all of the body that reads it has been added.
  void hand_on(const Tensor& next, const Tensor& carried) { copy(body_, next, carried); }

  void repeat(std::int64_t count);
  /// Runs while `go`, which is carried, holds, but for at most `most` turns.
  void repeat_while(const Tensor& go, const std::optional<Tensor>& most);

 private:
  void count_turn() { hand_on(add(body_, counter_, 1), counter_); }

  Graph* graph_;
  Program* program_;
  Program body_;
  Tensor counter_;
};

}  // namespace plait::nn
