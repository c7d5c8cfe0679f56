#include "bp/junction_tree.hpp"

#include <numeric>

namespace plait::bp {

using ops::Contraction;

Scope TableProduct::open_scope(std::span<const std::int32_t> variables) const {
  Scope scope;
  scope.reserve(variables.size());
  std::ranges::copy_if(variables, std::back_inserter(scope),
                       [&](std::int32_t variable) { return extents[variable] > 1; });
  return scope;
}

Elimination TableProduct::find_order(const Effort& effort, std::int32_t kept) const {
  Neighbors neighbors(extents.size());
  for (const Table& table : tables) {
    for (const std::int32_t variable : table.scope)
      std::ranges::remove_copy(table.scope, std::back_inserter(neighbors[variable]), variable);
  }
  for (std::vector<std::int32_t>& own : neighbors) {
    std::ranges::sort(own);
    own.erase(std::unique(own.begin(), own.end()), own.end());
  }
  return find_elimination(neighbors, extents, effort, kept);
}

Value contract(const std::shared_ptr<const Contractions>& contractions, ops::Semiring semiring,
               const Value& tables, const Value& unaries, const std::string& progress) {
  // Progress is reported after about this many entries.
  constexpr std::int64_t kEntriesPerOp = 1 << 26;
  Script& script = tables.script();
  std::vector<Value> operands = {tables, unaries};
  for (ops::Contractions rest = contractions->list; !rest.empty();) {
    std::size_t count = 0;
    for (std::int64_t entries = 0; count < rest.size() && entries < kEntriesPerOp;)
      entries += rest[count++].size();
    const Value work =
        apply<ops::Contract>(operands, rest.first(count), contractions, semiring, contractions->work_size)[0];
    operands = {tables, unaries, work};
    rest = rest.subspan(count);
    if (!progress.empty()) send(script, script.constant(Array::zeros(DType::float64, {2})), progress);
  }
  return operands[2];
}

JunctionTree::JunctionTree(TableProduct product, std::vector<std::int32_t> order, bool keeps_messages)
    : extents_(std::move(product.extents)),
      order_(std::move(order)),
      keeps_messages_(keeps_messages),
      positions_(extents_.size()),
      buckets_(extents_.size()) {
  std::iota(positions_.begin(), positions_.end(), static_cast<std::int32_t>(order_.size()));
  for (std::int32_t i = 0; i < std::ssize(order_); ++i) positions_[order_[i]] = i;
  contractions_->list.reserve(order_.size() + 1);
  for (Table& table : product.tables) hand_on(std::move(table));

  for (const std::int32_t variable : order_) {
    Bucket& bucket = buckets_[variable];
    const Scope clique = clique_of(variable);
    merge_small_inputs(bucket, size_of(clique));
    Table message = contract(bucket.inputs, clique, {clique.begin() + 1, clique.end()});
    if (keeps_messages) {
      if (!message.scope.empty()) buckets_[message.scope[0]].children.push_back(variable);
      bucket.message = message;
    } else {
      for (const Table& input : bucket.inputs) release(input);
    }
    hand_on(std::move(message));
  }
}

Table JunctionTree::remainder() {
  Scope kept(extents_.size() - order_.size());
  std::iota(kept.begin(), kept.end(), 0);
  std::erase_if(kept, [&](std::int32_t variable) { return extents_[variable] == 1; });
  return contract(rest_, kept, kept);
}

std::vector<std::int64_t> JunctionTree::marginals(std::span<const Scope> scopes) {
  std::vector<std::int64_t> offsets(scopes.size(), contract({}, {}, {}).offset);
  std::vector<std::vector<std::size_t>> asked(buckets_.size());
  for (std::size_t i = 0; i < scopes.size(); ++i) {
    if (!scopes[i].empty()) asked[std::ranges::min(scopes[i], {}, by_position())].push_back(i);
  }
  std::for_each(order_.rbegin(), order_.rend(), [&](std::int32_t variable) {
    Bucket& bucket = buckets_[variable];
    if (!bucket.message.scope.empty()) {
      bucket.message.divides = true;
      bucket.inputs.insert(bucket.inputs.end(), {bucket.message, bucket.posterior});
    }
    std::vector<Scope> wanted;
    wanted.reserve(bucket.children.size() + asked[variable].size());
    for (const std::int32_t child : bucket.children) wanted.push_back(buckets_[child].message.scope);
    for (const std::size_t i : asked[variable]) wanted.push_back(joined({}, scopes[i]));
    std::vector<Table> tables = posteriors(variable, wanted);
    for (std::size_t i = 0; i < bucket.children.size(); ++i)
      buckets_[bucket.children[i]].posterior = tables[i];

    // All the tables of a bucket have one sum, and the smallest gives it most cheaply.
    if (const std::span own = std::span(tables).last(asked[variable].size()); !own.empty()) {
      const Table& smallest =
          *std::ranges::min_element(own, {}, [&](const Table& table) { return size_of(table.scope); });
      Table total = contract({smallest}, smallest.scope, {});
      total.divides = true;
      for (std::size_t i = 0; i < own.size(); ++i) {
        const std::size_t number = asked[variable][i];
        offsets[number] = contract({own[i], total}, own[i].scope, scopes[number]).offset;
        release(own[i]);
      }
      release(total);
    }
    if (!bucket.message.scope.empty()) {
      release(bucket.message);
      release(bucket.posterior);
    }
    bucket.inputs = std::vector<Table>();
  });
  return offsets;
}

std::vector<Table> JunctionTree::cliques() {
  std::vector<Table> cliques;
  std::for_each(order_.rbegin(), order_.rend(), [&](std::int32_t variable) {
    Scope scope = buckets_[variable].message.scope;
    scope.push_back(variable);
    cliques.push_back(contract(buckets_[variable].inputs, scope, scope));
  });
  return cliques;
}

std::int64_t JunctionTree::size_of(const Scope& scope) const {
  return std::transform_reduce(scope.begin(), scope.end(), std::int64_t{1}, std::multiplies(),
                               [&](std::int32_t variable) { return extents_[variable]; });
}

Scope JunctionTree::joined(Scope scope, const Scope& more) const {
  scope.reserve(scope.size() + more.size());
  for (const std::int32_t variable : more) {
    const auto place = std::ranges::lower_bound(scope, positions_[variable], {}, by_position());
    if (place == scope.end() || *place != variable) scope.insert(place, variable);
  }
  return scope;
}

Scope JunctionTree::clique_of(std::int32_t variable) const {
  Scope clique;
  clique.reserve(Contraction::kMostAxes);
  clique.push_back(variable);
  for (const Table& input : buckets_[variable].inputs) clique = joined(std::move(clique), input.scope);
  return clique;
}

void JunctionTree::hand_on(Table table) {
  const auto first = std::ranges::min_element(table.scope, {}, by_position());
  const bool has_bucket = first != table.scope.end() && positions_[*first] < std::ssize(order_);
  (has_bucket ? buckets_[*first].inputs : rest_).push_back(std::move(table));
}

/// Each input is read once for each entry of the clique, so those whose product is far smaller than that
/// are multiplied beforehand.
void JunctionTree::merge_small_inputs(Bucket& bucket, std::int64_t clique_size) {
  constexpr std::int64_t kLeastSaving = 16;
  constexpr std::int64_t kLeastWorthwhile = 256;  // planning a contraction takes as long as these entries do
  if (clique_size < kLeastWorthwhile) return;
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
    bucket.inputs.push_back(parts.size() > 1 ? contract(parts, scope, scope) : std::move(parts[0]));
    if (parts.size() > 1 && !keeps_messages_)
      std::ranges::for_each(parts, [&](const Table& part) { release(part); });
  }
}

