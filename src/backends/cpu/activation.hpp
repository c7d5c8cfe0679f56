// A product's activation works in place on each finished block of the result, while that is in the cache.
#pragma once

#include <functional>

#include "backends/cpu/lowerings.hpp"

namespace plait::cpu {

/// Part of one of a batch of matrices.
struct Block {
  std::int64_t item;
  Range rows;
  Range columns;
};

struct Activation {
  /// `slot_shift` is as in ops::Separable.
  Activation(const ir::Instr& instr, const ops::Epilogue& epilogue, const Placed& result,
             PlanBuilder& builder, std::size_t slot_shift = 0);

  using Visit = std::function<void(const Block&)>;
  /// Visits each Block that a task has finished.
  using Blocks = std::function<void(const Frame& frame, std::int64_t task, const Visit& visit)>;

  /// Has the tasks of `step` activate their blocks. The last two axes of the tensors must be the rows and the
  /// columns. Unless the lengths decide the tasks, a block has at most `most_columns`; and if that is all the
  /// columns, every block must have them all.
  runtime::Step after(runtime::Step step, std::int64_t most_columns, Blocks blocks) const;

  /// Adds a step that activates the whole result.
  void add_step(PlanBuilder& builder) const;

  std::shared_ptr<const ops::Elementwise> op;  ///< Null if there is nothing to do.
  std::vector<Placed> tensors;                 ///< The result, and then the other operands.
};

}  // namespace plait::cpu
