// Tree ensembles, in both of the standard's encodings, as an ops::Forest.
#include <cmath>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "nn/onnx/ml/scores.hpp"
#include "ops/forest.hpp"

namespace plait::nn::onnx {
namespace {

using ops::Forest;
using Combine = ops::ForestVotes::Combine;
using Link = Forest::Link;

/// In the order of TreeEnsemble's codes.
enum class Mode : std::uint8_t { less_equal, less, greater_equal, greater, equal, not_equal, member, leaf };

struct Test {
  Mode mode;
  std::int64_t feature;
  double threshold;
  bool passes_nan;
  Link if_true;
  Link if_false;
};

/// Collects the parts of a Forest. The first splits are the file's, and those that some tests need besides
/// follow.
class ForestBuilder {
 public:
  ForestBuilder(DType dtype, std::size_t splits) : dtype_(dtype), splits_(splits) {}

  void set(Link split, Test test) {
    if (std::isnan(test.threshold)) fail("a tree has a threshold of NaN");
    // NaN is outside every interval, so a test that it passes is asked the other way round.
    if (test.passes_nan && test.mode == Mode::equal) {
      splits_[split] = {-HUGE_VAL, HUGE_VAL, test.feature, std::ssize(splits_), test.if_true};
      split = another();
    } else if (test.passes_nan || test.mode == Mode::not_equal) {
      constexpr std::array kOpposites = {Mode::greater,    Mode::greater_equal, Mode::less,
                                         Mode::less_equal, Mode::not_equal,     Mode::equal};
      test.mode = kOpposites.at(static_cast<std::size_t>(test.mode));
      std::swap(test.if_true, test.if_false);
    }
    const auto [low, high] = interval(test.mode, test.threshold);
    splits_[split] = {low, high, test.feature, test.if_true, test.if_false};
  }

  /// A further split, for `set`.
  Link another() {
    splits_.emplace_back();
    return std::ssize(splits_) - 1;
  }

  /// Begins a leaf, whose votes follow.
  Link add_leaf() const { return ~std::ssize(votes_); }
  void add_vote(std::int64_t target, double weight) {
    if (target < 0 || target > INT32_MAX) fail("a leaf votes for target {}", target);
    votes_.push_back({weight, static_cast<std::uint32_t>(target), 0});
  }
  /// A leaf with no votes gets one of `identity`, which changes nothing.
  void end_leaf(Link leaf, double identity) {
    if (leaf == add_leaf()) add_vote(0, identity);
    votes_.back().is_last = 1;
  }

  std::shared_ptr<const Forest> finish(std::int64_t targets, const std::vector<Link>& roots) const {
    return std::make_shared<Forest>(dtype_, targets, roots, splits_, votes_);
  }

 private:
  std::pair<double, double> interval(Mode mode, double threshold) const {
    const auto next = [&](double towards) -> double {
      return dtype_ == DType::float64
                 ? std::nextafter(threshold, towards)
                 : std::nextafter(static_cast<float>(threshold), static_cast<float>(towards));
    };
    constexpr std::pair kEmpty(1.0, 0.0);
    switch (mode) {
      case Mode::less_equal: return {-HUGE_VAL, threshold};
      case Mode::less: return threshold == -HUGE_VAL ? kEmpty : std::pair(-HUGE_VAL, next(-HUGE_VAL));
      case Mode::greater_equal: return {threshold, HUGE_VAL};
      case Mode::greater: return threshold == HUGE_VAL ? kEmpty : std::pair(next(HUGE_VAL), HUGE_VAL);
      default: return {threshold, threshold};
    }
  }

