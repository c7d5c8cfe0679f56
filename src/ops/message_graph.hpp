// The structure that message passing runs on, and the definition of a factor's messages.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "factors/factor_list.hpp"
#include "plait/dtype.hpp"
#include "plait/experimental/fields.hpp"

namespace plait::ops {

/// How the weights of alternatives combine: sum-product or max-product.
enum class Semiring : std::uint8_t { sum, max };

inline std::string_view to_string(Semiring semiring) { return semiring == Semiring::sum ? "sum" : "max"; }

/// Combines two logarithms of weights. NaN spreads.
inline double combine(Semiring semiring, double a, double b) {
  constexpr double kNegligible = -40;
  if (std::isnan(a) || std::isnan(b)) return a + b;
  const auto [low, high] = std::minmax(a, b);
  return semiring == Semiring::sum && low - high > kNegligible ? high + std::log1p(std::exp(low - high))
                                                               : high;
}

ir::Fields fields_of(const FactorList& list);

/// A factor graph laid out for SIMD lanes or GPU threads, each of which takes one factor or one variable.
///
/// Only the messages from factors to variables are stored. What a variable tells a factor, its cavity, is its
/// belief less that factor's message; a state that the belief rules out stays ruled out.
///
/// A message or belief is a logarithm for each state, or for two states only their difference. Those numbers
/// are its rows, and lie kBlock apart, since kBlock messages or beliefs are interleaved.
struct MessageGraph final : ir::Structure {
  static constexpr std::int32_t kBlock = 16;

  static constexpr std::int32_t rows_of(std::int32_t states) { return states == 2 ? 1 : states; }

  /// kBlock variables with equally many states. Block `b` has the places from `b * kBlock`.
  struct VariableBlock {
    std::int32_t states;
    std::int32_t beliefs;  ///< Where its first variable's belief begins.
    std::int32_t degree;   ///< The most edges that any of its variables has.
    std::int32_t edges;    ///< Where its [degree][kBlock] begin in `edges`.
  };

  /// One position in the scopes of a Group's factors.
  struct Slot {
    std::int32_t states;
    std::int32_t messages;  ///< Where the first factor's message begins.
    std::int32_t sources;   ///< Where its entries, one for each factor, begin in `sources`.
    std::int32_t group;

    std::int32_t rows() const { return rows_of(states); }
    std::int32_t message(std::int32_t factor) const {
      return messages + factor / kBlock * rows() * kBlock + factor % kBlock;
    }
    std::int32_t factor_of(std::int32_t edge) const {
      if (states == 2) return edge - messages;
      return (edge - messages) / (rows() * kBlock) * kBlock + edge % kBlock;
    }
  };

  /// Factors of one kind and size, with two or more variables of two or more states.
  struct Group {
    FactorKind kind;
    std::int32_t first_slot;
    std::int32_t arity;
    std::int32_t count;
    std::int32_t values;  ///< Where its entries, one for each factor, begin in `values`.
    std::int32_t states;  ///< The total over its slots.
    /// For a factor of kind `distance`: the least distance that costs the cap, or else the number of states.
    std::int32_t reach;
    /// For tables and binary pairs: the widest gap between the finite logarithms of one factor.
    double span;
  };

  std::span<const Slot> slots_of(const Group& group) const {
    return std::span(slots).subspan(group.first_slot, group.arity);
  }
  /// The `i`th of `edges` for the variable in `place`. Padding is less than kBlock.
  std::int32_t edge_of(std::int32_t place, std::int32_t i) const {
    return edges[blocks[place / kBlock].edges + i * kBlock + place % kBlock];
  }
  /// The Slot that sends along `edge`, which must be neither padding nor foreign.
  const Slot& slot_of(std::int32_t edge) const {
    return *std::prev(std::ranges::upper_bound(slots, edge, {}, &Slot::messages));
  }
  const double* values_of(const Group& group, std::int32_t factor) const {
    return factors->values().data() + values[group.values + factor];
  }
  static bool is_binary_pair(const Group& group) { return group.arity == 2 && group.states == 4; }

  ir::Fields fields() const override;

  std::shared_ptr<const FactorList> factors;

