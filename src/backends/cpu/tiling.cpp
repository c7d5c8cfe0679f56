#include "backends/cpu/tiling.hpp"

#include <cstdlib>

namespace plait::cpu {

Tiling::Tiling(std::span<const Layout> layouts, std::int64_t most_elements) : tensors_(layouts.size()) {
  // Axes that are adjacent in every tensor act as one.
  std::vector<int> order = layouts[0].order();
  std::ranges::reverse(order);
  for (const int axis : order) {
    Axis next{layouts[0].shape[axis], {}};
    if (next.extent == 1) continue;
    for (const Layout& layout : layouts) next.strides.push_back(layout.strides[axis]);
    const auto continues = [&](std::int64_t outer, std::int64_t inner) {
      return outer == inner * axes_.back().extent;
    };
    if (!axes_.empty() && std::ranges::equal(next.strides, axes_.back().strides, continues)) {
      axes_.back().extent *= next.extent;
    } else {
      axes_.push_back(std::move(next));
    }
  }
  if (axes_.empty()) axes_.push_back({1, Shape(tensors_, 1)});
  if (axes_.size() == 1) axes_.push_back({1, Shape(tensors_, 0)});

  // A tensor that is transposed against the first needs squarish tiles, across its own contiguous axis.
  constexpr std::int64_t kTransposedColumns = 32;
  std::int64_t most_columns = most_elements;
  for (std::size_t i = 1; i < tensors_; ++i) {
    const auto contiguous = std::ranges::find(axes_, 1, [&](const Axis& axis) { return axis.strides[i]; });
    if (std::abs(column_stride(i)) <= 1 || contiguous == axes_.end()) continue;
    std::rotate(axes_.begin() + 1, contiguous, contiguous + 1);
    most_columns = std::min(most_elements, std::max(kTransposedColumns, most_elements / axes_[1].extent));
    break;
  }

  axes_[0].step = tile_columns_ = std::min(axes_[0].extent, most_columns);
  axes_[1].step = tile_rows_ = std::min(axes_[1].extent, most_elements / tile_columns_);
  for (const Axis& axis : axes_) tile_count_ *= ceil_div(axis.extent, axis.step);
}

}  // namespace plait::cpu
