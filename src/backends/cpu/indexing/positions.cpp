// Argmin and argmax.
#include "backends/cpu/tiling.hpp"

namespace plait::cpu {
namespace {

/// About how many elements a tile of the operand has.
constexpr std::int64_t kReduceTileElements = 16384;

/// Whether some other axis is contiguous, and long enough to fill vectors.
bool has_wide_rows(const Layout& layout, int axis) {
  const Tiling others(std::array{layout.slice(axis, 0, 1)}, kReduceTileElements);
  return others.column_stride(0) == 1 && others.columns() >= 4;
}

}  // namespace

bool has_position_kernel(const ir::Instr& instr, const ops::Reduce& op) {
  const Layout& layout = instr.operand(0).layout();
  return is_wide_float(instr.operand(0).dtype()) && instr.result().dtype() == DType::int64 &&
         layout.size() > 0 && layout.shape[op.axis()] <= INT32_MAX;
}

void lower_positions(const ir::Instr& instr, const ops::Reduce& op, PlanBuilder& builder) {
  const int axis = op.axis();
  Placed from = builder.place(instr.operand(0));
  from = stage_operand(builder, from, is_contiguous(from.layout, axis) || has_wide_rows(from.layout, axis),
                       with_innermost(from.layout, axis));
  const Placed into = builder.place(instr.result());
  const std::int64_t length = from.layout.shape[axis];
  const std::int64_t stride = is_contiguous(from.layout, axis) ? 1 : from.layout.strides[axis];
  const Tiling tiling(
      std::array{from.layout.slice(axis, 0, 1), into.layout},
      stride == 1 ? std::min(kPositionLines, ceil_div(kReduceTileElements, length)) : kPositionLines);
  const TiledTensor source(from, tiling, 0);
  const TiledTensor target(into, tiling, 1);

  ops::visit_wide_float(from.dtype, [&]<class T>() {
    const auto find = [=, kernel = pick<T>(position_kernels(op.kind()))](const Frame& frame,
                                                                         const Tiling::Tile& tile) {
      for (std::int64_t row = 0; row < tile.rows; ++row) {
        const T* x = frame.at<const T>(source.origin) + tile.offsets[0] + row * source.row_stride;
        auto* y = frame.at<std::int64_t>(target.origin) + tile.offsets[1] + row * target.row_stride;
        kernel.find({x, source.column_stride, stride}, tile.columns, length, {y, target.column_stride});
      }
    };
    add_tiled_step(builder, {.kernel = op.name()}, tiling,
                   static_cast<double>(tiling.rows() * tiling.columns() * (length + 16)) / 2, find);
  });
}

}  // namespace plait::cpu
