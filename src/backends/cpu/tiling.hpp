#pragma once

#include <span>
#include <vector>

#include "backends/cpu/lowerings.hpp"

namespace plait::cpu {

/// Cuts tensors of one shape into two-dimensional tiles, in the order in which the first lies in memory.
class Tiling {
 public:
  /// No tile has more than `most_elements`, which is at least 1.
  /// A `reduced` axis becomes the tiles' columns or their rows, and tiles follow each other along it.
  /// `lengths` is empty, or has one for each axis.
  Tiling(std::span<const Layout> layouts, std::int64_t most_elements, std::span<const Length> lengths = {},
         std::optional<int> reduced = {});
  /// For matrices that are visited a block at a time, where a block should have at most `most_columns`.
  /// Unless they `have_whole_rows`, some blocks may have fewer.
  static Tiling of_matrices(std::span<const Layout> layouts, std::int64_t most_elements,
                            std::int64_t most_columns, bool have_whole_rows);

  /// How far each axis goes in one run.
  using Extents = ops::Index;
  bool is_open() const { return is_open_; }
  const Extents& capacities() const { return capacities_; }
  Extents extents(const Frame& frame) const;

  std::int64_t tiles(const Extents& extents) const;
  std::int64_t tiles() const { return tiles(capacities_); }
  std::int64_t tiles_along_reduced(const Extents& extents) const {
    return ceil_div(extents[0], axes_[0].step);
  }
  bool reduces_rows() const { return row_axis_ == 0; }
  bool has_whole_rows() const { return has_whole_rows_; }
  /// The size of a whole tile.
  std::int64_t rows() const { return tile_rows_; }
  std::int64_t columns() const { return tile_columns_; }

  std::int64_t row_stride(std::size_t tensor) const { return axes_[row_axis_].strides[tensor]; }
  std::int64_t column_stride(std::size_t tensor) const { return axes_[1 - row_axis_].strides[tensor]; }

  struct Tile {
    std::int64_t rows;
    std::int64_t columns;
    /// For each tensor, the distance from its element at index zero to the tile's first.
    std::array<std::int64_t, 2 * ops::Elementwise::kMaxTensors> offsets;
  };

  template <class Visit>
  void for_each(const Extents& extents, Range range, const Visit& visit) const {
    ops::Index index;  // innermost first
    Tile tile;
    std::fill_n(tile.offsets.begin(), tensors_, 0);
    const auto move = [&](std::size_t axis, std::int64_t distance) {
      index[axis] += distance;
      for (std::size_t i = 0; i < tensors_; ++i) tile.offsets[i] += distance * axes_[axis].strides[i];
    };
    for (std::int64_t axis = 0, rest = range.begin; axis < std::ssize(axes_); ++axis) {
      index[axis] = 0;
      if (rest == 0) continue;  // small tensors would notice the divisions
      const std::int64_t steps = ceil_div(extents[axis], axes_[axis].step);
      move(axis, rest % steps * axes_[axis].step);
      rest /= steps;
    }
    for (std::int64_t left = range.size(); left > 0; --left) {
      tile.columns = std::min(tile_columns_, extents[1 - row_axis_] - index[1 - row_axis_]);
      tile.rows = std::min(tile_rows_, extents[row_axis_] - index[row_axis_]);
      visit(tile);
      if (left == 1) break;
      std::size_t axis = 0;
      for (; axis < axes_.size() && index[axis] + axes_[axis].step >= extents[axis]; ++axis) {
        if (index[axis] != 0) move(axis, -index[axis]);
      }
      if (axis < axes_.size()) move(axis, axes_[axis].step);
    }
  }

  /// Visits the tiles of a `block` of matrices.
  template <class Visit>
  void for_each(const Tile& block, const Visit& visit) const {
    Tile tile;
    for (std::int64_t row = 0; row < block.rows; row += tile_rows_) {
      for (std::int64_t column = 0; column < block.columns; column += tile_columns_) {
        tile.rows = std::min(tile_rows_, block.rows - row);
        tile.columns = std::min(tile_columns_, block.columns - column);
        for (std::size_t i = 0; i < tensors_; ++i)
          tile.offsets[i] = block.offsets[i] + row * row_stride(i) + column * column_stride(i);
        visit(tile);
      }
    }
  }

 private:
  struct Axis {
    Length length;
    std::int64_t extent;  // what the tiles are chosen for
    Shape strides;        // for each tensor
    std::int64_t step = 1;
    bool is_reduced = false;
  };

  explicit Tiling(std::size_t tensors) : tensors_(tensors) {}

  void set_steps(std::int64_t most_elements, std::int64_t most_columns);
  void merge_axes(std::span<const Layout> layouts, std::span<const Length> lengths,
                  std::optional<int> reduced);
  /// These put the columns' axis first and the rows' second, and return the most columns for a tile.
  std::int64_t arrange_for_copies(std::int64_t most_elements);
  std::int64_t arrange_for_reduction(std::int64_t most_elements);

  std::size_t tensors_;
  std::vector<Axis> axes_;    // in the order in which tiles step along them
  std::size_t row_axis_ = 1;  // the columns' is the other of the first two
  std::int64_t tile_rows_ = 1;
  std::int64_t tile_columns_ = 1;
  bool has_whole_rows_ = false;
  bool is_open_ = false;
  Extents capacities_{};
};

/// Adds a step whose tasks call `visit(frame, tile)` on every tile. Each takes about `cycles_per_tile`.
template <class Visit>
void add_tiled_step(PlanBuilder& builder, runtime::Step step, const Tiling& tiling, double cycles_per_tile,
                    Visit visit) {
  const auto run = [tiling, visit](const Frame& frame, Range tiles) {
    const auto each = [&](const Tiling::Tile& tile) { visit(frame, tile); };
    tiling.for_each(tiling.extents(frame), tiles, each);
  };
  if (!tiling.is_open())
    return add_split_step(builder, std::move(step), tiling.tiles(), cycles_per_tile, run);
  const auto count = [tiling](const Frame& frame) { return tiling.tiles(tiling.extents(frame)); };
  add_open_step(builder, std::move(step), tiling.tiles(), cycles_per_tile, count, run);
}

/// One tensor of a Tiling, for kernels that take any strides.
struct TiledTensor {
  TiledTensor(const Placed& tensor, const Tiling& tiling, std::size_t index)
      : origin(tensor.origin()),
        slot(index),
        element_bytes(static_cast<std::int64_t>(size_of(tensor.dtype))),
        row_stride(tiling.row_stride(index)),
        column_stride(tiling.column_stride(index)) {}

  template <class Byte>
  Strided<Byte> in(const Frame& frame, const Tiling::Tile& tile, std::int64_t shift = 0) const {
    return {frame.at(origin) + (tile.offsets[slot] + shift) * element_bytes, row_stride, column_stride};
  }

  Address origin;
  std::size_t slot;
  std::int64_t element_bytes;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

}  // namespace plait::cpu