  DType dtype_;
  std::vector<Forest::Split> splits_;
  std::vector<Forest::Vote<double>> votes_;
};

/// An attribute with an entry for each of `count` nodes or votes. If it `is_optional`, it defaults to zeros.
template <class T>
std::vector<T> per_node(Node& node, const std::string& name, std::size_t count, bool is_optional = false) {
  if (is_optional && !find_vector(node, name)) return std::vector<T>(count);
  const std::string tensor = name + "_as_tensor";
  const Array values = get_vector(node, {name, tensor});
  if (std::cmp_not_equal(values.size(), count))
    fail("its {} has {} entries, not {}", name, values.size(), count);
  return to_vector<T>(values);
}

/// The type in which the trees compare and sum.
DType type_of_trees(Node& node, std::string_view thresholds) {
  const std::optional<Array> tensor = find_vector(node, thresholds);
  const bool is_wide =
      node.input(0).dtype() == DType::float64 || (tensor && tensor->dtype() == DType::float64);
  return is_wide ? DType::float64 : DType::float32;
}

Mode to_mode(std::string_view name) {
  constexpr std::array<std::string_view, 7> kNames = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                                      "BRANCH_EQ",  "BRANCH_NEQ", "LEAF"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("a tree has a node of the mode {:?}", name);
  return name == "LEAF" ? Mode::leaf : static_cast<Mode>(found - kNames.begin());
}

/// Finds the nodes of the older encoding, which go by the numbers of their tree and of themselves.
class NodeIndex {
 public:
  NodeIndex(const Shape& trees, const Shape& ids) {
    for (std::size_t i = 0; i < ids.size(); ++i)
      entries_.push_back({trees[i], ids[i], static_cast<std::int64_t>(i)});
    if (!std::ranges::is_sorted(entries_)) std::ranges::sort(entries_);
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const auto [tree, id, position] = entries_[i];
      if (i > 0 && entries_[i - 1][0] == tree && entries_[i - 1][1] == id)
        fail("tree {} has node {} twice", tree, id);
      if (const auto [start, is_new] = starts_.try_emplace(tree, i); is_new) roots_.push_back(position);
      roots_.back() = std::min(roots_.back(), position);
    }
  }

  /// The position of each tree's first node.
  const Shape& roots() const { return roots_; }

  std::int64_t position_of(std::int64_t tree, std::int64_t id) const {
    const auto is_at = [&](std::size_t i) {
      return i < entries_.size() && entries_[i][0] == tree && entries_[i][1] == id;
    };
    // A tree's nodes are usually numbered from 0, with no gaps.
    const auto start = starts_.find(tree);
    std::size_t found = start != starts_.end() ? start->second + static_cast<std::size_t>(id) : SIZE_MAX;
    if (!is_at(found)) found = std::ranges::lower_bound(entries_, Entry{tree, id, 0}) - entries_.begin();
    if (!is_at(found)) fail("tree {} has no node {}", tree, id);
    return entries_[found][2];
  }

 private:
  using Entry = std::array<std::int64_t, 3>;  // the tree, the node and its position
  std::vector<Entry> entries_;
  std::map<std::int64_t, std::size_t> starts_;
  Shape roots_;
};

/// The votes of the older encoding, whose attributes begin with `kind`.
struct Ballots {
  Ballots(Node& node, const std::string& kind)
      : targets(to_vector<std::int64_t>(get_vector(node, kind + "_ids"))),
        trees(per_node<std::int64_t>(node, kind + "_treeids", targets.size())),
        ids(per_node<std::int64_t>(node, kind + "_nodeids", targets.size())),
        weights(per_node<double>(node, kind + "_weights", targets.size())) {}

