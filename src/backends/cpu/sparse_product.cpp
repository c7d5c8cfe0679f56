#include "backends/cpu/sparse_product.hpp"

#include <ranges>

namespace plait::cpu {
namespace {

using Pattern = ops::SlicedPattern;

/// Splits `count` things into tasks of equal work, where the first i things take `cycles_before(i)`.
template <class Cycles>
std::vector<std::int64_t> balance(const PlanBuilder& builder, std::int64_t count,
                                  const Cycles& cycles_before) {
  const double total = cycles_before(count);
  const std::int64_t tasks = task_count(builder, total, count);
  std::vector<std::int64_t> bounds(tasks + 1, count);
  for (std::int64_t task = 0, first = 0; task < tasks; ++task) {
    while (cycles_before(first) < total * static_cast<double>(task) / static_cast<double>(tasks)) ++first;
    bounds[task] = first;
  }
  return bounds;
}

/// The number of `columns` if reading x at them would often miss a second-level cache, and otherwise 0.
/// Prefetching doubles the loads, which is a loss where the processor has them at hand. A sample from the
/// middle decides.
template <class T>
std::int64_t count_if_scattered(std::span<const std::int32_t> columns) {
  constexpr std::size_t kCachedLines = 8192;
  constexpr std::size_t kSample = 32 * kCachedLines;
  if (columns.size() < kSample) return 0;
  std::vector<std::size_t> cache(kCachedLines);
  std::size_t misses = 0;
  for (const std::int32_t column : columns.subspan((columns.size() - kSample) / 2, kSample)) {
    const std::size_t line = column * sizeof(T) / kAlignment;
    misses += std::exchange(cache[line % kCachedLines], line) != line ? 1 : 0;
  }
  return misses > kSample / 4 ? std::ssize(columns) : 0;
}

}  // namespace

Placed place_densely(PlanBuilder& builder, const ir::Object& object) {
  return stage_operand(builder, builder.place(object), is_row_major(object.layout()),
                       Layout::row_major(object.shape()));
}

template <class T>
BlockedProduct<T>::BlockedProduct(const ir::Instr& instr, const ops::SparseProduct& op, PlanBuilder& builder)
    : pattern_(op.pattern()),
      width_(instr.operand(1).shape().size() > 1 ? instr.operand(1).shape()[1] : 1),
      slots_(place_densely(builder, instr.operand(0)).origin()),
      x_(place_densely(builder, instr.operand(1)).origin()),
      repeats_(place_densely(builder, instr.operand(2)).origin()),
      scattered_far_(count_if_scattered<T>(pattern_->far)),
      scattered_long_(count_if_scattered<T>(pattern_->long_columns)) {
  if (!pattern_->pieces.empty()) add_pieces_step(builder);
}

template <class T>
void BlockedProduct<T>::add_pieces_step(PlanBuilder& builder) {
  const std::vector<Pattern::Piece>& pieces = pattern_->pieces;
  sums_ = builder.scratch(pieces.size() * width_ * sizeof(T));
  share_ = static_cast<double>(pattern_->first_long_slot()) / static_cast<double>(pattern_->slot_count());
  const std::vector<std::int64_t> bounds = balance(builder, std::ssize(pieces), [&](std::int64_t count) {
    return static_cast<double>(
        width_ * (count < std::ssize(pieces) ? pieces[count].first : std::ssize(pattern_->long_columns)));
  });
  const auto run = [*this, bounds](const Frame& frame, std::int64_t task) {
    T* sums = frame.at<T>(sums_);
    if (is_vector())
      return kernels_.pieces_times_vector(matrix(frame), bounds[task], bounds[task + 1], x(frame).data, sums);
    kernels_.pieces_times_rows(matrix(frame), bounds[task], bounds[task + 1], x(frame), width_,
                               {sums, width_});
  };
  builder.add(
      {.kernel = "sparse long rows", .tasks = std::ssize(bounds) - 1, .run = run, .share = 1 - share_});
}

template <class T>
std::vector<std::int64_t> BlockedProduct<T>::task_bounds(const PlanBuilder& builder,
                                                         double more_cycles_per_row) const {
  return balance(builder, pattern_->block_count(), [&](std::int64_t blocks) {
    return static_cast<double>(width_ * pattern_->blocks[blocks].start.slot) +
           (1 + more_cycles_per_row) * static_cast<double>(blocks * Pattern::kBlockRows);
  });
}

template class BlockedProduct<float>;
template class BlockedProduct<double>;

void lower_sparse_product(const ir::Instr& instr, const ops::SparseProduct& op, PlanBuilder& builder) {
  const Placed result = builder.place(instr.result());
  const Layout dense = Layout::row_major(result.layout.shape);
  ops::visit_wide_float(result.dtype, [&]<class T>() {
    const BlockedProduct<T> product(instr, op, builder);
    const std::vector<std::int64_t> bounds = product.task_bounds(builder, 0);
    stage_result(builder, result, is_row_major(result.layout), dense, [&](const Placed& into) {
      const auto run = [product, bounds, origin = into.origin(), width = dense.size() / dense.shape[0]](
                           const Frame& frame, std::int64_t task) {
        const Rows<T> y{frame.at<T>(origin), width};
        for (std::int64_t block = bounds[task]; block < bounds[task + 1]; ++block)
          product.multiply(frame, block, y.from(block * Pattern::kBlockRows));
      };
      builder.add(
          {.kernel = op.name(), .tasks = std::ssize(bounds) - 1, .run = run, .share = product.share()});
    });
  });
}

void lower_block_product(const ir::Instr& instr, const ops::BlockProduct& op, PlanBuilder& builder) {
  const std::shared_ptr<const ops::BlockPattern>& pattern = op.pattern();
  const Address values = place_densely(builder, instr.operand(0)).origin();
  const Address x = place_densely(builder, instr.operand(1)).origin();
  const Placed result = builder.place(instr.result());
  const std::vector<std::int64_t> bounds = balance(builder, pattern->rows(), [&](std::int64_t rows) {
    return static_cast<double>((pattern->starts[rows] + rows) * pattern->height * pattern->width) / 2;
  });
  const Layout dense = Layout::row_major(result.layout.shape);
  stage_result(builder, result, is_row_major(result.layout), dense, [&](const Placed& into) {
    ops::visit_wide_float(result.dtype, [&]<class T>() {
      const auto run = [=, y = into.origin(), kernel = pick<T>(sparse_kernels()).bsr_times_vector](
                           const Frame& frame, std::int64_t task) {
        kernel(*pattern, bounds[task], bounds[task + 1], frame.at<T>(values), frame.at<T>(x), frame.at<T>(y));
      };
      builder.add({.kernel = op.name(), .tasks = std::ssize(bounds) - 1, .run = run});
    });
  });
}

bool lower_linear_algebra(const ir::Instr& instr, PlanBuilder& builder) {
  const auto with = [&]<class Op>(void (*lower)(const ir::Instr&, const Op&, PlanBuilder&)) {
    const Op* op = ops::op_of<Op>(instr);
    if (op != nullptr) lower(instr, *op, builder);
    return op != nullptr;
  };
  return with(lower_sparse_product) || with(lower_block_product) || with(lower_triangular_solve);
}

}  // namespace plait::cpu