  std::vector<VariableBlock> blocks;
  /// The variable in each place, or -1.
  std::vector<std::int32_t> variables;
  /// Where each of a variable's messages begins. Padding points at the first messages, which are neutral.
  std::vector<std::int32_t> edges;
  /// For every state of every variable, the sum of the factors over it alone. Empty if there are none.
  std::vector<double> priors;
  /// The sum of the factors over no variable.
  double constant = 0;

  /// The slots of all groups, in the order of their messages.
  std::vector<Slot> slots;
  std::vector<Group> groups;
  /// Where each layer of groups ends. The factors of any layer but the last have no variable in common, and
  /// bring their variables' beliefs up to date for the layers that follow.
  std::vector<std::int32_t> layer_ends;
  /// Where the belief of each slot's variable begins, padded to whole blocks.
  std::vector<std::int32_t> sources;
  /// Where each factor's values begin among those of `factors`.
  std::vector<std::uint32_t> values;

  /// For decoding: the places of the variables, each after one of its neighbours if it can be.
  std::vector<std::int32_t> order;
  /// For decoding: the position in `slots` of each of `edges` that has a Slot. It follows from the rest.
  std::vector<std::int32_t> edge_slots;

  std::int32_t belief_size = 0;
  std::int32_t message_size = 0;
  /// Where the messages begin that come from other ranks, and not from a Slot. They are the last.
  std::int32_t first_foreign = 0;
  std::int32_t most_degree = 0;
  /// The most states that any group or variable has.
  std::int32_t most_states = 0;
  /// Names this object in the cache of packed tables, which so need not read the whole graph for its digest.
  /// It is not a field, and takes no part in comparing ops.
  std::uint64_t id = next_id();

 private:
  static std::uint64_t next_id();
};

/// Finite messages stop growing here, so that a hundred million of them still add up to a finite number.
constexpr double largest_message(DType dtype) { return dtype == DType::float32 ? 1e28 : 1e280; }

inline double saturate(double value, DType dtype) {
  return std::isfinite(value) ? std::clamp(value, -largest_message(dtype), largest_message(dtype)) : value;
}

/// What a graph of binary pairs must keep within for its messages and beliefs to be held as odds, which
/// need no exponential or logarithm. All are logarithms. One sweep from within them can neither overflow nor
/// underflow.
struct OddsRange {
  OddsRange(const MessageGraph& graph, DType dtype);

  double message;
  double belief;
  double span;
};

/// A belief has changed by the larger of two things: the distance between its probabilities in the 1-norm,
/// and this much of the largest relative rise in one of them. A rise that is too small to see in a nearly
/// certain belief is a message in transit, which may yet overturn another.
inline constexpr double kWeightOfRise = 0.01;
/// A rise in a logarithm is ignored if it is smaller than this many rounding errors.
inline constexpr double kRoundingErrors = 16;
/// A rise is also ignored below this share of the logarithm's depth under kDepthOfCertainty. Round the loops
/// of a decoded word beliefs grow for ever, and such ripples never end. It would take many at once to
/// overturn a belief. Odds cannot grow for ever, and get no such allowance.
inline constexpr double kShareOfDepth = 0.1;
inline constexpr double kDepthOfCertainty = 40;

/// The logarithms of all that one factor tells its variables, given their cavities, state after state.
void factor_messages(const MessageGraph& graph, const MessageGraph::Group& group, std::int32_t factor,
                     Semiring semiring, const double* cavities, double* messages);

/// The logarithms of a factor of any kind over two binary variables, as a table.
std::array<double, 4> binary_pair_table(FactorKind kind, const double* values);

/// Converts rows to a logarithm for each state.
template <class Row>
void unpack(std::int32_t states, const Row& row, double* logs) {
  if (states == 2) {
    logs[0] = std::min<double>(-row(0), 0);
    logs[1] = std::min<double>(row(0), 0);
  } else {
    for (std::int32_t state = 0; state < states; ++state) logs[state] = row(state);
  }
}

/// Converts a logarithm for each state to rows, of which the largest is zero. They are NaN if no state is
/// possible.
template <class Log, class Put>
void pack(std::int32_t states, const Log& log, const Put& put) {
  if (states == 2) return put(0, log(1) - log(0));
  double peak = kImpossible;
  for (std::int32_t state = 0; state < states; ++state) peak = std::max(peak, log(state));
  for (std::int32_t state = 0; state < states; ++state) put(state, log(state) - peak);
}

}  // namespace plait::ops