  Shape targets;
  Shape trees;
  Shape ids;
  std::vector<double> weights;
  bool counts_only_first = false;  ///< Of each leaf's votes.
};

std::shared_ptr<const Forest> read_numbered_trees(Node& node, const Ballots& ballots, std::int64_t targets,
                                                  Combine combine) {
  node.ignore("nodes_hitrates");
  node.ignore("nodes_hitrates_as_tensor");
  std::vector<Mode> modes;
  std::ranges::transform(node.get<std::vector<std::string>>("nodes_modes"), std::back_inserter(modes),
                         to_mode);
  const auto integers = [&](const std::string& name) {
    return per_node<std::int64_t>(node, name, modes.size());
  };
  const Shape trees = integers("nodes_treeids");
  const NodeIndex index(trees, integers("nodes_nodeids"));

  // Each node's votes are a linked list, in the file's order.
  Shape first_vote(modes.size(), -1);
  Shape next_vote(ballots.ids.size());
  for (std::int64_t i = std::ssize(next_vote) - 1; i >= 0; --i)
    next_vote[i] = std::exchange(first_vote[index.position_of(ballots.trees[i], ballots.ids[i])], i);

  ForestBuilder builder(type_of_trees(node, "nodes_values_as_tensor"),
                        modes.size() - std::ranges::count(modes, Mode::leaf));
  const double identity = ops::ForestVotes::identity(combine);
  std::vector<Link> links(modes.size());
  Link splits = 0;
  for (std::size_t i = 0; i < modes.size(); ++i) {
    links[i] = modes[i] == Mode::leaf ? builder.add_leaf() : splits++;
    if (modes[i] != Mode::leaf) continue;
    // A forest's leaf lists every class, though most get nothing.
    for (std::int64_t vote = first_vote[i]; vote >= 0; vote = next_vote[vote]) {
      if (ballots.weights[vote] != identity) builder.add_vote(ballots.targets[vote], ballots.weights[vote]);
      if (ballots.counts_only_first) break;
    }
    builder.end_leaf(links[i], identity);
  }

  const Shape features = integers("nodes_featureids");
  const Shape if_true = integers("nodes_truenodeids");
  const Shape if_false = integers("nodes_falsenodeids");
  const Shape passes_nan =
      per_node<std::int64_t>(node, "nodes_missing_value_tracks_true", modes.size(), true);
  const std::vector<double> thresholds = per_node<double>(node, "nodes_values", modes.size());
  for (std::size_t i = 0; i < modes.size(); ++i) {
    if (modes[i] == Mode::leaf) continue;
    builder.set(links[i], {modes[i], features[i], thresholds[i], passes_nan[i] != 0,
                           links[index.position_of(trees[i], if_true[i])],
                           links[index.position_of(trees[i], if_false[i])]});
  }
  std::vector<Link> roots;
  for (const std::int64_t position : index.roots()) roots.push_back(links[position]);
  return builder.finish(targets, roots);
}

/// TreeEnsemble's encoding, in which splits and leaves go by their positions.
std::shared_ptr<const Forest> read_listed_trees(Node& node) {
  node.ignore("nodes_hitrates");
  const Shape modes = to_vector<std::int64_t>(get_vector(node, "nodes_modes"));
  const auto integers = [&](const std::string& name) {
    return per_node<std::int64_t>(node, name, modes.size());
  };
  ForestBuilder builder(type_of_trees(node, "nodes_splits"), modes.size());
  const Shape targets = to_vector<std::int64_t>(get_vector(node, "leaf_targetids"));
  const std::vector<double> weights = per_node<double>(node, "leaf_weights", targets.size());
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const Link leaf = builder.add_leaf();
    builder.add_vote(targets[i], weights[i]);
    builder.end_leaf(leaf, 0);
  }

  const auto checked = [&](std::int64_t id, bool is_leaf) -> Link {
    if (id < 0 || id >= std::ssize(is_leaf ? targets : modes))
      fail("there is no {} {}", is_leaf ? "leaf" : "node", id);
    return is_leaf ? ~id : id;
  };
  const auto children = [&](const std::string& side) {
    std::vector<Link> links = integers("nodes_" + side + "nodeids");
    for (std::size_t i = 0; const std::int64_t is_leaf : integers("nodes_" + side + "leafs")) {
      links[i] = checked(links[i], is_leaf != 0);
      ++i;
    }
    return links;
  };
  const std::vector<Link> if_true = children("true");
  const std::vector<Link> if_false = children("false");
  const Shape features = integers("nodes_featureids");
  const Shape passes_nan =
      per_node<std::int64_t>(node, "nodes_missing_value_tracks_true", modes.size(), true);
  const std::vector<double> thresholds = per_node<double>(node, "nodes_splits", modes.size());
  const std::vector<double> members =
      to_vector<double>(find_vector(node, "membership_values").value_or(Array()));
  auto member = members.begin();
  for (Link i = 0; i < std::ssize(modes); ++i) {
    if (modes[i] < 0 || modes[i] > static_cast<int>(Mode::member))
      fail("a tree has a node of the mode {}", modes[i]);
    Test test{static_cast<Mode>(modes[i]), features[i], thresholds[i],
              passes_nan[i] != 0,          if_true[i],  if_false[i]};
    if (test.mode != Mode::member) {
      builder.set(i, test);
      continue;
    }
    // A set ends with NaN, and becomes a chain of tests for equality.
    const auto end = std::find_if(member, members.end(), [](double value) { return std::isnan(value); });
    if (end == member || end == members.end()) fail("membership_values lacks the set of node {}", i);
    test.mode = Mode::equal;
    for (Link split = i; member != end; split = test.if_false, test.passes_nan = false) {
      test.threshold = *member++;
      test.if_false = member == end ? if_false[i] : builder.another();
      builder.set(split, test);
    }
    ++member;
  }
  const auto roots = node.get<Shape>("tree_roots");
  for (const Link root : roots) checked(root, false);
  return builder.finish(node.get<std::int64_t>("n_targets"), roots);
}

struct Aggregate {
  Combine combine;
  bool averages = false;
};

