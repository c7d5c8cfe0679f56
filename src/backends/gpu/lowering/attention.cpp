#include "ops/attention.hpp"

#include <algorithm>

#include "backends/gpu/codegen/expression.hpp"
#include "backends/gpu/lowering/lowering.hpp"
#include "backends/gpu/lowering/matrices.hpp"
#include "base/fail.hpp"

namespace plait::gpu {
namespace {

using ops::Attention;

constexpr std::int64_t kAttentionSide = 16;
/// A tile of values must fit in the shared memory that held the tiles of queries and keys.
constexpr std::int64_t kWidestValues = 128;

/// Passes the other operands of the adjustments, and returns the statements that apply them to `score`.
std::string pass_adjustments(Kernel& kernel, const ir::Instr& instr, const Attention& op, Lowering& gpu) {
  std::string statements;
  std::size_t slot = Attention::kFirstOther;
  for (const auto [function, scores_slot] : op.form().adjustments) {
    std::vector<Term> arguments;
    for (int i = 0; i < arity(function); ++i) {
      if (i == scores_slot) {
        arguments.push_back({"score", DType::float32});
        continue;
      }
      const std::string name = fmt::format("other{}", slot);
      const Placed other = gpu.place(instr.operand(slot++));
      kernel.declare(fmt::format("GLOBAL const {}* {}", storage_type(other.dtype), name));
      pass_matrices(kernel, name, other, other.layout.rank() - 2);
      arguments.push_back({loaded(name + "_element(batch, row, key)", other.dtype), other.dtype});
    }
    statements += fmt::format("score = {};\n", gpu::apply(function, arguments, DType::float32).text);
  }
  return statements;
}

}  // namespace

bool has_attention_kernel(const ir::Instr& instr) {
  return instr.result().dtype() == DType::float32 && instr.result().shape().back() <= kWidestValues &&
         instr.operand(Attention::kKeys).shape().back() > 0;
}

bool lower_attention(const ir::Instr& instr, Lowering& gpu) {
  const auto* op = ops::op_of<Attention>(instr);
  if (op == nullptr || !has_attention_kernel(instr)) return false;
  const Placed result = gpu.place(instr.result());
  const int batch_rank = result.layout.rank() - 2;
  const std::int64_t rows = result.layout.shape[batch_rank];
  const std::int64_t width = result.layout.shape.back();
  const auto groups = [&](std::int64_t each) {
    return result.layout.size() / (rows * width) * divide_up(rows, kAttentionSide * each);
  };
  // With four queries for each work-item, a quarter as many keys are read. That is used if it leaves enough
  // groups.
  const std::int64_t each = rows > kAttentionSide && 4 * groups(4) >= gpu.groups_to_fill() ? 4 : 1;

  Kernel kernel("attention.cl", "attention");
  pass_matrices(kernel, "queries", gpu.place(instr.operand(Attention::kQueries)), batch_rank);
  pass_matrices(kernel, "keys", gpu.place(instr.operand(Attention::kKeys)), batch_rank);
  pass_matrices(kernel, "values", gpu.place(instr.operand(Attention::kValues)), batch_rank);
  pass_matrices(kernel, "result", result, batch_rank);
  kernel.define("ADJUST", pass_adjustments(kernel, instr, *op, gpu))
      .define("CLEARS_NAN", op->form().clears_nan ? 1 : 0);
  kernel.define("ROWS", each).define("WIDTHS", divide_up(width, kAttentionSide));
  kernel.define("HAS_LENGTH", op->form().has_length ? 1 : 0);
  kernel.pass("length",
              op->form().has_length ? gpu.place(*instr.operands().back()).origin() : runtime::Address());
  kernel.pass("rows", rows).pass("capacity", instr.operand(Attention::kKeys).shape().back());
  kernel.pass("depth", instr.operand(Attention::kQueries).shape().back()).pass("width", width);
  kernel.pass_real("query_scale", op->form().query_scale, DType::float32);
  kernel.pass_real("key_scale", op->form().key_scale, DType::float32);
  gpu.add("attention", kernel.launch(groups(each)));
  return true;
}

}  // namespace plait::gpu
