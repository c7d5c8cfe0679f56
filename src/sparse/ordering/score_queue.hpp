#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "sparse/ordering/adjacency.hpp"

namespace plait::sparse {

/// Variables by score, the latest first. Each score has a ring through a link of its own, and a variable that
/// is not queued is a ring by itself, so that no change needs a branch.
class ScoreQueue {
 public:
  ScoreQueue() = default;
  /// For the vertices of a band. One more score than `last_score` stands for all that are higher.
  ScoreQueue(Band band, int last_score)
      : first_(band.first),
        heads_(band.end - band.first),
        beyond_(last_score + 1),
        links_(std::size_t{heads_} + beyond_ + 1) {
    for (unsigned at = 0; at < links_.size(); ++at) links_[at] = {at, at};
  }

  void add(int vertex, int score) {
    score = std::min(score, beyond_);
    const unsigned own = vertex - first_;
    const unsigned head = heads_ + score;
    links_[own] = {std::exchange(links_[head].next, own), head};
    links_[links_[own].next].previous = own;
    least_ = std::min(least_, score);
  }

  void remove(int vertex) {
    const unsigned own = vertex - first_;
    const auto [next, previous] = std::exchange(links_[own], {own, own});
    links_[next].previous = previous;
    links_[previous].next = next;
  }

  /// Returns -1 if none has at most that score.
  int best_up_to(int score) {
    while (least_ <= score && links_[heads_ + least_].next >= heads_) ++least_;
    return least_ <= score ? first_ + static_cast<int>(links_[heads_ + least_].next) : -1;
  }

 private:
  struct Link {
    unsigned next;
    unsigned previous;
  };

  int first_ = 0;
  unsigned heads_ = 0;
  int beyond_ = 0;
  int least_ = 0;
  std::vector<Link> links_;
};

}  // namespace plait::sparse