/// [rows, targets], in the type of the trees.
Tensor aggregate_votes(Node& node, Program& program, const std::shared_ptr<const Forest>& forest,
                       Aggregate aggregate) {
  const auto op = std::make_shared<ops::ForestVotes>(forest, aggregate.combine);
  Tensor totals = graph::apply(program, op, {as_type(program, feature_rows(node), forest->dtype())});
  if (aggregate.averages) return div(program, totals, forest->trees());
  if (aggregate.combine == Combine::sum) return totals;
  return where(program, equal(program, totals, ops::ForestVotes::identity(aggregate.combine)), 0, totals);
}

/// Adds the base values. Targets past their end have none.
Tensor with_base_values(Node& node, Program& program, const Tensor& totals) {
  const std::optional<Array> tensor = find_vector(node, "base_values_as_tensor");
  const std::optional<Array> given = tensor ? tensor : find_vector(node, "base_values");
  node.ignore("base_values");
  if (!given) return totals;
  std::vector<double> base = to_vector<double>(*given);
  check_table(totals.dim(1));
  base.resize(totals.dim(1));
  return add(program, totals, node.constant(to_array(totals.dtype(), {totals.dim(1)}, base)));
}

Tensor tree_ensemble(Node& node, Program& program) {
  constexpr std::array<Aggregate, 4> kAggregates = {
      {{Combine::sum, true}, {Combine::sum}, {Combine::min}, {Combine::max}}};
  constexpr std::array kTransforms = {Transform::none, Transform::softmax, Transform::logistic,
                                      Transform::softmax_zero};
  const auto option = [&](std::string_view name, std::int64_t fallback) {
    const std::int64_t code = node.integer(name, fallback);
    if (code < 0 || code > 3) fail("{} {} is not supported", name, code);
    return static_cast<std::size_t>(code);
  };
  const auto forest = node.once<Forest>([&] { return read_listed_trees(node); });
  const Tensor totals =
      aggregate_votes(node, program, forest, kAggregates.at(option("aggregate_function", 1)));
  return as_type(program, transformed(program, totals, kTransforms.at(option("post_transform", 0))),
                 node.input(0).dtype());
}

Tensor tree_regressor(Node& node, Program& program) {
  constexpr std::array<Aggregate, 4> kAggregates = {
      {{Combine::sum}, {Combine::sum, true}, {Combine::min}, {Combine::max}}};
  const Aggregate aggregate =
      kAggregates.at(node.choice<std::size_t>("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}));
  const auto forest = node.once<Forest>([&] {
    const auto targets = node.get<std::int64_t>("n_targets");
    Ballots ballots(node, "target");
    // ONNX Runtime does so, and skl2onnx relies on it: it numbers a classifier's leaves once for each class.
    ballots.counts_only_first = targets == 1;
    return read_numbered_trees(node, ballots, targets, aggregate.combine);
  });
  const Tensor totals = with_base_values(node, program, aggregate_votes(node, program, forest, aggregate));
  return as_type(program, transformed(program, totals, post_transform(node)), DType::float32);
}

struct TreeClassifier {
  std::shared_ptr<const Forest> forest;
  /// Whether there are two classes, and the votes are the second's though they name the first.
  bool is_binary;
  bool has_negative_weights;
};

std::vector<Tensor> tree_classifier(Node& node, Program& program) {
  const auto classifier = node.once<TreeClassifier>([&] {
    const Ballots ballots(node, "class");
    const std::int64_t classes = class_labels(node).size();
    const bool is_binary = classes == 2 && std::ranges::max(ballots.targets) == 0;
    return std::make_shared<TreeClassifier>(
        TreeClassifier{read_numbered_trees(node, ballots, is_binary ? 1 : classes, Combine::sum), is_binary,
                       std::ranges::min(ballots.weights) < 0});
  });
  Transform transform = post_transform(node);
  Tensor scores =
      with_base_values(node, program, aggregate_votes(node, program, classifier->forest, {Combine::sum}));
  if (classifier->is_binary) {
    if (transform != Transform::logistic) transform = Transform::none;
    scores = both_scores(program, scores, transform == Transform::none && !classifier->has_negative_weights);
  }
  return {best_labels(node, program, scores),
          as_type(program, transformed(program, scores, transform), DType::float32)};
}

}  // namespace

Operators tree_operators() {
  return {
      {"ai.onnx.ml.TreeEnsemble", tree_ensemble},
      {"ai.onnx.ml.TreeEnsembleClassifier", tree_classifier},
      {"ai.onnx.ml.TreeEnsembleRegressor", tree_regressor},
  };
}

}  // namespace plait::nn::onnx
