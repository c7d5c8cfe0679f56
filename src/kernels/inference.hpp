// The innermost loops of message passing. Lanes take factors or variables.
#pragma once

#include <vector>

#include "kernels/kernels.hpp"
#include "ops/messages.hpp"

namespace plait::cpu {

using ops::MessageGraph;

// ---- Messages

/// A list of positions, in chunks of one vector or, for odds, of one block. On lattices and in
/// quasi-cyclic codes, most chunks are runs of consecutive positions.
struct Runs {
  /// For each chunk: its first position if it is a run, and otherwise the complement of its place in
  /// `scattered`.
  const std::int32_t* starts;
  const std::int32_t* scattered;
};

inline constexpr std::int64_t kSendingVectors = 8;

/// One case's work on one Group.
template <class T>
struct Sending {
  const MessageGraph* graph;
  const MessageGraph::Group* group;
  Runs sources;
  const std::int64_t* places;  ///< For each vector of the graph's `values`, where they are in `values`.
  /// With the lanes interleaved, or as many as the Group has factors. message_values.hpp says what they are.
  const T* values;
  T* messages;
  T* beliefs;
  bool updates_beliefs;
  T damping;
  T most_belief;  ///< The bound, as odds.
  /// kSendingVectors vectors and two doubles for each of the Group's states.
  T* scratch;
};

template <class T>
struct SendKernels {
  std::int32_t lanes;
  /// For the factors [begin, end), where `begin` starts a vector, or for odds a block.
  void (*send)(const Sending<T>& job, std::int32_t begin, std::int32_t end);
};
PerType<SendKernels> send_kernels(ops::Semiring semiring, ops::Domain domain);

template <class T>
struct Believing {
  Runs edges;
  const T* unaries;
  const T* messages;
  T* beliefs;
  bool measures;
  T most_message;  ///< The bound, as odds.
  T most_belief;
  /// Three vectors for each state of a variable.
  T* scratch;
};

using Blocks = std::span<const MessageGraph::VariableBlock>;

template <class T>
struct BeliefKernels {
  std::int32_t lanes;
  // These return the change.
  T (*update_logs)(const Believing<T>& job, Blocks blocks);
  T (*update_odds)(const Believing<T>& job, Blocks blocks);
  /// The scratch is a vector for each state of a variable.
  void (*marginals)(const MessageGraph& graph, Blocks blocks, const T* beliefs, T* marginals, T* scratch);
  // In place, on whole blocks.
  void (*to_odds)(T* values, std::int64_t count);
  void (*to_logs)(T* values, std::int64_t count);
};
PerType<BeliefKernels> belief_kernels();

}  // namespace plait::cpu
