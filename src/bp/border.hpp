// Belief propagation across ranks. Each has some of the factors, and a copy of each variable that they are
// over. To a variable that is shared, all that another rank knows of it is one more message, a *foreign* one.
#pragma once

#include "graph/exchanges.hpp"
#include "ops/messages.hpp"

namespace plait::bp {

/// A *link* joins a variable, of two or more states, to its copy on another rank.
struct Border {
  std::shared_ptr<Ranks> ranks;
  /// This rank's end of each link, ascending.
  std::vector<std::int32_t> variables;
  /// Its ghosts are the other ends.
  Halo links;
};

/// The statements that carry foreign messages, for one case. A *report* is a vector of the messages that this
/// rank sends: the rows of each shared variable in turn.
class Relay {
 public:
  /// Collective.
  Relay(const ops::MessageGraph& graph, std::shared_ptr<const Border> border);

  Ranks& ranks() const { return *border_->ranks; }

  // The variables that are not shared, and those that are. Each serves UpdateBeliefs alone.
  const std::shared_ptr<const ops::MessageGraph>& interior() const { return interior_; }
  const std::shared_ptr<const ops::MessageGraph>& rim() const { return rim_; }

  /// The product of the packed unaries and this rank's own messages.
  Tensor report_messages(Graph& graph, Program& program, const Tensor& unaries, const Tensor& messages,
                         ops::Domain domain) const;
  /// Logarithms that rule out all other states.
  Tensor report_states(Graph& graph, Program& program, const Tensor& assignment, DType dtype) const;
  /// For each row of a report, the number that its variable has in `numbers`.
  Tensor by_row(Graph& graph, const std::vector<std::int64_t>& numbers) const;

  /// Makes the other ranks' reports the foreign messages. What `meanwhile` appends runs while they travel.
  void exchange(graph::Exchanges& exchanges, Graph& graph, Program& program, const Tensor& report,
                const Tensor& messages, const std::function<void()>& meanwhile = {}) const;
  /// Whether each foreign message is the same as this rank's.
  Tensor agrees(Graph& graph, Program& program, const Tensor& report, const Tensor& messages) const;

 private:
  using Indices = std::vector<std::int64_t>;

  std::shared_ptr<const Border> border_;
  std::shared_ptr<const ops::MessageGraph> interior_;
  std::shared_ptr<const ops::MessageGraph> rim_;
  std::int32_t first_foreign_;

  /// For each row of a report.
  struct {
    Indices beliefs, variables, states;
    std::vector<double> certainties;  ///< What it holds if its state is the only one possible.
  } rows_;
  /// For each row of an own message to a shared variable, and of a foreign one: where it lies, and the row of
  /// the report that it goes with. Foreign ones count from the first.
  struct {
    Indices messages, rows;
  } own_, foreign_;
  /// Of reports, with a ghost for each foreign row.
  Halo halo_;
};

}  // namespace plait::bp
