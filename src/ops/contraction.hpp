// Exact inference, as contractions of tables of logarithms. All are float64, with a row for each case of a
// batch but for the graph's own tables.
#pragma once

#include "base/limits.hpp"
#include "ops/cases.hpp"
#include "ops/message_graph.hpp"

namespace plait::ops {

/// Multiplies tables, and sums or maximises the product over some of its axes.
struct Contraction {
  static constexpr std::int64_t kLargestTerm = limits::kEntriesOfTerm;
  /// Every axis but an only one has two or more positions, and the product is at most a term times one axis.
  static constexpr std::size_t kMostAxes = 32;

  /// The operands of the ops, in order.
  enum class Space : std::uint8_t { tables, unaries, work };

  struct Term {
    Space space;
    std::int64_t offset;
    Shape strides;  ///< A stride for each axis of the contraction.
    /// Whether it is a divisor, with zero over zero taken as zero.
    bool divides = false;
  };

  std::int64_t size() const;
  std::int64_t result_size() const;

  /// The extents of the axes. The summed axes come first. The rest are the result's, which is row-major.
  Shape extents;
  std::size_t summed = 0;
  std::vector<Term> terms;
  /// Where the result goes in the work, apart from all its terms.
  std::int64_t result = 0;
  /// For tracing back: what each axis stands for.
  std::vector<std::int32_t> variables{};
};

using Contractions = std::span<const Contraction>;

/// Contractions that an op views, and the object that keeps them alive.
struct ContractionList final : ir::Structure {
  ContractionList(Contractions list, std::shared_ptr<const void> list_owner)
      : items(list), owner(std::move(list_owner)) {}
  Fields fields() const override;

  Contractions items;
  std::shared_ptr<const void> owner;
};

/// Does contractions in order, in a tensor of work. The first such op makes that, and later ones update it.
/// (tables [1, size], unaries[, work]) -> (work)
class Contract final : public ir::Op {
 public:
  /// `owner` keeps the contractions alive.
  Contract(Contractions contractions, std::shared_ptr<const void> owner, Semiring semiring,
           std::int64_t work_size)
      : contractions_(contractions, std::move(owner)), semiring_(semiring), work_size_(work_size) {}

  Contractions contractions() const { return contractions_.items; }
  Semiring semiring() const { return semiring_; }

  std::string name() const override { return "contract"; }
  Fields fields() const override {
    return {{"contractions", contractions_}, {"semiring", semiring_}, {"work_size", work_size_}};
  }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_overwrite(std::size_t operand, std::size_t /*result*/) const override { return operand == 2; }
  void evaluate(Views operands, Views results) const override;

 private:
  ContractionList contractions_;
  Semiring semiring_;
  std::int64_t work_size_;
};

/// Goes back through contractions that have maximised over one variable or none, and finds its best state.
/// (tables, unaries, work) -> (an int64 state for each variable)
class TraceBack final : public ir::Op {
 public:
  TraceBack(Contractions contractions, std::shared_ptr<const void> owner)
      : contractions_(contractions, std::move(owner)) {}

  Contractions contractions() const { return contractions_.items; }

  std::string name() const override { return "trace-back"; }
  Fields fields() const override { return {{"contractions", contractions_}}; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  ContractionList contractions_;
};

}  // namespace plait::ops
