// Belief propagation across ranks. Each rank has some of the factors, and a copy of each of their variables.
// A shared variable receives all that another rank knows of it as one more message, called a *foreign*
// message.
#pragma once

#include "graph/exchanges.hpp"
#include "ops/messages.hpp"
#include "plait/script.hpp"

namespace plait::bp {

/// A *link* joins a variable, of two or more states, to its copy on another rank.
struct Border {
  std::shared_ptr<Ranks> ranks;
  /// This rank's end of each link, ascending.
  std::vector<std::int32_t> variables;
  /// The ghosts of this halo are the links' other ends.
  Halo links;
};

/// Appends the statements that exchange foreign messages, for one case. What this rank sends is one
/// *outgoing* vector, which holds the message rows of each shared variable in order.
class BorderExchange {
 public:
  /// All ranks must construct theirs together.
  BorderExchange(const ops::MessageGraph& graph, std::shared_ptr<const Border> border);

  Ranks& ranks() const { return *border_->ranks; }

  // These hold the variables that are not shared, and those that are. They suit only UpdateBeliefs.
  const std::shared_ptr<const ops::MessageGraph>& interior() const { return interior_; }
  const std::shared_ptr<const ops::MessageGraph>& shared() const { return shared_; }

  /// Returns the outgoing vector: the product of the packed unaries and this rank's own messages.
  Value outgoing_messages(const Value& unaries, const Value& messages, ops::Domain domain) const;
  /// Returns an outgoing vector of logarithms that rule out every state but the assigned one.
  Value outgoing_states(const Value& assignment, DType dtype) const;
  /// Gives each outgoing row the entry that its variable has in `numbers`.
  Value by_row(Script& script, const std::vector<std::int64_t>& numbers) const;

  /// Sends `outgoing`, and receives the foreign messages. What `meanwhile` appends runs while they travel.
  void exchange(graph::Exchanges& exchanges, const Value& outgoing, const Value& messages,
                const std::function<void()>& meanwhile = {}) const;
  /// Whether each foreign message is the same as this rank's.
  Value agrees(const Value& outgoing, const Value& messages) const;

 private:
  using Indices = std::vector<std::int64_t>;

  std::shared_ptr<const Border> border_;
  std::shared_ptr<const ops::MessageGraph> interior_;
  std::shared_ptr<const ops::MessageGraph> shared_;
  std::int32_t first_foreign_;

  /// These lists have an entry for each outgoing row.
  struct {
    Indices beliefs, variables, states;
    std::vector<double> certainties;  ///< The row's value if its state is the only one possible.
  } rows_;
  /// These list the rows of this rank's messages to shared variables, and of the foreign messages: where each
  /// lies, and its outgoing row. Foreign positions count from the first foreign message.
  struct {
    Indices messages, rows;
  } own_, foreign_;
  /// The halo of the outgoing vectors has a ghost for each foreign row.
  Halo halo_;
};

}  // namespace plait::bp
