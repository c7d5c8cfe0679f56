// Softmax and the norms, which take a line at a time.
#include "kernels/normalize.hpp"

#include "backends/cpu/families.hpp"
#include "backends/cpu/fused.hpp"
#include "backends/cpu/tiling.hpp"
#include "ops/statistics.hpp"

namespace plait::cpu {
namespace {

/// Tiles are small, so that even a few lines can be shared between threads.
constexpr std::int64_t kNormTileElements = 2048;
/// A longer line is left to the reductions, which sum it in chunks: more accurately, and on several threads.
constexpr std::int64_t kLongestNorm = 1 << 15;

/// Adds a step that calls `kernel(frame, from, into, rows, columns)` on the lines along `axis` of the first
/// operand and the result.
template <class Kernel>
void add_line_step(const ir::Instr& instr, const std::string& name, int axis, double cycles_per_element,
                   PlanBuilder& builder, const Kernel& kernel) {
  const Placed operand = builder.place(instr.operand(0));
  const Placed result = builder.place(instr.result());
  const Layout dense = with_innermost(result.layout, axis);
  const Placed from = stage_operand(builder, operand, is_contiguous(operand.layout, axis), dense);

  stage_result(builder, result, is_contiguous(result.layout, axis), dense, [&](const Placed& into) {
    const Length length = operand.length(axis);
    const Placed lines = first_along(from, axis);
    const Tiling tiling(std::array{into.layout.slice(axis, 0, 1), lines.layout},
                        ceil_div(kNormTileElements, length.most()), lines.lengths);
    const TiledTensor target(into, tiling, 0);
    const TiledTensor source(from, tiling, 1);
    const double cycles = static_cast<double>(tiling.rows() * tiling.columns()) *
                          (cycles_per_element * static_cast<double>(length.most()) + 100);
    const auto visit = [=](const Frame& frame, const Tiling::Tile& tile) {
      for (std::int64_t row = 0; row < tile.rows; ++row) {
        const float* x = frame.at<const float>(source.origin) + tile.offsets[1] + row * source.row_stride;
        float* y = frame.at<float>(target.origin) + tile.offsets[0] + row * target.row_stride;
        kernel(frame, Rows<const float>{x, source.column_stride}, Rows<float>{y, target.column_stride},
               tile.columns, length.in(frame));
      }
    };
    add_tiled_step(builder, {.kernel = name}, tiling, cycles, visit);
  });
}

}  // namespace

void lower_softmax(const ir::Instr& instr, const ops::Softmax& op, PlanBuilder& builder) {
  add_line_step(instr, op.name(), op.axis(), 2, builder,
                [softmax = normalize_kernels().softmax](const Frame& /*frame*/, auto... lines) {
                  softmax({lines...});
                });
}

bool lower_log_softmax(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* op = ops::op_of<ops::LogSoftmax>(instr);
  if (op == nullptr || instr.result().dtype() != DType::float32) return false;
  add_line_step(instr, op->name(), op->axis(), 2, builder,
                [kernel = normalize_kernels().log_softmax](const Frame& /*frame*/, auto... lines) {
                  kernel(lines...);
                });
  return true;
}

bool has_kernel(const ir::Instr& instr, const ops::Norm& op) {
  return instr.result().shape()[op.form().axis] <= kLongestNorm;
}

void lower_norm(const ir::Instr& instr, const ops::Norm& op, PlanBuilder& builder) {
  const ops::Norm::Form form = op.form();
  const Address scale =
      form.scale ? place_vector(builder, instr.operand(ops::Norm::Form::kScaleSlot)) : Address();
  const Address bias = form.bias ? place_vector(builder, instr.operand(form.bias_slot())) : Address();
  add_line_step(instr, op.name(), form.axis, 0.5, builder,
                [=, norm = normalize_kernels().norm](const Frame& frame, auto... lines) {
                  norm({lines..., form.centers, static_cast<float>(form.epsilon),
                        frame.at<const float>(scale), frame.at<const float>(bias)});
                });
}

}  // namespace plait::cpu
