// A step for each level of the pattern's tasks.
#include "backends/cpu/sparse_product.hpp"
#include "kernels/substitution.hpp"

namespace plait::cpu {
namespace {

template <class T>
void add_substitution(const ops::TriangularSolve& op, Address values, Address x, PlanBuilder& builder) {
  const std::shared_ptr<const ops::TriangularPattern>& pattern = op.pattern();
  const Substitution<T> kernel = pick<T>(substitution_kernels()).vector;
  for (std::int64_t turn = 0; turn < pattern->level_count(); ++turn) {
    const std::int64_t level = op.is_transposed() ? turn : pattern->level_count() - 1 - turn;
    const std::int64_t first = pattern->levels[level];
    const std::int64_t end = pattern->levels[level + 1];
    const auto run = [=, solve = op.is_transposed() ? kernel.solve_transposed : kernel.solve](
                         const Frame& frame, std::int64_t task) {
      solve(*pattern, first + task, frame.at<const T>(values), frame.at<T>(x));
    };
    const double share = static_cast<double>(pattern->tasks[end].index - pattern->tasks[first].index) /
                         static_cast<double>(pattern->indices.size());
    builder.add({.kernel = op.name(), .tasks = end - first, .run = run, .share = share});
    if (!op.is_transposed() || pattern->tasks[first].import == pattern->tasks[end].import) continue;
    const auto gather = [=](const Frame& frame, std::int64_t /*task*/) {
      kernel.add_imports(*pattern, level, frame.at<T>(x));
    };
    builder.add({.kernel = "triangular sums", .run = gather, .share = 0});
  }
}

}  // namespace

void lower_triangular_solve(const ir::Instr& instr, const ops::TriangularSolve& op, PlanBuilder& builder) {
  const Address values = place_densely(builder, instr.operand(0)).origin();
  const Placed result = builder.place(instr.result());
  const bool is_direct = op.pattern()->imports.empty() && is_row_major(result.layout);
  const Placed x = is_direct ? result
                             : Placed{builder.scratch(op.pattern()->workspace_size() * size_of(result.dtype)),
                                      result.dtype, Layout::row_major(result.layout.shape)};
  add_copy(builder, builder.place(instr.operand(1)), x, 0);
  ops::visit_wide_float(result.dtype,
                        [&]<class T>() { add_substitution<T>(op, values, x.origin(), builder); });
  if (!is_direct) add_copy(builder, x, result, 0);
}

}  // namespace plait::cpu
