// float32 products in 16-bit integers. Each run of a row, and of a column, has a scale of its own, so nothing
// needs calibrating.
#pragma once

#include "backends/cpu/matmul.hpp"
#include "kernels/integer_gemm.hpp"

namespace plait::cpu {

/// Whether such products are quicker than float32 ones here.
inline bool can_round() { return integer_kernels().multiply_rounded != nullptr; }

class RoundedProduct {
 public:
  /// Adds a step that rounds `a`, whose rows are contiguous, in each run that has `least_rows`.
  RoundedProduct(const Matrices& a, Destination to, std::int64_t least_rows, PlanBuilder& builder);

  const IntegerKernels& kernels() const { return kernels_; }
  std::int64_t runs() const { return ceil_div(depth_, kRoundedRun); }
  Range depth_of(std::int64_t run) const {
    return {run * kRoundedRun, std::min(depth_, (run + 1) * kRoundedRun)};
  }

  /// Adds one run's products to `block`. The runs must come in order.
  void multiply(const Frame& frame, const Block& block, std::int64_t run, Rows<const std::byte> panels) const;

 private:
  IntegerKernels kernels_ = integer_kernels();
  Destination to_;
  std::int64_t rows_;
  std::int64_t depth_;
  // Both are by item, then run, then row.
  Address words_;
  Address steps_;
};

/// For constant weights that all of the batch share.
[[gnu::cold]] void lower_rounded_matmul(const Factors& factors, const ir::Bag& weights, PlanBuilder& builder);

}  // namespace plait::cpu
