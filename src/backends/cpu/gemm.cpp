#include "backends/cpu/gemm.hpp"

#include "base/float_mode.hpp"

namespace plait::cpu {
namespace {

/// Each slab costs a pass over the result, which outweighs a panel's slab overflowing the first-level cache.
constexpr std::int64_t kSlabDepth = 512;
/// A slab of a task's rows takes a quarter of a 512 KiB second-level cache, which another thread may share.
constexpr std::int64_t kSlabBytes = 128 << 10;
/// Weights of more than `kFarBytes` come from memory for each task, so there the tasks have twice the rows.
constexpr std::int64_t kFarBytes = 12 << 20;
/// With several slabs, a task's block of the result is crossed for each, and should stay near too.
constexpr std::int64_t kMostColumns = 1024;
/// A task that packs for itself reads at most this much of each row.
constexpr std::int64_t kWidestPackedBytes = 2048;
/// Shallower slabs count as this deep, which bounds the rows of a task.
constexpr std::int64_t kShallowSlab = 128;

/// With few columns the product waits for the left-hand side, whose rows come quickest in long runs.
std::int64_t deepest_slab(std::int64_t columns, std::int64_t depth) {
  return columns <= 32 && depth >= 4 * kSlabDepth ? 4 * kSlabDepth : kSlabDepth;
}

std::int64_t slab_bytes_for(std::int64_t weight_bytes) {
  return weight_bytes > kFarBytes ? 2 * kSlabBytes : kSlabBytes;
}

/// The rows that a task needs to hide the time of loading `bytes` of weights, from a cache or from
/// memory.
std::int64_t rows_to_hide(std::int64_t bytes) { return bytes <= 2 << 20 ? 24 : 96; }

}  // namespace

void add_product_step(PlanBuilder& builder, runtime::Step step, Condition condition) {
  step.run = [run = std::move(step.run), condition = std::move(condition),
              flushes = builder.math() != Math::strict](const Frame& frame, std::int64_t task) {
    if (condition && !condition(frame)) return;
    std::optional<FloatMode> mode;
    if (flushes) mode.emplace(/*flush_denormals=*/true);
    run(frame, task);
  };
  builder.add(std::move(step));
}

PlacedFinish::PlacedFinish(const ir::Instr& instr, const ops::Epilogue& epilogue, PlanBuilder& builder,
                           std::size_t slot_shift)
    : clamps(epilogue.clamps()), low(epilogue.low), high(epilogue.high) {
  if (epilogue.bias) bias = place_vector(builder, instr.operand(slot_shift + epilogue.bias_slot()));
}

Packing packing_ahead(const PlanBuilder& builder, DType dtype, std::int64_t rows, std::int64_t columns,
                      std::int64_t depth) {
  // Weights that other shapes will share are packed in one way for all.
  const bool is_tall = rows >= kLeastPairedRows || builder.expects_more_plans();
  const bool pairs = builder.math() != Math::strict && dtype == DType::float32 && is_tall;
  return pairs && is_worth_pairing(columns, depth) ? Packing::paired : Packing::ahead;
}

template <class T>
Gemm<T>::Gemm(int threads, std::int64_t batch, std::int64_t rows, std::int64_t columns, std::int64_t depth,
              Packing packing)
    : kernels_(pick<T>(gemm_kernels())), batch_(batch), rows_(rows), columns_(columns), depth_(depth) {
  if (packing == Packing::paired) paired_ = paired_kernels();
  if (packing == Packing::by_task) {
    cut_for_packing_by_task(threads);
  } else {
    cut_for_packing_ahead(threads);
  }
}

template <class T>
std::int64_t Gemm<T>::packing_tasks(std::int64_t wanted) const {
  // Balancing needs a whole slab, and a few panels of one stay in cache.
  return is_paired() ? slabs_ * ceil_div(panels(), 4) : wanted;
}

template <class T>
Block Gemm<T>::packing_task(std::int64_t tasks, std::int64_t index) const {
  if (!is_paired()) return {0, part_of(depth_, tasks, index), {0, columns_}};
  const std::int64_t parts = tasks / slabs_;
  return {0, slab(index / parts), part_of(columns_, parts, index % parts, kernels_.panel_width)};
}

template <class T>
void Gemm<T>::balance(T* packed, const Block& block) const {
  if constexpr (std::is_same_v<T, float>) {
    const std::int64_t width = kernels_.panel_width;
    for (std::int64_t index = 0; paired_ && index < slabs_; ++index) {
      const Range part = slab(index);
      if (part.begin < block.rows.begin || part.end > block.rows.end) continue;
      for (std::int64_t column = block.columns.begin; column < block.columns.end; column += width) {
        T* panel = packed + column / width * panel_size();
        paired_->balance(panel + part.begin * width, part.size(), panel + scales_start(index));
      }
    }
  }
}

template <class T>
void Gemm<T>::run_slab(const Task& task, std::int64_t index, Rows<const T> rows, const T* packed,
                       Rows<T> into, const Finish<T>& finish, std::byte* pairing,
                       const T* next_packed) const {
  const std::int64_t width = kernels_.panel_width;
  const T* panel = packed + task.columns.begin / width * panel_size();
  const Range part = slab(index);
  const bool is_last = index == slabs_ - 1;
  const GemmBlock<T> block{task.rows.size(),
                           task.columns.size(),
                           part.size(),
                           rows,
                           {panel + part.begin * width, panel_size()},
                           into,
                           finish.part(index == 0, is_last, into),
                           is_last ? next_packed : panel + part.end * width};
  if constexpr (std::is_same_v<T, float>) {
    if (paired_) {
      return multiply_paired(kernels_, *paired_,
                             {block, panel + scales_start(index), rows_ < kLeastPairedRows, pairing});
    }
  }
  kernels_.multiply(block);
}

template <class T>
std::int64_t Gemm<T>::tasks_wanted(int threads) const {
  // Fewer rows than a tile's take as long as it does, waiting for the panels.
  const double cycles = static_cast<double>(batch_ * std::max(rows_, kTileRows)) *
                        static_cast<double>(packed_size()) / static_cast<double>(2 * kernels_.lanes);
  return task_count(threads, cycles, batch_ * ceil_div(rows_, kTileRows) * panels());
}

template <class T>
void Gemm<T>::cut_for_packing_by_task(int threads) {
  // The fewer the rows, the more it matters that the right-hand side is read in long runs, and the less it
  // costs to cross the result for each of many shallow slabs.
  const std::int64_t width = (rows_ <= 64 ? kWidestPackedBytes : kWidestPackedBytes / 2) / sizeof(T);
  const std::int64_t longer_side = std::max(std::min(rows_, kFewRows), std::min(width, columns_));
  row_parts_ = ceil_div(rows_, kFewRows);
  slabs_ = ceil_div(std::max<std::int64_t>(depth_, 1),
                    std::clamp<std::int64_t>(kSlabBytes / sizeof(T) / longer_side, 64, kSlabDepth));
  // Tasks that share columns pack them twice, and narrow ones read short runs, so there are no more than
  // needed.
  const std::int64_t used = std::min<std::int64_t>(tasks_wanted(threads), threads);
  column_parts_ = ceil_div(columns_, width);
  while (column_parts_ < panels() && tasks() % used != 0 && tasks() < 4 * used) ++column_parts_;
  row_parts_ = std::max(row_parts_, std::min(ceil_div(used, tasks()), ceil_div(rows_, kTileRows)));
}

template <class T>
void Gemm<T>::cut_for_packing_ahead(int threads) {
  slabs_ = ceil_div(depth_, deepest_slab(columns_, depth_));
  row_parts_ =
      ceil_div(rows_, slab_bytes_for(packed_size() * sizeof(T)) /
                          (std::max<std::int64_t>(ceil_div(depth_, slabs_), kShallowSlab) * sizeof(T)));
  // A second task wakes a second thread, which a product that fits the cache whole may be too small to repay.
  if (rows_ * (depth_ + columns_) * std::int64_t{sizeof(T)} <= kSlabBytes) row_parts_ = 1;
  column_parts_ = ceil_div(columns_, kMostColumns);
  const std::int64_t least_rows = rows_to_hide(packed_size() * sizeof(T));
  rows_first_ = rows_ >= std::min(columns_, least_rows * threads);

  // Cutting the longer side of a block adds least to what the tasks read between them. But a thread that
  // keeps the same rows from layer to layer finds them in its own cache, so rows are cut while they are many.
  const std::int64_t wanted = tasks_wanted(threads);
  const auto is_even = [&] { return tasks() % threads == 0; };
  while (tasks() < wanted || (wanted > 1 && !is_even() && tasks() < 2 * wanted)) {
    const bool can_cut_rows = row_parts_ < ceil_div(rows_, kTileRows);
    const bool can_cut_columns = column_parts_ < panels();
    if (!can_cut_rows && !can_cut_columns) break;
    const bool are_rows_better =
        rows_ / row_parts_ > columns_ / column_parts_ || rows_ / (row_parts_ + 1) >= least_rows;
    // Once each thread has rows of its own, fewer tasks are better than sharing them.
    if (!are_rows_better && rows_first_ && column_parts_ == 1 && is_even()) break;
    ++(can_cut_rows && (!can_cut_columns || are_rows_better) ? row_parts_ : column_parts_);
  }
}

template <class T>
auto Gemm<T>::task(std::int64_t index) const -> Task {
  const std::int64_t block = index % (row_parts_ * column_parts_);
  return {index / (row_parts_ * column_parts_),
          part_of(rows_, row_parts_, rows_first_ ? block / column_parts_ : block % row_parts_, kTileRows),
          part_of(columns_, column_parts_, rows_first_ ? block % column_parts_ : block / row_parts_,
                  kernels_.panel_width)};
}

template <class T>
std::int64_t Gemm<T>::most_rows() const {
  return ceil_div(ceil_div(rows_, kTileRows), row_parts_) * kTileRows;
}

template <class T>
std::int64_t Gemm<T>::most_columns() const {
  return ceil_div(panels(), column_parts_) * kernels_.panel_width;
}

template <class T>
bool Gemm<T>::should_copy(std::int64_t pitch) const {
  // Rows a multiple of 2 KiB apart crowd into a few cache sets. A copy costs as much as two columns do.
  // A paired product copies them anyway.
  return pitch * sizeof(T) % 2048 == 0 && most_columns() >= 64 && !is_paired();
}

template <class T>
OpenGemm<T>::OpenGemm(int threads, std::int64_t batch, const Length& rows, const Length& columns,
                      const Length& depth, Packing packing)
    : threads_(threads),
      rows_(rows),
      columns_(columns),
      depth_(depth),
      packing_(packing),
      is_open_(rows.is_open() || columns.is_open() || depth.is_open()),
      at_capacity_(threads, batch, rows.most(), columns.most(), depth.most(), packing) {}

template <class T>
std::int64_t OpenGemm<T>::most_rows() const {
  const std::int64_t shallowest =
      std::min(kShallowSlab, std::min(depth_.most(), kSlabDepth) + columns_.most());
  const std::int64_t rows =
      packing_ == Packing::by_task
          ? kFewRows
          : slab_bytes_for(at_capacity_.packed_size() * sizeof(T)) / sizeof(T) / shallowest;
  return std::min(rows, rows_.most()) + 2 * kTileRows;
}

template <class T>
std::size_t OpenGemm<T>::pairing_bytes() const {
  if (!is_open_ || !at_capacity_.is_paired()) return at_capacity_.pairing_bytes();
  return paired_bytes(most_rows(), at_capacity_.most_slab_depth());
}

template <class T>
std::size_t OpenGemm<T>::slab_bytes() const {
  if (!is_open_) return at_capacity_.slab_bytes();
  const std::int64_t depth = std::min(depth_.most(), deepest_slab(columns_.most(), depth_.most()));
  const std::int64_t pitch = round_up(depth, 2 * Gemm<T>::kLineElements) + Gemm<T>::kLineElements;
  return most_rows() * pitch * sizeof(T);
}

template <class T>
std::size_t OpenGemm<T>::panel_bytes() const {
  if (!is_open_) return at_capacity_.panel_rows() * at_capacity_.most_columns() * sizeof(T);
  const std::int64_t rows = round_up(std::min(depth_.most(), kSlabDepth), Gemm<T>::kLineElements) + 1;
  return rows * kWidestPackedBytes;
}

template <class T>
runtime::Step OpenGemm<T>::with_tasks(runtime::Step step) const {
  step.tasks = at_capacity_.tasks();
  if (is_open_) {
    step.count_tasks = [*this](const Frame& frame) {
      return rows_.in(frame) > 0 && columns_.in(frame) > 0 ? in(frame).tasks() : 0;
    };
  }
  return step;
}

template class Gemm<float>;
template class Gemm<double>;
template class OpenGemm<float>;
template class OpenGemm<double>;

}  // namespace plait::cpu
