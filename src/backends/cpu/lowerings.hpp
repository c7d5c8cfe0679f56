// From instructions to steps: a function for each family of ops, and what they share.
//
// Lowerings are marked cold, so that they are compiled for size. The tasks that they make are not.
#pragma once

#include <algorithm>
#include <optional>

#include "base/shape.hpp"
#include "kernels/kernels.hpp"
#include "ops/elementwise.hpp"
#include "ops/encoding.hpp"
#include "ops/movement.hpp"
#include "ops/window.hpp"
#include "runtime/plan_builder.hpp"

namespace plait::cpu {

using ir::Layout;
using runtime::Address;
using runtime::Frame;
using runtime::Length;
using runtime::Placed;
using runtime::PlanBuilder;

// No operand of these is empty.
[[gnu::cold]] void lower_elementwise(const ir::Instr& instr, const ops::Elementwise& op,
                                     PlanBuilder& builder);
[[gnu::cold]] void lower_reduce(const ir::Instr& instr, const ops::Reduce& op, PlanBuilder& builder);
[[gnu::cold]] void lower_scalars(const ir::Instr& instr, const ops::Elementwise& op, PlanBuilder& builder);
// These get float32 or float64.
[[gnu::cold]] void lower_softmax(const ir::Instr& instr, const ops::Softmax& op, PlanBuilder& builder);
[[gnu::cold]] void lower_matmul(const ir::Instr& instr, const ops::MatMul& op, PlanBuilder& builder);
[[gnu::cold]] void lower_conv(const ir::Instr& instr, const ops::Conv& op, PlanBuilder& builder);
[[gnu::cold]] void lower_pool(const ir::Instr& instr, const ops::Pool& op, PlanBuilder& builder);

// Products of narrow numbers.
bool has_kernel(const ir::Instr& instr, const ops::EncodedMatMul& op);
[[gnu::cold]] void lower_encoded_matmul(const ir::Instr& instr, const ops::EncodedMatMul& op,
                                        PlanBuilder& builder);
[[gnu::cold]] void lower_integer_product(const ir::Instr& instr, const ops::IntegerProduct& op,
                                         PlanBuilder& builder);

// Argmin and argmax.
bool has_position_kernel(const ir::Instr& instr, const ops::Reduce& op);
[[gnu::cold]] void lower_positions(const ir::Instr& instr, const ops::Reduce& op, PlanBuilder& builder);

// Each of these takes a family of ops, and returns false for any other instruction.
[[gnu::cold]] bool lower_indexing(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_lengths(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_fft(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_inference(const ir::Instr& instr, PlanBuilder& builder);
[[gnu::cold]] bool lower_linear_algebra(const ir::Instr& instr, PlanBuilder& builder);

/// Adds a step that copies between tensors of one shape, up to the lengths of either. `share` is as in Step.
void add_copy(PlanBuilder& builder, const Placed& from, const Placed& into, double share);

/// Adds a step, with no share of the work, that applies a map.
void add_map(PlanBuilder& builder, const ops::Elementwise& op, std::vector<Placed> arguments,
             const Placed& into);

// A kernel wants certain layouts. The passes mostly provide them; where they do not, it works on a copy.

/// `tensor` if it `suits`, and otherwise a copy of it in scratch, in the dense `layout`.
Placed stage_operand(PlanBuilder& builder, const Placed& tensor, bool suits, const Layout& layout);

/// Calls `lower` with `result` if it `suits`, and otherwise with scratch in the dense `layout`, to be copied
/// out.
template <class Lower>
void stage_result(PlanBuilder& builder, const Placed& result, bool suits, const Layout& layout,
                  const Lower& lower) {
  if (suits) return lower(result);
  const Placed staged{builder.scratch(layout.size() * size_of(result.dtype)), result.dtype, layout,
                      result.lengths};
  lower(staged);
  add_copy(builder, staged, result, 0);
}

inline bool is_contiguous(const Layout& layout, int axis) {
  return layout.shape[axis] == 1 || layout.strides[axis] == 1;
}

/// Dense, with `axis` innermost and the others in the order that they have in `layout`.
inline Layout with_innermost(const Layout& layout, int axis) {
  std::vector<int> order = layout.order();
  std::erase(order, axis);
  order.push_back(axis);
  return Layout::ordered(layout.shape, order);
}

/// `layout` without the repeats that broadcasting has added to all but its last `kept` axes.
inline Layout distinct(Layout layout, int kept = 2) {
  for (int axis = 0; axis < layout.rank() - kept; ++axis) {
    if (layout.strides[axis] == 0) layout.shape[axis] = 1;
  }
  return layout;
}

inline Placed distinct(const Placed& tensor, int kept = 2) {
  Placed once = tensor;
  once.layout = distinct(tensor.layout, kept);
  for (std::size_t axis = 0; axis < once.lengths.size(); ++axis) {
    if (once.layout.shape[axis] == 1) once.lengths[axis] = 1;
  }
  return once;
}

/// `tensor` with only the first position of `axis`.
inline Placed first_along(Placed tensor, int axis) {
  tensor.layout = tensor.layout.slice(axis, 0, 1);
  if (!tensor.lengths.empty()) tensor.lengths[axis] = 1;
  return tensor;
}

/// Where the elements of `vector` lie side by side.
inline Address place_vector(PlanBuilder& builder, const ir::Object& vector) {
  const Layout& layout = vector.layout();
  return stage_operand(builder, builder.place(vector), is_contiguous(layout, 0),
                       Layout::row_major(layout.shape))
      .origin();
}

/// With no gaps, from any offset.
inline bool is_row_major(const Layout& layout) {
  return layout.size() == 0 || Layout{layout.shape, layout.strides, 0} == Layout::row_major(layout.shape);
}

/// A half-open range of rows, tiles or the like.
struct Range {
  std::int64_t begin;
  std::int64_t end;
  std::int64_t size() const { return end - begin; }
};

/// Part `index` of `count` things split into `parts` even parts, each a multiple of `unit` but the last.
inline Range part_of(std::int64_t count, std::int64_t parts, std::int64_t index, std::int64_t unit = 1) {
  if (parts == 1) return {0, count};  // the divisions would be much of a small step
  const std::int64_t units = ceil_div(count, unit);
  const auto start = [&](std::int64_t i) {
    return std::min(count, (units / parts * i + units % parts * i / parts) * unit);
  };
  return {start(index), start(index + 1)};
}

/// Into how many tasks to divide work of about `cycles`, if it can have `most`. Results never depend on it.
std::int64_t task_count(int threads, double cycles, std::int64_t most);
inline std::int64_t task_count(const PlanBuilder& builder, double cycles, std::int64_t most) {
  return task_count(builder.threads(), cycles, most);
}

/// Adds a step whose tasks call `run(frame, range)` on parts of `count` items, each of about `cycles`.
template <class Run>
void add_split_step(PlanBuilder& builder, runtime::Step step, std::int64_t count, double cycles,
                    const Run& run) {
  step.tasks = task_count(builder, cycles * static_cast<double>(count), count);
  step.run = [run, count, tasks = step.tasks](const Frame& frame, std::int64_t task) {
    run(frame, part_of(count, tasks, task));
  };
  builder.add(std::move(step));
}

/// Like `add_split_step`, where the lengths of each run decide the number of items, up to `most`.
void add_open_step(PlanBuilder& builder, runtime::Step step, std::int64_t most, double cycles,
                   const std::function<std::int64_t(const Frame&)>& count,
                   std::function<void(const Frame&, Range)> run);

}  // namespace plait::cpu
