#include "backends/cpu/gemm.hpp"

namespace plait::cpu {
namespace {

/// Each slab costs a pass over the result, which outweighs a panel's slab overflowing the first-level cache.
constexpr std::int64_t kSlabDepth = 512;
/// A slab of a task's rows takes a quarter of a 512 KiB second-level cache, which another thread may share.
constexpr std::int64_t kSlabBytes = 128 << 10;
/// With several slabs, a task's block of the result is crossed for each, and should stay near too.
constexpr std::int64_t kMostColumns = 1024;

}  // namespace

PlacedFinish::PlacedFinish(const ir::Instr& instr, const ops::Epilogue& epilogue, PlanBuilder& builder)
    : clamps(epilogue.clamps()), low(epilogue.low), high(epilogue.high) {
  if (epilogue.bias) bias = place_vector(builder, instr.operand(epilogue.bias_slot()));
}

template <class T>
Gemm<T>::Gemm(const PlanBuilder& builder, std::int64_t batch, std::int64_t rows, std::int64_t columns,
              std::int64_t depth)
    : kernels_(pick<T>(gemm_kernels())),
      batch_(batch),
      rows_(rows),
      columns_(columns),
      depth_(depth),
      slabs_(ceil_div(depth, kSlabDepth)),

      row_parts_(
          ceil_div(rows, kSlabBytes / (std::max<std::int64_t>(ceil_div(depth, slabs_), 128) * sizeof(T)))),
      column_parts_(ceil_div(columns, kMostColumns)) {
  const std::int64_t tiles = ceil_div(rows, kTileRows);
  // Fewer rows than a tile's take as long as it does, waiting for the panels.
  const double cycles = static_cast<double>(batch * std::max(rows, kTileRows)) *
                        static_cast<double>(packed_size()) / static_cast<double>(2 * kernels_.lanes);
  const std::int64_t wanted = task_count(builder, cycles, batch * tiles * panels());

  // Cutting the longer side of a block adds least to what the tasks read between them.
  const auto is_uneven = [&] {
    return wanted > 1 && tasks() % builder.threads() != 0 && tasks() < 2 * wanted;
  };
  while (tasks() < wanted || is_uneven()) {
    const bool can_cut_rows = row_parts_ < tiles;
    const bool can_cut_columns = column_parts_ < panels();
    if (!can_cut_rows && !can_cut_columns) break;
    ++(can_cut_rows && (!can_cut_columns || rows / row_parts_ > columns / column_parts_) ? row_parts_
                                                                                         : column_parts_);
  }
}

template <class T>
auto Gemm<T>::task(std::int64_t index) const -> Task {
  // Neighbouring tasks, which tend to run on one thread, share the larger operand.
  const std::int64_t block = index % (row_parts_ * column_parts_);
  const bool rows_first = rows_ >= columns_;
  return {index / (row_parts_ * column_parts_),
          part_of(rows_, row_parts_, rows_first ? block / column_parts_ : block % row_parts_, kTileRows),
          part_of(columns_, column_parts_, rows_first ? block % column_parts_ : block / row_parts_,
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
  return pitch * sizeof(T) % 2048 == 0 && most_columns() >= 64;
}

template class Gemm<float>;
template class Gemm<double>;

}  // namespace plait::cpu
