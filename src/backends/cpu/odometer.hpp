#pragma once

#include <array>
#include <vector>

#include "backends/cpu/lowerings.hpp"

namespace plait::cpu {

/// Counts through the indices of the leading axes of some tensors in row-major order, for kernels that take
/// the other axes themselves.
template <std::size_t kTensors>
class Odometer {
 public:
  /// For each tensor, a distance from its element at index zero.
  using Offsets = std::array<std::int64_t, kTensors>;

  /// The layouts agree in the extents of their first `axes` axes.
  Odometer(const std::array<Layout, kTensors>& layouts, int axes) {
    for (int axis = axes - 1; axis >= 0; --axis) {
      Axis next{layouts[0].shape[axis], {}};
      if (next.extent == 1) continue;
      size_ *= next.extent;
      bool continues = !axes_.empty();
      for (std::size_t i = 0; i < kTensors; ++i) {
        next.strides[i] = layouts[i].strides[axis];
        continues = continues && next.strides[i] == axes_.back().strides[i] * axes_.back().extent;
      }
      if (continues) {
        axes_.back().extent *= next.extent;
      } else {
        axes_.push_back(next);
      }
    }
    if (axes_.empty()) axes_.push_back({1, {}});
  }

  std::int64_t size() const { return size_; }

  Offsets at(std::int64_t index) const {
    Offsets offsets{};
    for (const Axis& axis : axes_) {
      const std::int64_t position = index < axis.extent ? index : index % axis.extent;
      for (std::size_t i = 0; i < kTensors; ++i) offsets[i] += position * axis.strides[i];
      if (index < axis.extent) break;
      index /= axis.extent;
    }
    return offsets;
  }

  /// Calls `visit(index, offsets)` for each index in `range`.
  template <class Visit>
  void for_each(Range range, const Visit& visit) const {
    const Axis inner = axes_[0];
    for (std::int64_t index = range.begin; index < range.end;) {
      Offsets offsets = at(index);
      const std::int64_t end = std::min(range.end, index - index % inner.extent + inner.extent);
      for (; index < end; ++index) {
        visit(index, offsets);
        for (std::size_t i = 0; i < kTensors; ++i) offsets[i] += inner.strides[i];
      }
    }
  }

 private:
  struct Axis {
    std::int64_t extent;
    Offsets strides;
  };

  std::vector<Axis> axes_;  // innermost first
  std::int64_t size_ = 1;
};

}  // namespace plait::cpu
