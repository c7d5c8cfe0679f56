#include "backends/cpu/tiling.hpp"

namespace plait::cpu {
namespace {

/// Both sides of a tile of floats fill the first-level cache.
constexpr std::int64_t kCopyTileElements = 4096;

/// Whatever a tile's size, finding it and calling the kernel cost about this.
constexpr double kCyclesPerCall = 30;

double cycles_to_copy(const Tiling& tiling) {
  return kCyclesPerCall + static_cast<double>(tiling.rows() * tiling.columns()) / 2;
}

}  // namespace

void add_copy(PlanBuilder& builder, const Placed& from, const Placed& into, double share) {
  const Tiling tiling(std::array{into.layout, from.layout}, kCopyTileElements);
  const TiledTensor target(into, tiling, 0);
  const TiledTensor source(from, tiling, 1);
  const CopyKernel copy = copy_kernel(size_of(from.dtype));
  add_tiled_step(builder, {.kernel = "copy", .share = share}, tiling, cycles_to_copy(tiling),
                 [=](const Frame& frame, const Tiling::Tile& tile) {
                   copy(source.in<const std::byte>(frame, tile), target.in<std::byte>(frame, tile), tile.rows,
                        tile.columns);
                 });
}

Placed stage_operand(PlanBuilder& builder, const Placed& tensor, bool suits, const Layout& layout) {
  if (suits) return tensor;
  Placed staged{builder.scratch(layout.size() * size_of(tensor.dtype)), tensor.dtype, layout};
  add_copy(builder, tensor, staged, 0);
  return staged;
}

namespace {

/// Single elements, for which a call of the copy kernel would cost far more than the copy.
template <class Word>
void pick_words(const std::byte* from, std::int64_t from_stride, std::int64_t extent,
                const std::int64_t* indices, std::int64_t index_stride, std::byte* into,
                std::int64_t into_stride, Range picks) {
  const auto pick_all = [&](auto from_step, auto index_step, auto into_step) {
#pragma GCC unroll 4
    for (std::int64_t i = picks.begin; i < picks.end; ++i) {
      std::int64_t at = indices[i * index_step];
      if (static_cast<std::uint64_t>(at) >= static_cast<std::uint64_t>(extent)) [[unlikely]]
        at = ops::position("gather", at, extent);
      store(into, i * into_step, load<Word>(from, at * from_step));
    }
  };
  constexpr std::integral_constant<std::int64_t, 1> kOne;
  const bool is_dense = from_stride == 1 && index_stride == 1 && into_stride == 1;
  if (is_dense) {
    pick_all(kOne, kOne, kOne);
  } else {
    pick_all(from_stride, index_stride, into_stride);
  }
}

auto pick_kernel(std::size_t bytes) {
  if (bytes <= 2) return bytes == 1 ? pick_words<std::uint8_t> : pick_words<std::uint16_t>;
  return bytes == 4 ? pick_words<std::uint32_t> : pick_words<std::uint64_t>;
}

void lower_gather(const ir::Instr& instr, const ops::Gather& op, PlanBuilder& builder) {
  const Placed from = builder.place(instr.operand(0));
  const Placed indices = builder.place(instr.operand(1));
  const Placed into = builder.place(instr.result());
  const int axis = op.axis();
  const std::int64_t count = into.layout.shape[axis];

  // Tiles span the other axes, and a task copies some of them for some of the indices.
  const Tiling tiling(std::array{into.layout.slice(axis, 0, 1), from.layout.slice(axis, 0, 1)},
                      kCopyTileElements);
  const TiledTensor target(into, tiling, 0);
  const TiledTensor source(from, tiling, 1);
  const CopyKernel copy = copy_kernel(size_of(from.dtype));
  const auto pick = pick_kernel(size_of(from.dtype));
  const std::int64_t copies = tiling.tiles() * count;
  const std::int64_t tasks =
      task_count(builder, cycles_to_copy(tiling) * static_cast<double>(copies), copies);
  const std::int64_t index_parts = std::min(count, tasks);
  const std::int64_t tile_parts = tasks / index_parts;

  const auto run = [=](const Frame& frame, std::int64_t task) {
    const Range picks = part_of(count, index_parts, task % index_parts);
    const auto* index = frame.at<const std::int64_t>(indices.origin());
    tiling.for_each(part_of(tiling.tiles(), tile_parts, task / index_parts), [&](const Tiling::Tile& tile) {
      if (tile.rows * tile.columns == 1) {
        return pick(source.in<const std::byte>(frame, tile).data, from.layout.strides[axis],
                    from.layout.shape[axis], index, indices.layout.strides[0],
                    target.in<std::byte>(frame, tile).data, into.layout.strides[axis], picks);
      }
      for (std::int64_t i = picks.begin; i < picks.end; ++i) {
        const std::int64_t position =
            ops::position("gather", index[i * indices.layout.strides[0]], from.layout.shape[axis]);
        copy(source.in<const std::byte>(frame, tile, position * from.layout.strides[axis]),
             target.in<std::byte>(frame, tile, i * into.layout.strides[axis]), tile.rows, tile.columns);
      }
    });
  };
  builder.add({"gather", index_parts * tile_parts, run});
}

}  // namespace

bool lower_indexing(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* gather = ops::op_of<ops::Gather>(instr);
  if (gather != nullptr) lower_gather(instr, *gather, builder);
  return gather != nullptr;
}

}  // namespace plait::cpu
