// The ops that index, order, interpolate and measure. Each function returns false, having added nothing, for
// an instruction that it has no kernel for. No result is empty.
#pragma once

#include <array>

#include "backends/cpu/lowerings.hpp"

namespace plait::cpu {

[[gnu::cold]] bool lower_gather(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_scatter(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_pad(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_scan(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_sort(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_sort_values(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_resize(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_sample(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_region_align(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_overlap_add(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_forest(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_peak_positions(const ir::Instr& instr, PlanBuilder& builder);
// The passes have decomposed these two unless they are float32.
[[gnu::cold]] bool lower_moments(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_log_softmax(const ir::Instr& instr, PlanBuilder& builder);

/// A convolution or a pooling of float maps that is better done a plane at a time than channels-last.
[[gnu::cold]] bool lower_planar_window(const ir::Instr& instr, PlanBuilder& builder);

/// The axes of `layout` from the outermost in memory, but with those of `last` at the end. Axes of extent 1
/// come first.
inline std::vector<int> order_ending_in(const Layout& layout, const std::vector<int>& last = {}) {
  std::vector<int> order = layout.order();
  std::ranges::stable_partition(order, [&](int axis) { return layout.shape[axis] == 1; });
  std::erase_if(order, [&](int axis) { return std::ranges::count(last, axis) > 0; });
  order.insert(order.end(), last.begin(), last.end());
  return order;
}

/// Calls `visitor.template operator()<Word>()` with the unsigned integer of that many bytes.
template <class Visitor>
decltype(auto) visit_word(std::size_t bytes, const Visitor& visitor) {
  switch (bytes) {
    case 1: return visitor.template operator()<std::uint8_t>();
    case 2: return visitor.template operator()<std::uint16_t>();
    case 4: return visitor.template operator()<std::uint32_t>();
    default: return visitor.template operator()<std::uint64_t>();
  }
}

}  // namespace plait::cpu
