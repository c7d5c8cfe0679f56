#include "backends/cpu/families.hpp"
#include "backends/cpu/tiling.hpp"
#include "ops/indexing.hpp"

namespace plait::cpu {
namespace {

/// Both sides of a tile of floats fill the first-level cache.
constexpr std::int64_t kCopyTileElements = 4096;

/// Whatever a tile's size, finding it and calling the kernel cost about this.
constexpr double kCyclesPerCall = 30;

double cycles_to_copy(const Tiling& tiling) {
  return kCyclesPerCall + static_cast<double>(tiling.rows() * tiling.columns()) / 2;
}

Tiling tiling_to_copy(const Layout& from, const Layout& into, std::span<const Length> lengths = {}) {
  return {std::array{into, from}, kCopyTileElements, lengths};
}

/// A transposition into very short rows is slow. Returns a layout to pass through, if that would join them
/// up.
std::optional<Layout> layout_between(const Layout& from, const Layout& into, const Tiling& direct) {
  constexpr std::int64_t kLongEnough = 16;
  if (4 * direct.columns() > kLongEnough) return std::nullopt;
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (from.strides[axis] != 1 || from.shape[axis] < kLongEnough || into.strides[axis] == 1) continue;
    Layout between = with_innermost(into, axis);
    if (tiling_to_copy(between, into).columns() >= kLongEnough) return between;
  }
  return std::nullopt;
}

void add_copy_step(PlanBuilder& builder, const Placed& from, const Placed& into, const Tiling& tiling,
                   double share) {
  const TiledTensor target(into, tiling, 0);
  const TiledTensor source(from, tiling, 1);
  const CopyKernel copy = copy_kernel(size_of(from.dtype));
  add_tiled_step(builder, {.kernel = "copy", .share = share}, tiling, cycles_to_copy(tiling),
                 [=](const Frame& frame, const Tiling::Tile& tile) {
                   copy(source.in<const std::byte>(frame, tile), target.in<std::byte>(frame, tile), tile.rows,
                        tile.columns);
                 });
}

}  // namespace

void add_copy(PlanBuilder& builder, const Placed& from, const Placed& into, double share) {
  const std::vector<Length>& lengths = from.lengths.empty() ? into.lengths : from.lengths;
  const Tiling tiling = tiling_to_copy(from.layout, into.layout, lengths);
  const std::optional<Layout> layout = layout_between(from.layout, into.layout, tiling);
  if (!layout) return add_copy_step(builder, from, into, tiling, share);
  const Placed between{builder.scratch(layout->size() * size_of(from.dtype)), from.dtype, *layout};
  add_copy_step(builder, from, between, tiling_to_copy(from.layout, *layout, lengths), 0);
  add_copy_step(builder, between, into, tiling_to_copy(*layout, into.layout, lengths), share);
}

Placed stage_operand(PlanBuilder& builder, const Placed& tensor, bool suits, const Layout& layout) {
  if (suits) return tensor;
  Placed staged{builder.scratch(layout.size() * size_of(tensor.dtype)), tensor.dtype, layout, tensor.lengths};
  add_copy(builder, tensor, staged, 0);
  return staged;
}

bool lower_indexing(const ir::Instr& instr, PlanBuilder& builder) {
  constexpr std::array kLowerings = {
      lower_gather,         lower_scatter, lower_pad,         lower_scan,         lower_sort,
      lower_sort_values,    lower_resize,  lower_sample,      lower_region_align, lower_overlap_add,
      lower_peak_positions, lower_moments, lower_log_softmax, lower_forest};
  if (instr.results().size() != 1 || instr.result().layout().size() == 0) return false;
  if (ops::op_of<ops::Reinterpret>(instr) == nullptr)
    return std::ranges::any_of(kLowerings, [&](auto lower) { return lower(instr, builder); });
  add_copy(builder, builder.place(instr.operand(0)), builder.place(instr.result()), 1);
  return true;
}

}  // namespace plait::cpu
