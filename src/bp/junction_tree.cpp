#include "bp/junction_tree.hpp"

#include <map>
#include <numeric>

namespace plait::bp {
namespace {

using ops::Contraction;
using Space = Contraction::Space;
using Scope = std::vector<std::int32_t>;

/// A row-major table, with an axis for each variable of its scope.
struct Table {
  Space space;
  std::int64_t offset;
  Scope scope;
  bool divides = false;
};

struct Bucket {
  std::vector<Table> inputs;
  std::vector<std::int32_t> children;
  Table message;
  Table posterior;
};

class Builder {
 public:
  Builder(JunctionTree& tree, const FactorList& factors, const Domains& domains,
          std::span<const std::int32_t> order)
      : tree_(&tree),
        factors_(&factors),
        domains_(&domains),
        order_(order),
        positions_(order.size()),
        buckets_(order.size()) {
    for (std::int32_t i = 0; i < std::ssize(order); ++i) positions_[order[i]] = i;
  }

  void fill_buckets(std::int32_t visible) {
    if (!domains_->are_possible) roots_.push_back(impossible());
    for (std::int32_t variable = 0; variable < visible; ++variable) {
      buckets_[variable].inputs.push_back({Space::unaries, std::ssize(tree_->unaries), {variable}});
      for (const std::int32_t state : domains_->states[variable])
        tree_->unaries.push_back(factors_->first_state(variable) + state);
    }
    // Factors that share their values share a table, unless the domains have cut it down.
    std::map<std::tuple<const double*, FactorKind, std::int64_t>, std::int64_t> shared;
    factors_->for_each_factor([&](std::int32_t number, const Factor& factor) {
      Table table{Space::tables, tree_->tables_size, open_scope(factor, *domains_)};
      const auto is_whole = [&](std::int32_t variable) {
        return extent(variable) == factors_->states(variable);
      };
      if (factor.is_shared && std::ranges::all_of(factor.scope, is_whole))
        table.offset = shared.try_emplace({factor.values, factor.kind, size_of(table.scope)}, table.offset)
                           .first->second;
      if (table.offset == tree_->tables_size) {
        tree_->tabulated.push_back(number);
        tree_->tables_size += size_of(table.scope);
      }
      hand_on(table);
    });
  }

  void go_up(bool keeps_messages) {
    for (const std::int32_t variable : order_) {
      Bucket& bucket = buckets_[variable];
      const Scope clique = clique_of(variable);
      merge_small_inputs(bucket, size_of(clique), keeps_messages);
      bucket.message = contract(bucket.inputs, clique, {clique.begin() + 1, clique.end()});
      if (!bucket.message.scope.empty()) buckets_[bucket.message.scope[0]].children.push_back(variable);
      hand_on(bucket.message);
      if (!keeps_messages) std::ranges::for_each(bucket.inputs, [&](const Table& input) { release(input); });
    }
    tree_->total = contract(roots_, {}, {}).offset;
  }

  void go_down(std::int32_t visible) {
    tree_->marginals.assign(factors_->first_state(visible), contract({impossible()}, {}, {}).offset);
    std::for_each(order_.rbegin(), order_.rend(), [&](std::int32_t variable) {
      Bucket& bucket = buckets_[variable];
      if (!bucket.message.scope.empty()) {
        bucket.message.divides = true;
        bucket.inputs.insert(bucket.inputs.end(), {bucket.message, bucket.posterior});
      }
      const Table own = tell_children(variable);
      if (variable < visible) {
        Table total = contract({own}, own.scope, {});
        total.divides = true;
        const std::int64_t first = contract({own, total}, own.scope, own.scope).offset;
        for (std::int64_t rank = 0; const std::int32_t state : domains_->states[variable])
          tree_->marginals[factors_->first_state(variable) + state] = first + rank++;
        release(total);
      }
      release(own);
      if (!bucket.message.scope.empty()) {
        release(bucket.message);
        release(bucket.posterior);
      }
      bucket.inputs = std::vector<Table>();
    });
  }

 private:
  static Table impossible() { return {Space::tables, 0, {}}; }

  std::int64_t extent(std::int32_t variable) const { return std::ssize(domains_->states[variable]); }

  std::int64_t size_of(const Scope& scope) const {
    return std::transform_reduce(scope.begin(), scope.end(), std::int64_t{1}, std::multiplies(),
                                 [&](std::int32_t variable) { return extent(variable); });
  }

  /// A message's scope is sorted by the order of elimination, so that the innermost axes of a message are
  /// those of the next.
  auto by_position() const {
    return [this](std::int32_t variable) { return positions_[variable]; };
  }

  void hand_on(const Table& table) {
    (table.scope.empty() ? roots_ : buckets_[std::ranges::min(table.scope, {}, by_position())].inputs)
        .push_back(table);
  }

  Scope joined(Scope scope, const Scope& more) const {
    scope.insert(scope.end(), more.begin(), more.end());
    std::ranges::sort(scope, {}, by_position());
    scope.erase(std::unique(scope.begin(), scope.end()), scope.end());
    return scope;
  }

  Scope clique_of(std::int32_t variable) const {
    Scope clique{variable};
    for (const Table& input : buckets_[variable].inputs) clique = joined(std::move(clique), input.scope);
    return clique;
  }

