// A network whose shapes depend on its data runs as several plans. A Stage is one of them, and Exports
// carries values from one to the next.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/plan_cache.hpp"
#include "nn/network.hpp"
#include "nn/onnx/scope.hpp"

namespace plait::nn::onnx {

/// A list that shares its items with those that it has been extended to, so that appending copies nothing.
class ArrayList {
 public:
  explicit ArrayList(std::vector<Array> items)
      : size_(items.size()), items_(std::make_shared<std::vector<Array>>(std::move(items))) {}

  std::size_t size() const { return size_; }
  const Array* begin() const { return items_->data(); }
  const Array* end() const { return begin() + size_; }
  const Array& operator[](std::size_t index) const { return (*items_)[index]; }

  /// A list that shares nothing with this one but the arrays' elements.
  ArrayList unshared() const { return ArrayList({begin(), end()}); }

  /// This list and then `item`. No other thread may be using a list that shares its items.
  ArrayList extended(Array item) const {
    ArrayList longer = items_->size() == size_ ? *this : unshared();
    longer.items_->push_back(std::move(item));
    ++longer.size_;
    return longer;
  }

 private:
  std::size_t size_;
  std::shared_ptr<std::vector<Array>> items_;
};

/// A GraphValue that has been computed.
struct Computed {
  ArrayList arrays;  ///< There is one, unless it is a sequence.
  bool is_sequence = false;
  /// Whether it follows from constants and shapes alone. Plans then have it as a constant. Only such values
  /// are shared between runs.
  bool is_fixed = false;
};

/// What each Slot holds in one run. Null until it is computed.
using SlotValues = std::vector<std::shared_ptr<const Computed>>;

/// `computed` as constants of `graph`.
GraphValue as_constant(Graph& graph, const Computed& computed);

/// The elements of `value`, worked out now, if it depends on no input or variable.
std::optional<Computed> compute_now(const GraphValue& value);

/// Whether `value` is no larger than a list of extents or pads, so that a plan's key can hold it.
bool is_short(const GraphValue& value);

/// The values that a plan passes to later steps.
class Exports {
 public:
  /// Makes the value that `slot` has in `scope` an output of the graph, unless it is short and known already.
  void add(Scope& scope, Slot slot);
  /// Puts them all in `slots`, given the outputs of a run of the plan.
  void store(const NamedArrays& outputs, SlotValues& slots) const;

 private:
  struct Output {
    Slot slot;
    std::size_t count;
    bool is_sequence;
  };
  std::vector<Output> outputs_;
  std::vector<std::pair<Slot, std::shared_ptr<const Computed>>> known_;
};

/// Consecutive steps, compiled for the shapes of what they read.
class Stage : public graph::PlanCache::Entry {
 public:
  /// Takes as many of `steps` as one plan can do, which may be none. `wanted` are read after the last of
  /// them.
  Stage(std::span<const ScheduledNode* const> steps, const std::vector<Slot>& wanted, int opset,
        const SlotValues& slots, const Compiler& compiler);

  std::size_t length() const { return length_; }
  bool fits(const SlotValues& slots) const;
  void run(SlotValues& slots, graph::PlanCache& plans);

 private:
  /// What the plan assumes of a value that it reads.
  struct Import {
    Slot slot;
    bool is_sequence;
    std::vector<TensorInfo> inputs;         // if it is not fixed
    std::shared_ptr<const Computed> fixed;  // otherwise

    bool fits(const Computed& computed) const;
  };

  void import(Scope& scope, Slot slot, const SlotValues& slots);

  std::size_t length_ = 0;
  std::vector<Import> imports_;
  Exports exports_;
};

}  // namespace plait::nn::onnx
