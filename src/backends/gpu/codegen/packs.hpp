// A pack is a run of elements that a kernel loads or stores with one instruction. CUDA faults on one that is
// not aligned to its size.
#pragma once

#include <vector>

#include "runtime/plan_builder.hpp"

namespace plait::gpu {

/// The size of the widest pack. Each region of a Plan's memory starts at a multiple of it.
inline constexpr std::int64_t kPackBytes = 16;

/// Whether the `width` elements from each multiple of `width` along `axis` are contiguous and aligned.
bool has_packs(const runtime::Placed& tensor, int axis, std::int64_t width);

/// Returns the most elements, up to `most`, in packs that divide `axis` with none left over. `most` is a
/// power of two.
std::int64_t widest_pack(const runtime::Placed& tensor, int axis, std::int64_t most);

/// Returns `layouts`, which have one shape, with their axes in `order`. Those of extent 1 are dropped, and
/// neighbours are merged wherever every layout allows.
std::vector<ir::Layout> merge_axes(const std::vector<ir::Layout>& layouts, const std::vector<int>& order);

}  // namespace plait::gpu
