// The structure that TRW-S runs on: a graph of pairwise factors, laid out for vectors over a variable's
// states.
#pragma once

#include <bit>
#include <cfenv>
#include <memory>
#include <span>
#include <vector>

#include "factors/factor_list.hpp"
#include "plait/dtype.hpp"
#include "plait/experimental/fields.hpp"

namespace plait::ops {

/// Rounds towards plus infinity for a scope. TRW-S only adds, takes maxima, multiplies by positive numbers
/// and subtracts stored ones, so each result then errs upwards, and its bound holds in spite of rounding.
/// Code in such a scope must not negate a result.
class RoundingUp {
 public:
  RoundingUp() : saved_(std::fegetround()) { std::fesetround(FE_UPWARD); }
  RoundingUp(const RoundingUp&) = delete;
  RoundingUp& operator=(const RoundingUp&) = delete;
  ~RoundingUp() { std::fesetround(saved_); }

 private:
  int saved_;
};

/// Each variable is a Node, and each pairwise factor is a Link at both its ends. The nodes are in an order
/// that gives the same results as the variables' own, but in which those side by side seldom wait for each
/// other.
///
/// A factor stores one message, which a pass turns round: it points to the end that is visited next. Unaries,
/// messages and the rows of tables are logarithms of at most zero, padded to a multiple of `lanes`.
struct PairGraph final : ir::Structure {
  struct Node {
    std::int32_t states;
    std::int32_t unaries;  ///< Where its packed unaries begin.
    /// Its links are [first_link, first_later) to earlier nodes, and from there to the next Node's first.
    std::int32_t first_link;
    std::int32_t first_later;
  };

  struct Link {
    std::int32_t message;
    std::int32_t other;  ///< The Node at the far end.
    /// Where the factor's values begin: those of a distance, or a table with a row for each state of this
    /// end.
    std::int32_t outgoing;
    /// Where the table begins that has a row for each state of the far end, or -1 for a distance.
    std::int32_t incoming;
  };

  /// The positions of a distance's values. Equal states weigh `same`, and others the larger of `cap` and of
  /// `step` times their distance. `same` is less than zero only where it pays to differ.
  static constexpr std::int32_t kSame = 0;
  static constexpr std::int32_t kStep = 1;
  static constexpr std::int32_t kCap = 2;
  static constexpr std::int32_t kDistanceSize = 3;

  /// The values begin with this many draws of Gumbel noise, and `most_width` more. The best state after
  /// adding such noise, times a temperature, is a sample of the distribution at that temperature.
  static constexpr int kNoiseBits = 10;
  static constexpr std::int32_t kNoiseSize = 1 << kNoiseBits;
  /// Where a node's noise begins. Each temperature has other noise.
  static std::int32_t noise_for(std::int32_t node, double temperature) {
    constexpr std::uint64_t kGolden = 0x9e3779b97f4a7c15;  // Fibonacci hashing
    const std::uint64_t mixed = (std::bit_cast<std::uint64_t>(temperature) + node) * kGolden;
    return static_cast<std::int32_t>((mixed ^ mixed >> 32) * kGolden >> (64 - kNoiseBits));
  }

  std::int32_t node_count() const { return static_cast<std::int32_t>(variables.size()); }
  std::int32_t width(std::int32_t states) const { return (states + lanes - 1) & -lanes; }
  std::span<const Link> earlier_links(std::int32_t node) const {
    return {links.data() + nodes[node].first_link, links.data() + nodes[node].first_later};
  }
  std::span<const Link> later_links(std::int32_t node) const {
    return {links.data() + nodes[node].first_later, links.data() + nodes[node + 1].first_link};
  }

  ir::Fields fields() const override;

  std::shared_ptr<const FactorList> factors;
  /// The type of packed unaries, messages and values.
  DType dtype = DType::float32;
  /// A power of two.
  std::int32_t lanes = 0;

  /// One more than there are variables, which only ends the links.
  std::vector<Node> nodes;
  std::vector<Link> links;
  /// The variable of each Node.
  std::vector<std::int32_t> variables;
  /// A tile is a run of nodes, and a stage is a run of tiles that no factor joins. These say where each
  /// begins, and where the last ends.
  std::vector<std::int32_t> tiles;
  std::vector<std::int32_t> stages;

  /// For every state of every variable, the sum of the factors over it alone. Empty if there are none.
  std::vector<double> priors;
  /// The factors over no variable, and what has been subtracted from the pairwise ones, rounded up.
  double constant = 0;

  std::int32_t unary_size = 0;
  std::int32_t message_size = 0;
  std::int32_t value_size = 0;
  std::int32_t most_width = 0;
};

/// The share of a belief that goes along each link, for a node with at most `links` on either side. It is
/// rounded down, so that the shares never add up to more than 1.
inline float share_of_belief(std::int64_t links) {
  const auto count = static_cast<double>(std::max<std::int64_t>(links, 1));
  const auto share = static_cast<float>(1 / count);
  return share * count > 1 ? std::bit_cast<float>(std::bit_cast<std::uint32_t>(share) - 1) : share;
}

}  // namespace plait::ops
