// Sparse products and fused loops over vectors. A short row has a work-item, a longer one a team, and a very
// long one a warp for each of its pieces.
#include "backends/gpu/lowering/sparse.hpp"

#include <fmt/format.h>

#include "backends/gpu/codegen/expression.hpp"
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

/// Builds a kernel that loops over the indices of some vectors, one statement at a time. If the loop starts
/// with a sparse product, `v0` is the product's element.
class VectorLoopWriter {
 public:
  VectorLoopWriter(DType dtype, std::int64_t length, Lowering& gpu)
      : gpu_(&gpu),
        kernel_("sparse.cl", "vector_sweep"),
        dtype_(dtype),
        groups_(divide_up(length, kGroupSize)) {
    kernel_.type("T", dtype).pass("count", length);
  }

  VectorLoopWriter(const PreparedProduct& product, DType dtype, Lowering& gpu)
      : gpu_(&gpu), kernel_(product.kernel("product_sweep")), dtype_(dtype), share_(product.share()) {
    const SlicedPattern& pattern = product.pattern();
    const std::int64_t team = team_for_rows(pattern, gpu);
    groups_ = divide_up(pattern.rows, kGroupSize / team);
    kernel_.pass("count", pattern.rows).fix("team", team).fix("has_pieces", pattern.pieces.empty() ? 0 : 1);
  }

  void load(int value, const ir::Object& vector) {
    const bool is_repeated = vector.layout().strides[0] == 0;
    const std::string name = fmt::format("from{}", value);
    kernel_.declare("GLOBAL const T* " + name)
        .pass(name, is_repeated ? gpu_->place(vector) : gpu_->row_major(vector));
    work_ += fmt::format("const T v{} = {}[{}];\n", value, name, is_repeated ? "0" : "i");
  }

  void compute(const ops::Elementwise& expression) {
    work_ += statements_of(expression, std::vector(expression.operand_count(), dtype_));
  }

  void store(int value, const Placed& vector) {
    const std::string name = fmt::format("into{}", value);
    kernel_.declare("GLOBAL T* " + name).pass(name, vector);
    work_ += fmt::format("{}[i] = v{};\n", name, value);
  }

  void sum(int value, const Placed& total) {
    work_ += fmt::format("sums[{}] += v{};\n", totals_.size(), value);
    totals_.push_back(total);
  }

  void finish(const std::string& name) {
    const std::int64_t sums = std::ssize(totals_);
    // Each group pays for combining its sums, so there are few groups, but enough to balance rows of uneven
    // lengths.
    const std::int64_t groups = sums > 0 ? std::min(groups_, 4 * gpu_->groups_to_fill()) : groups_;
    const Pointer parts = sums > 0 ? gpu_->scratch(sums * groups * size_of(dtype_)) : Pointer();
    kernel_.define("ELEMENT(i)", work_).define("SUMS", sums).pass("parts", parts);
    gpu_->add(name, kernel_.reach(2 * groups_ * kGroupSize).launch(groups), share_);
    if (sums == 0) return;

    Kernel kernel("sparse.cl", "totals");
    std::string choice;
    for (std::int64_t sum = 0; sum < sums; ++sum) {
      const std::string total = fmt::format("total{}", sum);
      kernel.declare("GLOBAL T* " + total).pass(total, totals_[sum]);
      choice += sum + 1 < sums ? fmt::format("s == {} ? {} : ", sum, total) : total;
    }
    kernel.type("T", dtype_).define("TOTAL_OF(s)", choice).pass("parts", parts).pass("count", groups);
    gpu_->add("sum", kernel.launch(sums), 0);
  }

 private:
  Lowering* gpu_;
  Kernel kernel_;
  DType dtype_;
  std::int64_t groups_ = 0;  // so many would each make one pass of the loop
  double share_ = 1;
  std::string work_;
  std::vector<Placed> totals_;
};

void lower_sparse_product(const ir::Instr& instr, const ops::SparseProduct& op, Lowering& gpu) {
  const PreparedProduct product(instr, op, gpu);
  write_densely(instr.result(), gpu, [&](const Placed& y) {
    if (product.width() == 1) {
      VectorLoopWriter loop(product, y.dtype, gpu);
      loop.store(0, y);
      return loop.finish(op.name());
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

void lower_vector_sweep(const ir::Instr& instr, const ops::VectorSweep& op, Lowering& gpu) {
  const DType dtype = instr.operand(0).dtype();
  VectorLoopWriter loop = op.product() != nullptr
                              ? VectorLoopWriter(PreparedProduct(instr, *op.product(), gpu), dtype, gpu)
                              : VectorLoopWriter(dtype, instr.operand(0).shape()[0], gpu);
  // A result may overwrite an operand, so all are loaded before any is stored.
  for (int value = op.first_loaded(); value < op.expression().operand_count(); ++value)
    loop.load(value, instr.operand(op.operand_of(value)));
  loop.compute(op.expression());
  for (std::size_t index = 0; index < op.results().size(); ++index) {
    const auto [value, is_sum] = op.results()[index];
    const Placed result = gpu.place(instr.result(index));
    if (is_sum) {
      loop.sum(value, result);
    } else {
      loop.store(value, result);
    }
  }
  loop.finish(op.name());
}

}  // namespace

bool lower_sparse(const ir::Instr& instr, Lowering& gpu) {
  const auto with = [&]<class Op>(void (*lower)(const ir::Instr&, const Op&, Lowering&)) {
    const Op* op = ops::op_of<Op>(instr);
    if (op != nullptr) lower(instr, *op, gpu);
    return op != nullptr;
  };
  return with(lower_sparse_product) || with(lower_block_product) || with(lower_vector_sweep) ||
         with(lower_triangular_solve);
}

}  // namespace plait::gpu
