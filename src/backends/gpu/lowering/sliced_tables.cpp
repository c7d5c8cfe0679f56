#include "backends/gpu/lowering/sliced_tables.hpp"

#include <fmt/format.h>

namespace plait::gpu {
namespace {

using ops::SlicedPattern;

// A work-item cannot walk through the slices before its own, so these say where each begins.
struct DeviceRowBlock {
  std::int64_t slot, near, far, first_piece, first_lane;
};

struct DeviceSlice {
  std::int32_t slot, columns, base;
  std::uint16_t steps, index;
};

static_assert(SlicedPattern::kLanes == 8 && SlicedPattern::kBlockRows == 256 &&
              sizeof(SlicedPattern::Piece) == 16 && static_cast<int>(SlicedPattern::Index::diagonal) == 0 &&
              static_cast<int>(SlicedPattern::Index::near) == 1);

std::vector<DeviceRowBlock> device_blocks(const SlicedPattern& pattern) {
  std::vector<DeviceRowBlock> blocks;
  blocks.reserve(pattern.blocks.size());
  for (const auto& [start, first_piece, first_lane] : pattern.blocks)
    blocks.push_back({start.slot, start.near, start.far, first_piece, first_lane.value_or(-1)});
  return blocks;
}

std::vector<DeviceSlice> device_slices(const SlicedPattern& pattern) {
  std::vector<DeviceSlice> slices;
  slices.reserve(pattern.slices.size());
  pattern.for_each_slice([&](const SlicedPattern::Slice& slice, const SlicedPattern::Cursor& start) {
    const SlicedPattern::Cursor& block = pattern.blocks[start.row / SlicedPattern::kBlockRows].start;
    const std::int64_t columns =
        slice.index == SlicedPattern::Index::near ? start.near - block.near : start.far - block.far;
    slices.push_back({static_cast<std::int32_t>(start.slot - block.slot), static_cast<std::int32_t>(columns),
                      slice.base, slice.steps, static_cast<std::uint16_t>(slice.index)});
  });
  return slices;
}

/// The inverse of `SlicedPattern::lanes`. Only the last block is short, so every block's entries start at a
/// multiple of kBlockRows.
std::vector<std::uint8_t> rows_by_lane(const SlicedPattern& pattern) {
  std::vector<std::uint8_t> rows(pattern.lanes.size());
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const std::size_t row = at % SlicedPattern::kBlockRows;
    rows[at - row + pattern.lanes[at]] = static_cast<std::uint8_t>(row);
  }
  return rows;
}

}  // namespace

Kernel& pass_pattern(Kernel& kernel, const SharedPattern& pattern, Lowering& gpu) {
  const auto add = [&](std::string_view type, const std::string& name, const auto& make) {
    kernel.declare(fmt::format("GLOBAL const {}* {}", type, name)).pass(name, gpu.table(pattern, name, make));
  };
  add("RowBlock", "blocks", [&] { return device_blocks(*pattern); });
  add("Slice", "slices", [&] { return device_slices(*pattern); });
  add("u8", "rows_by_lane", [&] { return rows_by_lane(*pattern); });
  add("u8", "masks", [&] { return std::span(pattern->masks); });
  add("i32", "diagonals", [&] { return std::span(pattern->diagonals); });
  add("u16", "near", [&] { return std::span(pattern->near); });
  add("i32", "far", [&] { return std::span(pattern->far); });
  return kernel.declare("GLOBAL const Piece* pieces").pass("pieces", pieces_of(pattern, gpu));
}

Pointer pieces_of(const SharedPattern& pattern, Lowering& gpu) {
  return gpu.table(pattern, "pieces", [&] { return std::span(pattern->pieces); });
}

}  // namespace plait::gpu
