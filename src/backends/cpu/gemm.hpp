// What matmul and the convolutions share: cutting a product into tasks, and a task into cache-sized blocks.
#pragma once

#include <functional>

#include "backends/cpu/activation.hpp"
#include "kernels/gemm.hpp"

namespace plait::cpu {

/// A test of what an earlier step has found out about the operands.
using Condition = std::function<bool(const Frame& frame)>;

/// Adds a step of a product, whose tasks do nothing unless `condition`, if any, holds. Under fast math they
/// flush denormals: trained weights are often tiny, and some processors take a hundred cycles over each.
void add_product_step(PlanBuilder& builder, runtime::Step step, Condition condition = {});

/// Rows at run time.
struct PlacedRows {
  Address origin{};
  std::int64_t pitch = 0;

  template <class T>
  Rows<T> in(const Frame& frame, std::int64_t shift = 0) const {
    return Rows<T>{frame.at<T>(origin), pitch}.from(0, shift);
  }
};

/// An op's epilogue at run time, less its scale, which goes into the packed weights, and its Activation.
struct PlacedFinish {
  /// Leaves `residual` to the caller, who knows what its rows are. `slot_shift` is as in ops::Separable.
  PlacedFinish(const ir::Instr& instr, const ops::Epilogue& epilogue, PlanBuilder& builder,
               std::size_t slot_shift = 0);

  template <class T>
  Finish<T> in(const Frame& frame, std::int64_t residual_shift = 0) const {
    return {frame.at<const T>(bias), residual.in<const T>(frame, residual_shift), clamps, static_cast<T>(low),
            static_cast<T>(high)};
  }

  Address bias;
  PlacedRows residual;
  bool clamps;
  double low;
  double high;
};

/// When a right-hand side is packed: whole and `ahead` of the product, or `by_task`, a cache-sized block at a
/// time.
enum class Packing : std::uint8_t { ahead, by_task };

/// A batch of products [rows, depth] x [depth, columns], where the right-hand sides are packed in panels.
///
/// A task computes a block of the result, a slab of the depth at a time. The slab of its rows stays in the
/// second-level cache while the panels pass. Only the slabs affect the result's bits.
template <class T>
class Gemm {
 public:
  Gemm(const PlanBuilder& builder, std::int64_t batch, std::int64_t rows, std::int64_t columns,
       std::int64_t depth, Packing packing = Packing::ahead);

  const GemmKernels<T>& kernels() const { return kernels_; }
  std::int64_t panels() const { return ceil_div(columns_, kernels_.panel_width); }
  /// The number of elements in one packed panel.
  std::int64_t panel_size() const { return depth_ * kernels_.panel_width; }
  std::int64_t packed_size() const { return panels() * panel_size(); }

  using Task = Block;
  std::int64_t tasks() const { return batch_ * row_parts_ * column_parts_; }
  Task task(std::int64_t index) const;
  /// Whether several tasks read the same rows of the left-hand side.
  bool shares_rows() const { return column_parts_ > 1; }
  /// The most rows that any task has.
  std::int64_t most_rows() const;
  std::int64_t most_columns() const;
  std::int64_t most_slab_depth() const { return round_up(ceil_div(depth_, slabs_), kLineElements); }

  /// Room for a copy of a slab of a task's rows. The odd cache line keeps them out of each other's cache
  /// sets.
  std::int64_t slab_pitch() const { return round_up(most_slab_depth(), 2 * kLineElements) + kLineElements; }
  std::size_t slab_bytes() const { return most_rows() * slab_pitch() * sizeof(T); }

  /// Whether rows this far apart are better copied than used where they lie.
  bool should_copy(std::int64_t pitch) const;

  /// Computes `task`'s block. `rows_of(slab)` gives its rows of the left-hand side, for a range of the depth.
  /// `packed` is the item's right-hand side; `into` and `finish` start at the block's corner.
  template <class RowsOf>
  void run(const Task& task, const RowsOf& rows_of, const T* packed, Rows<T> into, const Finish<T>& finish,
           const T* next_packed = nullptr) const {
    const T* first_panel = packed + task.columns.begin * depth_;
    const auto panels_of = [&](Range slab) {
      const T* next = slab.end == depth_ ? next_packed : first_panel + slab.end * kernels_.panel_width;
      return Panels{{first_panel + slab.begin * kernels_.panel_width, panel_size()}, next};
    };
    run_slabs(task, rows_of, panels_of, into, finish);
  }

  /// A slab of a task's columns, and the panel to fetch after it, if any.
  struct Panels {
    Rows<const T> rows;
    const T* next = nullptr;
  };

  /// Computes `task`'s block, where `panels_of(slab)` gives the right-hand side.
  template <class RowsOf, class PanelsOf>
  void run_slabs(const Task& task, const RowsOf& rows_of, const PanelsOf& panels_of, Rows<T> into,
                 const Finish<T>& finish) const {
    for (std::int64_t index = 0; index < slabs_; ++index) {
      const Range slab = part_of(depth_, slabs_, index, kLineElements);
      const Panels panels = panels_of(slab);
      kernels_.multiply({task.rows.size(), task.columns.size(), slab.size(), rows_of(slab), panels.rows, into,
                         finish.part(index == 0, index == slabs_ - 1, into), panels.next});
    }
  }

 private:
  static constexpr std::int64_t kLineElements = kAlignment / sizeof(T);

  void cut_for_packing_by_task(const PlanBuilder& builder);
  void cut_for_packing_ahead(const PlanBuilder& builder);
  std::int64_t tasks_wanted(const PlanBuilder& builder) const;

  GemmKernels<T> kernels_;
  std::int64_t batch_;
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t depth_;
  std::int64_t slabs_ = 1;
  std::int64_t row_parts_ = 1;
  std::int64_t column_parts_ = 1;
  bool rows_first_ = false;  // whether a thread keeps to some rows, rather than to some columns
};

extern template class Gemm<float>;
extern template class Gemm<double>;

template <class T>
Strided<std::byte> as_bytes(Rows<T> rows) {
  return {reinterpret_cast<std::byte*>(rows.data), rows.pitch, 1};
}

}  // namespace plait::cpu
