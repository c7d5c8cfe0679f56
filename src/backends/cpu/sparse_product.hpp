#pragma once

#include "backends/cpu/lowerings.hpp"
#include "kernels/sparse.hpp"
#include "ops/sparse.hpp"
#include "ops/triangular.hpp"

namespace plait::cpu {

/// Adds whatever steps must come before the blocks of a sparse product, which the caller then splits into
/// tasks.
template <class T>
class BlockedProduct {
 public:
  /// The product's operands are the first of `instr`.
  BlockedProduct(const ir::Instr& instr, const ops::SparseProduct& op, PlanBuilder& builder);

  /// The share of the instruction's work that is left for the blocks.
  double share() const { return share_; }

  /// Blocks are split into tasks of equal work: task i has [bounds[i], bounds[i + 1]).
  std::vector<std::int64_t> task_bounds(const PlanBuilder& builder, double more_cycles_per_row) const;

  /// `y` is the block's first row.
  void multiply(const Frame& frame, std::int64_t block, Rows<T> y) const {
    if (is_vector())
      return kernels_.block_times_vector(matrix(frame), block, x(frame).data, frame.at<T>(sums_), y.data);
    kernels_.block_times_rows(matrix(frame), block, x(frame), width_, {frame.at<T>(sums_), width_}, y);
  }

 private:
  bool is_vector() const { return width_ == 1; }
  SparseMatrix<T> matrix(const Frame& frame) const {
    return {pattern_.get(), frame.at<T>(slots_), frame.at<std::int32_t>(repeats_), scattered_far_,
            scattered_long_};
  }
  Rows<const T> x(const Frame& frame) const { return {frame.at<T>(x_), width_}; }
  void add_pieces_step(PlanBuilder& builder);

  std::shared_ptr<const ops::SlicedPattern> pattern_;
  SparseKernels<T> kernels_ = pick<T>(sparse_kernels());
  std::int64_t width_;
  Address slots_;
  Address x_;
  Address repeats_;
  std::int64_t scattered_far_;
  std::int64_t scattered_long_;
  Address sums_;  // of the pieces
  double share_ = 1;
};

/// `object`, or a copy of it, in row-major order with no gaps.
Placed place_densely(PlanBuilder& builder, const ir::Object& object);

[[gnu::cold]] void lower_sparse_product(const ir::Instr& instr, const ops::SparseProduct& op,
                                        PlanBuilder& builder);
[[gnu::cold]] void lower_block_product(const ir::Instr& instr, const ops::BlockProduct& op,
                                       PlanBuilder& builder);
[[gnu::cold]] void lower_triangular_solve(const ir::Instr& instr, const ops::TriangularSolve& op,
                                          PlanBuilder& builder);

}  // namespace plait::cpu
