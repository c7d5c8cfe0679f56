#include "ops/forest.hpp"

#include <cmath>
#include <ranges>

#include "base/fail.hpp"

namespace plait::ops {
namespace {

/// The splits, each before its children. A subtree's splits stay together, and so share cache lines.
std::vector<Forest::Link> parents_first(const std::vector<Forest::Split>& splits) {
  std::vector<std::uint32_t> parents(splits.size());
  for (const Forest::Split& split : splits) {
    for (const Forest::Link child : {split.inside, split.outside}) {
      if (child >= 0) ++parents[child];
    }
  }
  std::vector<Forest::Link> ready;
  for (Forest::Link i = std::ssize(splits) - 1; i >= 0; --i) {
    if (parents[i] == 0) ready.push_back(i);
  }
  std::vector<Forest::Link> order;
  while (!ready.empty()) {
    const Forest::Split& split = splits[order.emplace_back(ready.back())];
    ready.pop_back();
    for (const Forest::Link child : {split.outside, split.inside}) {
      if (child >= 0 && --parents[child] == 0) ready.push_back(child);
    }
  }
  if (order.size() != splits.size()) fail("a tree has a cycle");
  return order;
}

template <class Item>
std::span<Item> allocate_items(Array& bytes, std::size_t count) {
  bytes = Array::zeros(DType::uint8, {static_cast<std::int64_t>(count * sizeof(Item))});
  return {static_cast<Item*>(bytes.mutable_data()), count};
}

}  // namespace

Forest::Forest(DType dtype, std::int64_t targets, const std::vector<Link>& roots,
               const std::vector<Split>& splits, const std::vector<Vote<double>>& votes)
    : dtype_(dtype), targets_(targets) {
  const std::size_t count = roots.size() + 2 * splits.size();
  if (std::max(count, votes.size()) > INT32_MAX) fail("the trees are past the limit of {} nodes", INT32_MAX);
  if (roots.empty() || votes.empty() || votes.back().is_last == 0) fail("there are no trees");
  const auto check = [&](Link link) {
    if (link >= std::ssize(splits) || ~link >= std::ssize(votes)) fail("a tree names a node that it lacks");
  };
  std::ranges::for_each(roots, check);
  for (const Split& split : splits) {
    check(split.inside);
    check(split.outside);
    if (split.feature < 0 || split.feature >= INT32_MAX) fail("a tree tests feature {}", split.feature);
    features_ = std::max(features_, split.feature + 1);
  }
  for (const Vote<double>& vote : votes) {
    if (vote.target >= targets) fail("a leaf votes for target {} of {}", vote.target, targets);
  }

  const std::vector<Link> order = parents_first(splits);
  std::vector<std::uint32_t> first_child(splits.size());
  for (std::size_t next = roots.size(); const Link split : order)
    first_child[split] = std::exchange(next, next + 2);
  std::vector<std::uint32_t> heights(splits.size());
  const auto height = [&](Link link) { return link < 0 ? 0 : heights[link]; };
  for (const Link split : std::views::reverse(order))
    heights[split] = 1 + std::max(height(splits[split].inside), height(splits[split].outside));
  for (const Link root : roots) path_length_ += depths_.emplace_back(height(root));

  visit_wide_float(dtype, [&]<class T>() {
    const std::span nodes = allocate_items<Node<T>>(nodes_, count);
    const auto place = [&](std::uint32_t position, Link link) {
      Node<T>& node = nodes[position];
      if (link >= 0) {
        const Split& split = splits[link];
        node = {static_cast<T>(split.low), static_cast<T>(split.high),
                static_cast<std::uint32_t>(split.feature), first_child[link]};
      } else {
        node = {0, std::numeric_limits<T>::quiet_NaN(), 0, position - 1};
        store(&node.low, 0, static_cast<std::uint32_t>(~link));
      }
    };
    for (std::uint32_t tree = 0; tree < roots.size(); ++tree) place(tree, roots[tree]);
    for (std::size_t i = 0; i < splits.size(); ++i) {
      place(first_child[i], splits[i].inside);
      place(first_child[i] + 1, splits[i].outside);
    }
    std::ranges::transform(votes, allocate_items<Vote<T>>(votes_, votes.size()).begin(),
                           [](const Vote<double>& vote) {
                             return Vote<T>{static_cast<T>(vote.weight), vote.target, vote.is_last};
                           });
  });
}

Fields Forest::fields() const {
  return {{"dtype", dtype_}, {"trees", trees()}, {"targets", targets_}, {"nodes", nodes_}, {"votes", votes_}};
}

double ForestVotes::identity(Combine combine) {
  if (combine == Combine::sum) return 0;
  return combine == Combine::min ? HUGE_VAL : -HUGE_VAL;
}

std::vector<Type> ForestVotes::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  const auto& [dtype, shape] = operands[0];
  if (dtype != forest_->dtype() || shape.size() != 2 || shape[1] < forest_->features()) {
    fail("the trees need {} rows of at least {} features, not {} {}", forest_->dtype(), forest_->features(),
         dtype, shape);
  }
  return {{dtype, {shape[0], forest_->targets()}}};
}

double ForestVotes::flops(Types operands) const {
  return static_cast<double>(operands[0].shape[0]) * forest_->path_length();
}

void ForestVotes::evaluate(Views operands, Views results) const {
  visit_wide_float(forest_->dtype(), [&]<class T>() {
    const auto* nodes = static_cast<const Forest::Node<T>*>(forest_->nodes().data());
    const auto count = [&](std::int64_t row, const Forest::Vote<T>& vote) {
      const T total = get<T>(results[0], {row, vote.target});
      const T extreme =
          combine_ == Combine::min ? std::min(total, vote.weight) : std::max(total, vote.weight);
      put<T>(results[0], {row, vote.target}, combine_ == Combine::sum ? total + vote.weight : extreme);
    };
    for_each_index(results[0].layout->shape,
                   [&](const Index& index) { put<T>(results[0], index, identity(combine_)); });
    for_each_index(std::array{operands[0].layout->shape[0], forest_->trees()}, [&](const Index& index) {
      const Forest::Node<T>* node = nodes + index[1];
      while (!std::isnan(node->high))
        node = nodes + node->child(get<T>(operands[0], {index[0], node->feature}));
      const auto* vote = static_cast<const Forest::Vote<T>*>(forest_->votes().data()) + node->first_vote();
      for (count(index[0], *vote); vote->is_last == 0;) count(index[0], *++vote);
    });
  });
}

}  // namespace plait::ops