  /// Each input is read once for each entry of the clique, so those whose product is far smaller than that
  /// are multiplied beforehand.
  void merge_small_inputs(Bucket& bucket, std::int64_t clique_size, bool keeps_messages) {
    constexpr std::int64_t kLeastSaving = 16;
    const std::int64_t most = std::min(clique_size / kLeastSaving, Contraction::kLargestTerm);
    std::vector<Table> rest = std::exchange(bucket.inputs, {});
    std::ranges::stable_sort(rest, std::greater(), [&](const Table& table) { return size_of(table.scope); });
    while (!rest.empty()) {
      std::vector<Table> parts;
      Scope scope;
      for (; !rest.empty(); rest.pop_back()) {
        Scope wider = joined(scope, rest.back().scope);
        if (!parts.empty() && size_of(wider) > most) break;
        scope = std::move(wider);
        parts.push_back(std::move(rest.back()));
      }
      bucket.inputs.push_back(parts.size() > 1 ? contract(parts, scope, scope) : parts[0]);
      if (parts.size() > 1 && !keeps_messages)
        std::ranges::for_each(parts, [&](const Table& part) { release(part); });
    }
  }

  /// Gives each child its posterior, and returns the variable's own. Each comes from that of a sibling where
  /// it can, which is smaller than the clique.
  Table tell_children(std::int32_t variable) {
    constexpr std::ptrdiff_t kSiblingsToTry = 64;
    constexpr std::size_t kMostInputsToReread = 8;
    Bucket& bucket = buckets_[variable];
    const Scope clique = clique_of(variable);
    std::ranges::stable_sort(bucket.children, std::greater(),
                             [&](std::int32_t child) { return size_of(buckets_[child].message.scope); });
    std::optional<Table> product;
    std::vector<const Table*> known;
    const auto posterior_over = [&](const Scope& scope) {
      const auto end = known.rbegin() + std::min(kSiblingsToTry, std::ssize(known));
      const auto sibling = std::find_if(known.rbegin(), end, [&](const Table* table) {
        return std::ranges::includes(table->scope, scope, {}, by_position(), by_position());
      });
      if (sibling != end) return contract({**sibling}, (*sibling)->scope, scope);
      if (!product && !known.empty() && bucket.inputs.size() > kMostInputsToReread &&
          size_of(clique) <= Contraction::kLargestTerm)
        product = contract(bucket.inputs, clique, clique);
      return contract(product ? std::vector{*product} : bucket.inputs, clique, scope);
    };
    for (const std::int32_t child : bucket.children) {
      buckets_[child].posterior = posterior_over(buckets_[child].message.scope);
      known.push_back(&buckets_[child].posterior);
    }
    Table own = posterior_over({variable});
    if (product) release(*product);
    return own;
  }

  Table contract(const std::vector<Table>& inputs, const Scope& clique, const Scope& kept) {
    Contraction& contraction = tree_->contractions.emplace_back();
    Scope& axes = contraction.variables;
    std::ranges::set_difference(clique, kept, std::back_inserter(axes), {}, by_position(), by_position());
    contraction.summed = axes.size();
    axes.insert(axes.end(), kept.begin(), kept.end());
    for (const std::int32_t variable : axes) contraction.extents.push_back(extent(variable));
    contraction.terms.reserve(inputs.size());
    for (const Table& input : inputs) {
      Shape strides(axes.size());
      std::int64_t stride = 1;
      std::for_each(input.scope.rbegin(), input.scope.rend(), [&](std::int32_t variable) {
        strides[std::ranges::find(axes, variable) - axes.begin()] =
            std::exchange(stride, stride * extent(variable));
      });
      contraction.terms.push_back({input.space, input.offset, std::move(strides), input.divides});
    }
    contraction.result = take(size_of(kept));
    return {Space::work, contraction.result, kept};
  }

  std::int64_t take(std::int64_t size) {
    const auto hole = holes_.lower_bound(size);
    if (hole == holes_.end()) return std::exchange(tree_->work_size, tree_->work_size + size);
    const auto [room, offset] = *hole;
    holes_.erase(hole);
    if (room > size) holes_.emplace(room - size, offset + size);
    return offset;
  }

  void release(const Table& table) {
    if (table.space == Space::work) holes_.emplace(size_of(table.scope), table.offset);
  }

  JunctionTree* tree_;
  const FactorList* factors_;
  const Domains* domains_;
  std::span<const std::int32_t> order_;
  std::vector<std::int32_t> positions_;
  std::vector<Bucket> buckets_;
  std::vector<Table> roots_;
  std::multimap<std::int64_t, std::int64_t> holes_;  // from size to offset
};

}  // namespace

std::vector<std::int32_t> open_scope(const Factor& factor, const Domains& domains) {
  Scope scope;
  std::ranges::copy_if(factor.scope, std::back_inserter(scope),
                       [&](std::int32_t variable) { return domains.states[variable].size() > 1; });
  return scope;
}

JunctionTree::JunctionTree(const FactorList& factors, const Domains& domains,
                           std::span<const std::int32_t> order, std::int32_t visible, Task task) {
  Builder builder(*this, factors, domains, order);
  builder.fill_buckets(visible);
  builder.go_up(task != Task::pr);
  if (task == Task::mar) builder.go_down(visible);
}

}  // namespace plait::bp
