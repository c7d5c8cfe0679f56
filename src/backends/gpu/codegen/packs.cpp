#include "backends/gpu/codegen/packs.hpp"

#include <algorithm>

namespace plait::gpu {

bool has_packs(const runtime::Placed& tensor, int axis, std::int64_t width) {
  const auto& [shape, strides, offset] = tensor.layout;
  for (int other = 0; other < tensor.layout.rank(); ++other) {
    if (other != axis && shape[other] > 1 && strides[other] % width != 0) return false;
  }
  return strides[axis] == 1 && tensor.origin().offset % (width * size_of(tensor.dtype)) == 0;
}

std::int64_t widest_pack(const runtime::Placed& tensor, int axis, std::int64_t most) {
  std::int64_t width = std::min<std::int64_t>(most, kPackBytes / size_of(tensor.dtype));
  while (width > 1 && (tensor.layout.shape[axis] % width != 0 || !has_packs(tensor, axis, width))) width /= 2;
  return width;
}

std::vector<ir::Layout> merge_axes(const std::vector<ir::Layout>& layouts, const std::vector<int>& order) {
  std::vector<ir::Layout> merged;
  merged.reserve(layouts.size());
  for (const ir::Layout& layout : layouts) merged.push_back({{}, {}, layout.offset});
  for (const int axis : order) {
    const std::int64_t extent = layouts[0].shape[axis];
    if (extent == 1) continue;
    const auto continues = [&](const ir::Layout& outer, const ir::Layout& layout) {
      return outer.rank() > 0 && outer.strides.back() == extent * layout.strides[axis];
    };
    const bool joins = std::ranges::equal(merged, layouts, continues);
    for (std::size_t i = 0; i < layouts.size(); ++i) {
      if (!joins) {
        merged[i].shape.push_back(1);
        merged[i].strides.push_back(0);
      }
      merged[i].shape.back() *= extent;
      merged[i].strides.back() = layouts[i].strides[axis];
    }
  }
  return merged;
}

}  // namespace plait::gpu
