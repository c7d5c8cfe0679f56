// Ops on sparse matrices. The op holds the pattern, and the values are an operand, so they can change.
#pragma once

#include <memory>
#include <vector>

#include "ops/reference.hpp"
#include "ops/sliced_pattern.hpp"

namespace plait::ops {

/// The matrix whose slots hold the first operand, times the second: a vector, or a block [cols, k].
///
/// The third operand, the *repeats*, has an int32 for each slice: how many steps earlier the same values lie,
/// or 0. It changes no result. A back end may read the values there, where a cache is likely to have them.
class SparseProduct final : public ir::Op {
 public:
  static constexpr int kOperands = 3;

  explicit SparseProduct(std::shared_ptr<const SlicedPattern> pattern) : pattern_(std::move(pattern)) {}

  const std::shared_ptr<const SlicedPattern>& pattern() const { return pattern_; }

  /// One element of the result. `rows` is the block that has `row`.
  static double element(const SlicedPattern::Rows& rows, Views operands, std::int64_t row,
                        std::int64_t k = 0);

  std::string name() const override { return "sparse product"; }
  Fields fields() const override { return {{"pattern", *pattern_}}; }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  void evaluate(Views operands, Views results) const override;

 private:
  std::shared_ptr<const SlicedPattern> pattern_;
};

/// Block compressed sparse rows (BSR): each entry is a small dense block.
struct BlockPattern final : ir::Structure {
  /// So many numbers follow the last block, so that a column of any block can be loaded as a whole vector.
  static constexpr int kPadding = 8;

  BlockPattern(const CsrPattern& blocks, int block_height, int block_width)
      : height(block_height),
        width(block_width),
        cols(blocks.cols),
        starts(blocks.starts.begin(), blocks.starts.end()),
        columns(blocks.columns.begin(), blocks.columns.end()) {}

  std::int64_t rows() const { return std::ssize(starts) - 1; }
  std::int64_t value_count() const { return std::ssize(columns) * height * width + kPadding; }
  ir::Fields fields() const override;

  int height;
  int width;
  std::int64_t cols;
  std::vector<std::int64_t> starts;
  std::vector<std::int32_t> columns;
};

/// The matrix whose blocks, each in column-major order, are the first operand, times the vector that is the
/// second.
class BlockProduct final : public ir::Op {
 public:
  explicit BlockProduct(std::shared_ptr<const BlockPattern> pattern) : pattern_(std::move(pattern)) {}

  const std::shared_ptr<const BlockPattern>& pattern() const { return pattern_; }

  std::string name() const override { return "block sparse product"; }
  Fields fields() const override { return {{"pattern", *pattern_}}; }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types /*operands*/) const override { return 2 * static_cast<double>(pattern_->value_count()); }
  bool can_fail() const override { return false; }
  void evaluate(Views operands, Views results) const override;

 private:
  std::shared_ptr<const BlockPattern> pattern_;
};

}  // namespace plait::ops