/// The bucket's posterior over each of `scopes`. Each comes from a larger one of them where it can, which is
/// smaller than the clique.
std::vector<Table> JunctionTree::posteriors(std::int32_t variable, const std::vector<Scope>& scopes) {
  constexpr std::ptrdiff_t kSiblingsToTry = 64;
  constexpr std::size_t kMostInputsToReread = 8;
  const Bucket& bucket = buckets_[variable];
  const Scope clique = clique_of(variable);
  std::vector<std::size_t> largest_first(scopes.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater(), [&](std::size_t i) { return size_of(scopes[i]); });

  std::vector<Table> tables(scopes.size());
  std::optional<Table> product;
  for (auto next = largest_first.begin(); next != largest_first.end(); ++next) {
    const Scope& scope = scopes[*next];
    const auto known = std::reverse_iterator(next);
    const auto end = known + std::min(kSiblingsToTry, next - largest_first.begin());
    const auto sibling = std::find_if(known, end, [&](std::size_t i) {
      return std::ranges::includes(scopes[i], scope, {}, by_position(), by_position());
    });
    if (sibling != end) {
      tables[*next] = contract({tables[*sibling]}, scopes[*sibling], scope);
      continue;
    }
    if (!product && known != end && bucket.inputs.size() > kMostInputsToReread &&
        size_of(clique) <= Contraction::kLargestTerm)
      product = contract(bucket.inputs, clique, clique);
    tables[*next] = contract(product ? std::vector{*product} : bucket.inputs, clique, scope);
  }
  if (product) release(*product);
  return tables;
}

Table JunctionTree::contract(const std::vector<Table>& inputs, const Scope& clique, Scope kept) {
  Contraction& contraction = contractions_->list.emplace_back();
  Scope& axes = contraction.variables;
  axes.reserve(clique.size());
  std::ranges::copy_if(clique, std::back_inserter(axes), [&](std::int32_t variable) {
    return std::ranges::find(kept, variable) == kept.end();
  });
  contraction.summed = axes.size();
  axes.insert(axes.end(), kept.begin(), kept.end());
  contraction.extents.reserve(axes.size());
  for (const std::int32_t variable : axes) contraction.extents.push_back(extents_[variable]);
  contraction.terms.reserve(inputs.size());
  for (const Table& input : inputs) {
    Shape strides(axes.size());
    std::int64_t stride = 1;
    std::for_each(input.scope.rbegin(), input.scope.rend(), [&](std::int32_t variable) {
      strides[std::ranges::find(axes, variable) - axes.begin()] =
          std::exchange(stride, stride * extents_[variable]);
    });
    contraction.terms.push_back({input.space, input.offset, std::move(strides), input.divides});
  }

  const std::int64_t size = size_of(kept);
  if (const auto hole = holes_.lower_bound(size); hole != holes_.end()) {
    const auto [room, offset] = *hole;
    holes_.erase(hole);
    if (room > size) holes_.emplace(room - size, offset + size);
    contraction.result = offset;
  } else {
    contraction.result = std::exchange(contractions_->work_size, contractions_->work_size + size);
  }
  return {Contraction::Space::work, contraction.result, std::move(kept)};
}

void JunctionTree::release(const Table& table) {
  if (table.space == Contraction::Space::work) holes_.emplace(size_of(table.scope), table.offset);
}

}  // namespace plait::bp
