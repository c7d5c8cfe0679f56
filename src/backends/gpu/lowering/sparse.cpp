// Sparse products and fused loops over vectors. A short row has a work-item, a longer one a team, and a very
// long one a warp for each of its pieces.
#include "backends/gpu/lowering/sparse.hpp"

#include <fmt/format.h>

#include <array>

#include "backends/gpu/lowering/elementwise.hpp"
#include "backends/gpu/lowering/sliced_tables.hpp"

namespace plait::gpu {
namespace {

using ops::SlicedPattern;

/// Gives the rows of each slice, whose lengths are alike, a team of work-items. A group takes a *pass* at a
/// time: some slices whose teams have one size.
class RowTeams {
 public:
  RowTeams(const SharedPattern& pattern, const Lowering& gpu) : pattern_(pattern) {
    // A work-item should take no longer than its fair share of the whole matrix, nor far longer than its
    // neighbours, unless that is only a few steps.
    constexpr std::int64_t kFewSteps = 16;
    const std::int64_t slots = pattern->first_long_slot();
    const std::int64_t share = slots / (gpu.groups_to_fill() * kGroupSize);
    most_steps_ =
        std::max(kFewSteps, std::min(2 * share, 4 * slots / std::max<std::int64_t>(pattern->rows, 1)));
    std::array<std::int64_t, kTeams.size()> counts{};
    for (const SlicedPattern::Slice& slice : pattern->slices) ++counts[kind_of(slice)];
    for (std::size_t kind = 0; kind < kTeams.size(); ++kind) {
      passes_ += divide_up(counts[kind], slices_in_pass(kind));
      if (counts[kind] == std::ssize(pattern->slices)) only_team_ = kTeams[kind];
    }
  }

  std::int64_t passes() const { return passes_; }

  /// Passes `only_team`, `schedule` and `passes`.
  void pass_to(Kernel& kernel, Lowering& gpu) const {
    kernel.fix("only_team", only_team_).pass("passes", passes_);
    kernel.pass("schedule",
                only_team_ > 0 ? Pointer() : gpu.table(pattern_, "schedule", [&] { return schedule(); }));
  }

 private:
  // A slice has 8 rows, so teams of 32 fill a group, and teams of 4 a warp. The longest rows start first.
  static constexpr std::array kTeams = {32, 4, 1};
  static constexpr int kMostSlices = kGroupSize / SlicedPattern::kLanes;

  /// kernels/sparse.cl declares the same struct.
  struct Pass {
    std::int32_t team;
    std::int32_t count;
    std::array<std::int32_t, kMostSlices> slices;
  };

  static int slices_in_pass(std::size_t kind) { return kMostSlices / kTeams[kind]; }

  std::size_t kind_of(const SlicedPattern::Slice& slice) const {
    if (slice.steps <= most_steps_) return 2;
    return slice.steps <= 8 * most_steps_ ? 1 : 0;
  }

  std::vector<Pass> schedule() const {
    std::vector<Pass> passes;
    for (std::size_t kind = 0; kind < kTeams.size(); ++kind) {
      for (std::int32_t slice = 0, taken = 0; slice < std::ssize(pattern_->slices); ++slice) {
        if (kind_of(pattern_->slices[slice]) != kind) continue;
        if (taken++ % slices_in_pass(kind) == 0) passes.push_back({kTeams[kind], 0, {}});
        passes.back().slices[passes.back().count++] = slice;
      }
    }
    return passes;
  }

  SharedPattern pattern_;
  std::int64_t most_steps_ = 0;
  std::int64_t passes_ = 0;
  int only_team_ = 0;  // unless they differ
};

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
  const SharedPattern& pattern() const { return pattern_; }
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
  const SlicedPattern& pattern = *product.pattern();
  const RowTeams teams(product.pattern(), gpu);
  const std::int64_t passes = teams.passes();
  // Each group pays for combining its sums, so there are few groups, but enough to balance rows of uneven
  // lengths.
  const std::int64_t groups = expression.op->axis() ? std::min(passes, 4 * gpu.groups_to_fill()) : passes;
  Kernel kernel = product.kernel("product_sweep");
  kernel.define("RESIDENT_GROUPS", 4)
      .pass("count", pattern.rows)
      .fix("has_pieces", pattern.pieces.empty() ? 0 : 1);
  teams.pass_to(kernel.reach(2 * passes * kGroupSize), gpu);
  const Expression first = with_partial_totals(expression, groups, gpu);
  write_expression(kernel, first, product.dtype());
  add_expression(expression, std::move(kernel), groups, product.share(), gpu);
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
