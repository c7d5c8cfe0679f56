// Ensembles of decision trees.
#pragma once

#include <memory>
#include <vector>

#include "ops/reference.hpp"

namespace plait::ops {

/// Trees in a form that is walked without a branch: every test asks whether a feature lies in an interval, a
/// node's two children are neighbours, and a leaf leads to itself.
class Forest final : public ir::Structure {
 public:
  /// The position of a Split, or the complement of that of a leaf's first Vote.
  using Link = std::int64_t;

  /// NaN is outside every interval. Splits may share their children.
  struct Split {
    double low;
    double high;
    std::int64_t feature;
    Link inside;
    Link outside;
  };

  template <class T>
  struct Vote {
    T weight;
    std::uint32_t target;
    std::uint32_t is_last;  ///< Of its leaf, which has at least one.
  };

  template <class T>
  struct Node {
    T low;   ///< A leaf has the position of its first Vote in these bytes.
    T high;  ///< NaN in a leaf.
    std::uint32_t feature;
    std::uint32_t inside;  ///< The other child follows it.

    std::uint32_t child(T value) const {
      return inside + 1 - static_cast<std::uint32_t>((value >= low) & (value <= high));
    }
    std::uint32_t first_vote() const { return load<std::uint32_t>(&low); }
  };

  /// `dtype` is float32 or float64. Refuses a cycle, and a link or target that is out of range.
  Forest(DType dtype, std::int64_t targets, const std::vector<Link>& roots, const std::vector<Split>& splits,
         const std::vector<Vote<double>>& votes);

  DType dtype() const { return dtype_; }
  std::int64_t targets() const { return targets_; }
  /// The least number that a row must have.
  std::int64_t features() const { return features_; }
  std::int64_t trees() const { return std::ssize(depths_); }
  /// For each tree, the most splits on a path.
  const std::vector<std::uint32_t>& depths() const { return depths_; }
  /// The most splits that a row can meet in all the trees.
  double path_length() const { return path_length_; }

  /// The bytes of the Nodes, which begin with the roots.
  const Array& nodes() const { return nodes_; }
  /// The bytes of the Votes.
  const Array& votes() const { return votes_; }

  Fields fields() const override;

 private:
  DType dtype_;
  std::int64_t targets_;
  std::int64_t features_ = 1;
  double path_length_ = 0;
  std::vector<std::uint32_t> depths_;
  Array nodes_;
  Array votes_;
};

/// For each row of [rows, features], combines the votes of the leaves that it reaches, into [rows, targets].
/// Every device takes the trees in order, in the type of the result, so a tie falls the same way on all.
class ForestVotes final : public ir::Op {
 public:
  enum class Combine : std::uint8_t { sum, min, max };

  ForestVotes(std::shared_ptr<const Forest> forest, Combine combine)
      : forest_(std::move(forest)), combine_(combine) {}

  const std::shared_ptr<const Forest>& forest() const { return forest_; }
  Combine combine() const { return combine_; }
  /// The result for a target that gets no vote.
  static double identity(Combine combine);

  std::string name() const override { return "forest"; }
  Fields fields() const override {
    return {{"forest", *forest_}, {"combine", static_cast<int>(combine_), 0}};
  }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  void evaluate(Views operands, Views results) const override;

 private:
  std::shared_ptr<const Forest> forest_;
  Combine combine_;
};

}  // namespace plait::ops
