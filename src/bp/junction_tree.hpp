// Turns tables and an order of elimination into the contractions that do exact inference.
#pragma once

#include <map>

#include "bp/elimination.hpp"
#include "bp/inference.hpp"
#include "ops/contraction.hpp"

namespace plait::bp {

/// Work is counted in table entries that are visited, each of which takes a core about 2 ns. `automatic`
/// allows some seconds.
inline constexpr double kQuickWork = 4e9;
inline constexpr Effort kQuickSearch{8 * kQuickWork, 5e7, 4e8, 500, 8192};
inline constexpr Effort kFullSearch{1e30, 4e8, 4e8, 1500};

using Scope = std::vector<std::int32_t>;

/// A row-major table of logarithms, with an axis for each variable of its scope.
struct Table {
  ops::Contraction::Space space;
  std::int64_t offset;
  Scope scope;  ///< It leaves out variables of one state, unless it has no other.
  bool divides = false;
};

/// A product of tables, over variables with these numbers of states.
struct TableProduct {
  /// Those of `variables` that have more than one state.
  Scope open_scope(std::span<const std::int32_t> variables) const;
  /// The first `kept` variables are left out of the order.
  Elimination find_order(const Effort& effort, std::int32_t kept = 0) const;

  std::vector<std::int32_t> extents;
  std::vector<Table> tables;
};

/// Contractions that run in order, in one workspace.
struct Contractions {
  std::vector<ops::Contraction> list;
  std::int64_t work_size = 0;
};

/// Appends them, and returns the workspace of each case. `progress` is as in Cases.
Value contract(const std::shared_ptr<const Contractions>& contractions, ops::Semiring semiring,
               const Value& tables, const Value& unaries, const std::string& progress = {});

/// Each variable has a bucket, whose product is never formed. Going up, a bucket sums its variable out and
/// passes what is left, over its separator, to the bucket of the next variable there. Coming down, it is told
/// the posterior over that separator.
class JunctionTree {
 public:
  /// Plans the pass up, in which each contraction sums over one variable or over none. `order` may leave out
  /// the first variables. Only a tree that `keeps_messages` can be traced back, or has marginals or cliques.
  JunctionTree(TableProduct product, std::vector<std::int32_t> order, bool keeps_messages);

  /// The weight of each joint state of the variables that the order leaves out. With none, that is the total.
  Table remainder();
  /// Plans the pass down. Each of `scopes` must lie within one of the tables. Returns where the logarithms of
  /// its probabilities begin in the workspace.
  std::vector<std::int64_t> marginals(std::span<const Scope> scopes);
  /// For each variable, from the last to be summed out: its weights given the others of the table, which come
  /// before it in the scope and in this list.
  std::vector<Table> cliques();
  /// A copy of `table` in the workspace.
  Table copy(const Table& table) { return contract({table}, table.scope, table.scope); }

  std::shared_ptr<const Contractions> contractions() const { return contractions_; }

 private:
  struct Bucket {
    std::vector<Table> inputs;
    std::vector<std::int32_t> children;
    Table message;
    Table posterior;
  };

  std::int64_t size_of(const Scope& scope) const;
  /// A message's scope is sorted by the order of elimination, so that the innermost axes of a message are
  /// those of the next.
  auto by_position() const {
    return [this](std::int32_t variable) { return positions_[variable]; };
  }
  Scope joined(Scope scope, const Scope& more) const;
  Scope clique_of(std::int32_t variable) const;

  void hand_on(Table table);
  void merge_small_inputs(Bucket& bucket, std::int64_t clique_size);
  std::vector<Table> posteriors(std::int32_t variable, const std::vector<Scope>& scopes);

  Table contract(const std::vector<Table>& inputs, const Scope& clique, Scope kept);
  void release(const Table& table);

  std::shared_ptr<Contractions> contractions_ = std::make_shared<Contractions>();
  std::vector<std::int32_t> extents_;
  std::vector<std::int32_t> order_;
  bool keeps_messages_;
  std::vector<std::int32_t> positions_;
  std::vector<Bucket> buckets_;
  std::vector<Table> rest_;                          // the tables that have no variable of the order
  std::multimap<std::int64_t, std::int64_t> holes_;  // in the workspace, from size to offset
};

}  // namespace plait::bp
