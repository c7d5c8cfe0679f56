// Sparse products and fused loops over vectors. A short row has a work-item, a longer one a team, and a very
// long one a warp for each of its pieces.
#include "backends/gpu/lowering/sparse.hpp"

#include <fmt/format.h>

#include "backends/gpu/lowering/elementwise.hpp"
#include "backends/gpu/lowering/sliced_tables.hpp"

namespace plait::gpu {
namespace {

using ops::SlicedPattern;

/// Returns how many work-items share a row. The longest row should take no longer than a work-item's fair
/// share of the whole matrix, or a few steps.
std::int64_t team_for_rows(const SlicedPattern& pattern, const Lowering& gpu) {
  constexpr std::int64_t kFewSteps = 16;
  const std::int64_t steps =
      std::max(kFewSteps, 2 * pattern.first_long_slot() / (gpu.groups_to_fill() * kGroupSize));
  const std::int64_t longest = std::ranges::max(pattern.slices, {}, &SlicedPattern::Slice::steps).steps;
  if (longest <= steps) return 1;
  // A slice has 8 rows, so teams of 4 fill a warp, and teams of 32 fill a group.
  return longest <= 8 * steps ? 4 : 32;
}

/// The operands of a product, once the pieces of its long rows have been multiplied.
class PreparedProduct {
 public:
  PreparedProduct(const ir::Instr& instr, const ops::SparseProduct& op, Lowering& gpu)
      : gpu_(&gpu),
        pattern_(op.pattern()),
        slots_(gpu.row_major(instr.operand(0))),
        x_(gpu.row_major(instr.operand(1))),
        repeats_(gpu.row_major(instr.operand(2))) {
    if (!pattern_->pieces.empty()) multiply_pieces();
  }

  std::int64_t width() const { return x_.layout.shape.size() > 1 ? x_.layout.shape[1] : 1; }
  DType dtype() const { return slots_.dtype; }
  const SlicedPattern& pattern() const { return *pattern_; }
  /// Returns the share of the instruction's work that is left after the long rows.
  double share() const { return share_; }

  Kernel kernel(const std::string& name) const {
    Kernel kernel("sparse.cl", name);
    pass_pattern(kernel, pattern_, *gpu_).type("T", slots_.dtype);
    return kernel.pass("slots", slots_)
        .pass("repeats", repeats_)
        .pass("x", x_)
        .pass("piece_sums", piece_sums_);
  }

 private:
  void multiply_pieces() {
    constexpr std::int64_t kPieceTeam = 32;
    const std::int64_t count = std::ssize(pattern_->pieces) * width();
    piece_sums_ = gpu_->scratch(count * size_of(slots_.dtype));
    share_ = static_cast<double>(pattern_->first_long_slot()) / static_cast<double>(pattern_->slot_count());
    Kernel pieces("sparse.cl", "long_rows");
    pieces.type("T", slots_.dtype)
        .define("PIECE_TEAM", kPieceTeam)
        .pass("pieces", pieces_of(pattern_, *gpu_))
        .pass("columns",
              gpu_->table(pattern_, "long columns", [&] { return std::span(pattern_->long_columns); }))
        .pass("slots", slots_)
        .pass("first_slot", pattern_->first_long_slot())
        .pass("x", x_)
        .pass("sums", piece_sums_)
        .pass("count", count);
    if (width() == 1) {
      pieces.fix("width", 1);
    } else {
      pieces.pass("width", width());
    }
    gpu_->add("sparse long rows", pieces.launch_over(count * kPieceTeam), 1 - share_);
  }

  Lowering* gpu_;
  SharedPattern pattern_;
  Placed slots_;
  Placed x_;
  Placed repeats_;
  Pointer piece_sums_;
  double share_ = 1;
};

/// A product with a vector, and an expression whose value 0 that is. Its reductions are sums.
void add_product_sweep(const PreparedProduct& product, const Expression& expression, Lowering& gpu) {
  const SlicedPattern& pattern = product.pattern();
  const std::int64_t team = team_for_rows(pattern, gpu);
  const std::int64_t passes = divide_up(pattern.rows, kGroupSize / team);
  // Each group pays for combining its sums, so there are few groups, but enough to balance rows of uneven
  // lengths.
  const std::int64_t groups = expression.op->axis() ? std::min(passes, 4 * gpu.groups_to_fill()) : passes;
  Kernel kernel = product.kernel("product_sweep");
  kernel.pass("count", pattern.rows).fix("team", team).fix("has_pieces", pattern.pieces.empty() ? 0 : 1);
  const Expression first = with_partial_totals(expression, groups, gpu);
  write_expression(kernel, first, product.dtype());
  gpu.add(expression.name, kernel.reach(2 * passes * kGroupSize).launch(groups), product.share());
  if (groups > 1) add_totals(first, expression, gpu);
}

void lower_sparse_product(const ir::Instr& instr, const ops::SparseProduct& op, Lowering& gpu) {
  const PreparedProduct product(instr, op, gpu);
  write_densely(instr.result(), gpu, [&](const Placed& y) {
    if (product.width() == 1) {
      const ops::Elementwise itself(1, {}, {{0}});
      return add_product_sweep(
          product, {&itself, op.name(), {}, {y.with(Layout{{y.layout.size()}, {1}, y.layout.offset})}}, gpu);
    }
    Kernel kernel = product.kernel("block_product");
    kernel.pass("y", y).pass("count", y.layout.size()).pass("width", product.width());
    gpu.add(op.name(), kernel.launch_over(y.layout.size()), product.share());
  });
}

void lower_block_product(const ir::Instr& instr, const ops::BlockProduct& op, Lowering& gpu) {
  const std::shared_ptr<const ops::BlockPattern>& pattern = op.pattern();
  Kernel kernel("sparse.cl", "bsr_product");
  kernel.type("T", instr.result().dtype())
      .pass("starts", gpu.table(pattern, "starts", [&] { return std::span(pattern->starts); }))
      .pass("columns", gpu.table(pattern, "columns", [&] { return std::span(pattern->columns); }))
      .pass("values", gpu.row_major(instr.operand(0)))
      .pass("x", gpu.row_major(instr.operand(1)))
      .fix("height", pattern->height)
      .fix("width", pattern->width);
  write_densely(instr.result(), gpu, [&](const Placed& y) {
    kernel.pass("y", y).pass("count", y.layout.size());
    gpu.add(op.name(), kernel.launch_over(y.layout.size()));
  });
}

}  // namespace

bool lower_sparse(const ir::Instr& instr, Lowering& gpu) {
  const auto with = [&]<class Op>(void (*lower)(const ir::Instr&, const Op&, Lowering&)) {
    const Op* op = ops::op_of<Op>(instr);
    if (op != nullptr) lower(instr, *op, gpu);
    return op != nullptr;
  };
  if (const auto* op = ops::op_of<ops::Elementwise>(instr); op != nullptr && op->product() != nullptr) {
    add_product_sweep(PreparedProduct(instr, *op->product(), gpu), expression_of(instr, *op, gpu), gpu);
    return true;
  }
  return with(lower_sparse_product) || with(lower_block_product) || with(lower_triangular_solve);
}

}  // namespace plait::gpu
