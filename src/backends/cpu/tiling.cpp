#include "backends/cpu/tiling.hpp"

#include <cstdlib>

namespace plait::cpu {

Tiling::Tiling(std::span<const Layout> layouts, std::int64_t most_elements, std::span<const Length> lengths,
               std::optional<int> reduced)
    : tensors_(layouts.size()) {
  merge_axes(layouts, lengths, reduced);
  set_steps(most_elements,
            reduced ? arrange_for_reduction(most_elements) : arrange_for_copies(most_elements));
  if (axes_[1].is_reduced) {
    std::swap(axes_[0], axes_[1]);
    row_axis_ = 0;
  }
  for (std::size_t i = 0; const Axis& axis : axes_) {
    capacities_.at(i++) = axis.length.most();
    is_open_ = is_open_ || axis.length.is_open();
  }
}

Tiling Tiling::of_matrices(std::span<const Layout> layouts, std::int64_t most_elements,
                           std::int64_t most_columns, bool have_whole_rows) {
  Tiling tiling(layouts.size());
  for (const int axis : {1, 0}) {
    Axis& next = tiling.axes_.emplace_back(Axis{layouts[0].shape[axis], layouts[0].shape[axis], {}});
    for (const Layout& layout : layouts) next.strides.push_back(layout.strides[axis]);
  }
  tiling.set_steps(most_elements, std::min(most_elements, most_columns));
  tiling.has_whole_rows_ = tiling.has_whole_rows_ && have_whole_rows;
  return tiling;
}

Tiling::Extents Tiling::extents(const Frame& frame) const {
  Extents extents = capacities_;
  for (std::size_t i = 0; is_open_ && i < axes_.size(); ++i) extents[i] = axes_[i].length.in(frame);
  return extents;
}

std::int64_t Tiling::tiles(const Extents& extents) const {
  std::int64_t count = 1;
  for (std::size_t i = 0; i < axes_.size(); ++i) count *= ceil_div(extents[i], axes_[i].step);
  return count;
}

void Tiling::set_steps(std::int64_t most_elements, std::int64_t most_columns) {
  axes_[0].step = tile_columns_ = std::min(axes_[0].extent, most_columns);
  axes_[1].step = tile_rows_ = std::min(axes_[1].extent, most_elements / tile_columns_);
  has_whole_rows_ = tile_columns_ == axes_[0].extent && !axes_[0].length.is_open();
}

// Axes that are adjacent in every tensor act as one.
void Tiling::merge_axes(std::span<const Layout> layouts, std::span<const Length> lengths,
                        std::optional<int> reduced) {
  // The tiles of a reduction decide its bits, which must not depend on a capacity.
  constexpr std::int64_t kTypicalLength = 256;
  std::vector<int> order = layouts[0].order();
  std::ranges::reverse(order);
  for (const int axis : order) {
    const Length length = lengths.empty() ? Length(layouts[0].shape[axis]) : lengths[axis];
    Axis next{length, reduced && length.is_open() ? kTypicalLength : length.most(), {}, 1, axis == reduced};
    if (next.extent == 1 && !next.is_reduced && !length.is_open()) continue;
    for (const Layout& layout : layouts) next.strides.push_back(layout.strides[axis]);
    const auto continues = [&](std::int64_t outer, std::int64_t inner) {
      return outer == inner * axes_.back().extent;
    };
    if (!axes_.empty() && !next.is_reduced && !axes_.back().is_reduced && !axes_.back().length.is_open() &&
        std::ranges::equal(next.strides, axes_.back().strides, continues)) {
      axes_.back().length = length.times(axes_.back().extent);
      axes_.back().extent *= next.extent;
    } else {
      axes_.push_back(std::move(next));
    }
  }
  if (axes_.empty()) axes_.push_back({1, 1, Shape(tensors_, 1)});
  if (axes_.size() == 1) axes_.push_back({1, 1, Shape(tensors_, 0)});
}

// A tensor that is transposed against the first needs squarish tiles, across its own contiguous axis.
std::int64_t Tiling::arrange_for_copies(std::int64_t most_elements) {
  constexpr std::int64_t kTransposedColumns = 32;
  constexpr std::int64_t kLeastRows = 4;
  constexpr std::int64_t kLeastElements = 256;
  for (std::size_t i = 1; i < tensors_; ++i) {
    const auto contiguous = std::ranges::find(axes_, 1, [&](const Axis& axis) { return axis.strides[i]; });
    if (std::abs(column_stride(i)) <= 1 || contiguous == axes_.end()) continue;
    std::rotate(axes_.begin() + 1, contiguous, contiguous + 1);
    // Across a very short axis the tiles would be tiny. Its tiles follow each other instead, and share their
    // lines.
    if (axes_.size() > 2 && axes_[1].extent < kLeastRows &&
        axes_[0].extent * axes_[1].extent < kLeastElements) {
      std::swap(axes_[1], axes_[2]);
      break;
    }
    return std::min(most_elements, std::max(kTransposedColumns, most_elements / axes_[1].extent));
  }
  return most_elements;
}

// Short rows cannot be joined up where they are reduced, so a longer axis is worth a transposition.
std::int64_t Tiling::arrange_for_reduction(std::int64_t most_elements) {
  constexpr std::int64_t kLongEnough = 16;
  constexpr std::int64_t kLeastRows = 8;
  const auto longest = std::ranges::max_element(
      axes_, {}, [&](const Axis& axis) { return std::min(axis.extent, kLongEnough); });
  std::rotate(axes_.begin(), longest, longest + 1);
  if (axes_[0].is_reduced) return arrange_for_copies(most_elements);
  const auto reduced = std::ranges::find_if(axes_, &Axis::is_reduced);
  std::rotate(axes_.begin() + 1, reduced, reduced + 1);
  return std::max<std::int64_t>(1, most_elements / std::min(axes_[1].extent, kLeastRows));
}

}  // namespace plait::cpu
