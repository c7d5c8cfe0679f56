#pragma once

#include "ops/window.hpp"

namespace plait::ops {

/// Adds the taps of windows back into the maps that they would be taken from, which is also called col2im.
/// The operand is [batch, channels, taps..., windows...], and the result [batch, channels, extents...].
/// Taps that fall outside are dropped, so `pad_after` has no bearing.
class OverlapAdd final : public ir::Op {
 public:
  OverlapAdd(Window window, Shape extents) : window_(std::move(window)), extents_(std::move(extents)) {}

  const Window& window() const { return window_; }

  /// The operand's axes of taps, and of windows, each as the spatial axes of a map.
  std::pair<Map3, Map3> taps_and_windows(const ir::Layout& operand) const;

  /// Calls `visit(tap, window)` for each tap that falls on `position`, of `count` windows along an axis.
  template <class Visit>
  static void for_each_source(const Slide& slide, std::int64_t position, std::int64_t count,
                              const Visit& visit) {
    const std::int64_t reach = position + slide.pad_before;
    const bool is_dense = slide.dilation == 1;
    for (std::int64_t tap = is_dense ? reach % slide.stride : 0; tap < slide.kernel;
         tap += is_dense ? slide.stride : 1) {
      const std::int64_t start = reach - tap * slide.dilation;
      if (start < 0) return;
      if (start % slide.stride == 0 && start / slide.stride < count) visit(tap, start / slide.stride);
    }
  }

  std::string name() const override { return "overlap_add"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  void evaluate(Views operands, Views results) const override;

 private:
  Window window_;
  Shape extents_;
};

}  // namespace plait::ops
