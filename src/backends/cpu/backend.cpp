#include "backends/cpu/backend.hpp"

#include <hwy/targets.h>

#include "backends/cpu/fused.hpp"
#include "backends/cpu/ldpc/decode.hpp"
#include "ops/indexing.hpp"
#include "ops/lengths.hpp"
#include "ops/statistics.hpp"
#include "runtime/plain_steps.hpp"

namespace plait::cpu {
namespace {

using ops::op_of;

void lower_concat(const ir::Instr& instr, const ops::Concat& concat, PlanBuilder& builder) {
  const Placed whole = builder.place(instr.result());
  const std::vector<Layout> places = concat.places(instr);
  for (std::size_t i = 0; i < places.size(); ++i) {
    const double share = static_cast<double>(places[i].size()) / static_cast<double>(whole.layout.size());
    if (share > 0) add_copy(builder, builder.place(instr.operand(i)), whole.with(places[i]), share);
  }
}

/// Whether the kernels that do arithmetic across elements can take the instruction's types and sizes.
bool suits_float_kernels(const ir::Instr& instr) {
  const auto suits = [](const ir::Object* object) {
    return is_wide_float(object->dtype()) && object->layout().size() > 0;
  };
  return std::ranges::all_of(instr.operands(), suits) && std::ranges::all_of(instr.results(), suits);
}

/// The kernels visit every tap of a window, and the reference loops only those that fall on the input.
bool dwarfs_input(const ir::Instr& instr) {
  const auto* conv = ops::conv_of(instr);
  const auto* pool = op_of<ops::Pool>(instr);
  if (conv == nullptr && pool == nullptr) return false;
  constexpr double kMostTapsForEachUsed = 256;
  double ratio = 1;
  for (int axis = 2; const ops::Slide& slide : conv != nullptr ? conv->window() : pool->window())
    ratio *= std::max(
        static_cast<double>(slide.kernel) / static_cast<double>(instr.operand(0).shape()[axis++]), 1.0);
  return ratio > kMostTapsForEachUsed;
}

bool has_empty_operand(const ir::Instr& instr) {
  return std::ranges::any_of(instr.operands(),
                             [](const ir::Object* operand) { return operand->layout().size() == 0; });
}

bool has_narrow_kernel(const ir::Instr& instr) {
  if (has_empty_operand(instr)) return false;
  if (const auto* op = op_of<ops::EncodedMatMul>(instr)) return has_kernel(instr, *op);
  const auto* op = op_of<ops::IntegerProduct>(instr);
  return op != nullptr && !dwarfs_input(instr);
}

bool moves_by_lengths(const ir::Instr& instr) {
  return op_of<ops::Mask>(instr) != nullptr || op_of<ops::Append>(instr) != nullptr ||
         op_of<ops::Repack>(instr) != nullptr || op_of<ops::NonZero>(instr) != nullptr;
}

bool has_fused_kernel(const ir::Instr& instr) {
  if (moves_by_lengths(instr)) return true;
  if (op_of<ops::SortValues>(instr) != nullptr) return !has_empty_operand(instr);
  if (instr.result().dtype() != DType::float32 || has_empty_operand(instr)) return false;
  if (const auto* op = op_of<ops::Attention>(instr)) return has_kernel(*op);
  if (const auto* op = op_of<ops::Norm>(instr)) return has_kernel(instr, *op);
  return op_of<ops::Softmax>(instr) != nullptr || op_of<ops::LogSoftmax>(instr) != nullptr ||
         op_of<ops::Moments>(instr) != nullptr;
}

bool stops_at_lengths(const ir::Instr& instr) {
  if (instr.as<ir::Copy>() != nullptr || moves_by_lengths(instr)) return true;
  if (has_empty_operand(instr)) return false;
  if (const auto* op = op_of<ops::Elementwise>(instr)) return op->product() == nullptr;
  if (const auto* op = op_of<ops::Reduce>(instr)) return op->kind() < ops::Reduce::Kind::argmin;
  if (const auto* op = op_of<ops::Sort>(instr)) return instr.operand(0).shape()[op->axis()] <= UINT32_MAX;
  if (op_of<ops::Concat>(instr) != nullptr || op_of<ops::Gather>(instr) != nullptr) return true;
  if (has_narrow_kernel(instr)) return ops::conv_of(instr) == nullptr;
  if (op_of<ops::MatMul>(instr) != nullptr) return suits_float_kernels(instr);
  if (op_of<ops::Conv>(instr) != nullptr) {
    const Shape& shape = instr.operand(0).shape();
    return shape.size() == 3 && shape[0] == 1 && suits_float_kernels(instr) && !dwarfs_input(instr);
  }
  if (op_of<ops::Moments>(instr) != nullptr || op_of<ops::SortValues>(instr) != nullptr) return false;
  return ops::is_fused(instr) && has_fused_kernel(instr);
}

}  // namespace

passes::Target Backend::target(Math math) const {
  return {.math = math,
          .has_fused_kernel = has_fused_kernel,
          .fuses_separable = true,
          .finishes_integer_products = true,
          .stops_at_lengths = stops_at_lengths};
}

void Backend::lower(const ir::Instr& instr, PlanBuilder& builder) {
  if (instr.as<ir::Copy>() != nullptr) {
    return add_copy(builder, builder.place(instr.operand(0)), builder.place(instr.result()), 1);
  }
  if (const auto* op = op_of<ops::Elementwise>(instr)) return lower_elementwise(instr, *op, builder);
  if (const auto* op = op_of<ops::Reduce>(instr);
      op != nullptr && op->kind() < ops::Reduce::Kind::argmin && instr.operand(0).layout().size() > 0)
    return lower_reduce(instr, *op, builder);
  if (const auto* op = op_of<ops::Concat>(instr)) return lower_concat(instr, *op, builder);
  if (lower_lengths(instr, builder) || lower_indexing(instr, builder) || lower_fft(instr, builder) ||
      lower_inference(instr, builder) || lower_linear_algebra(instr, builder) || lower_decode(instr, builder))
    return;
  if (has_narrow_kernel(instr)) {
    if (const auto* op = op_of<ops::EncodedMatMul>(instr)) return lower_encoded_matmul(instr, *op, builder);
    return lower_integer_product(instr, *op_of<ops::IntegerProduct>(instr), builder);
  }
  if (const auto* op = op_of<ops::Pool>(instr);
      op != nullptr && !has_empty_operand(instr) && !dwarfs_input(instr))
    return lower_pool(instr, *op, builder);
  if (suits_float_kernels(instr) && !dwarfs_input(instr)) {
    if (const auto* op = op_of<ops::Conv>(instr)) return lower_conv(instr, *op, builder);
    if (const auto* op = op_of<ops::Separable>(instr)) return lower_separable(instr, *op, builder);
    if (const auto* op = op_of<ops::MatMul>(instr)) return lower_matmul(instr, *op, builder);
  }
  if (const auto* op = op_of<ops::Reduce>(instr); op != nullptr && has_position_kernel(instr, *op))
    return lower_positions(instr, *op, builder);
  if (ops::is_fused(instr) && has_fused_kernel(instr)) {
    if (const auto* op = op_of<ops::Attention>(instr)) return lower_attention(instr, *op, builder);
    if (const auto* op = op_of<ops::Norm>(instr)) return lower_norm(instr, *op, builder);
    if (const auto* op = op_of<ops::Softmax>(instr)) return lower_softmax(instr, *op, builder);
  }
  runtime::lower_plainly(instr, builder, builder.threads());
}

std::int64_t task_count(int threads, double cycles, std::int64_t most) {
  // Handing a task to another core, with its data, costs some thousands of cycles. A few tasks for each
  // thread let one that is ahead take work from one that is behind.
  constexpr double kLeastCycles = 10'000;
  constexpr std::int64_t kTasksPerThread = 4;
  if (threads == 1) return 1;
  const auto worthwhile = static_cast<std::int64_t>(std::min(cycles / kLeastCycles, 1e9));
  const std::int64_t count =
      std::max<std::int64_t>(1, std::min({worthwhile, most, threads * kTasksPerThread}));
  return count > threads ? count / threads * threads : count;
}

void add_open_step(PlanBuilder& builder, runtime::Step step, std::int64_t most, double cycles,
                   const std::function<std::int64_t(const Frame&)>& count,
                   std::function<void(const Frame&, Range)> run) {
  const auto tasks_for = [threads = builder.threads(), cycles](std::int64_t items) {
    return std::min(items, task_count(threads, cycles * static_cast<double>(items), items));
  };
  step.tasks = tasks_for(most);
  step.count_tasks = [=](const Frame& frame) { return tasks_for(count(frame)); };
  step.run = [=, run = std::move(run)](const Frame& frame, std::int64_t task) {
    const std::int64_t items = count(frame);
    run(frame, part_of(items, tasks_for(items), task));
  };
  builder.add(std::move(step));
}

std::string instruction_set() {
  const std::int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  const std::int64_t best = usable & -usable;
  return best == HWY_AVX3 ? "AVX-512" : hwy::TargetName(best);
}

}  // namespace plait::cpu
