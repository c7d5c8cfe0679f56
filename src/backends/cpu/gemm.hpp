// What matmul and the convolutions share: cutting a product into tasks, and a task into cache-sized blocks.
#pragma once

#include <functional>

#include "backends/cpu/activation.hpp"
#include "backends/cpu/paired_product.hpp"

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
/// time. `paired` is ahead, and balanced for Winograd's inner-product identity.
enum class Packing : std::uint8_t { ahead, by_task, paired };

/// How to pack a right-hand side ahead of a product with at most these `rows`.
Packing packing_ahead(const PlanBuilder& builder, DType dtype, std::int64_t rows, std::int64_t columns,
                      std::int64_t depth);

/// Up to this many rows, writing a packed copy of the right-hand side to memory costs much compared with the
/// product.
inline constexpr std::int64_t kFewRows = 256;

/// A batch of products [rows, depth] x [depth, columns], where the right-hand sides are packed in panels.
///
/// A task computes a block of the result, a slab of the depth at a time. The slab of its rows stays in the
/// second-level cache while the panels pass. Only the slabs affect the result's bits.
template <class T>
class Gemm {
 public:
  Gemm(int threads, std::int64_t batch, std::int64_t rows, std::int64_t columns, std::int64_t depth,
       Packing packing = Packing::ahead);

  const GemmKernels<T>& kernels() const { return kernels_; }
  std::int64_t panels() const { return ceil_div(columns_, kernels_.panel_width); }
  /// The number of elements in one packed panel. If it is paired, the scales of each slab follow its weights.
  std::int64_t panel_size() const { return scales_start(is_paired() ? slabs_ : 0); }
  std::int64_t packed_size() const { return panels() * panel_size(); }

  bool is_paired() const { return paired_.has_value(); }
  /// Tasks that pack one right-hand side between them: `wanted` if that is free to choose, and the rows and
  /// columns of each.
  std::int64_t packing_tasks(std::int64_t wanted) const;
  Block packing_task(std::int64_t tasks, std::int64_t index) const;
  /// The panels of `packed`, from the corner of `block`.
  Rows<T> panels_at(T* packed, const Block& block) const {
    return Rows<T>{packed, panel_size()}.from(block.columns.begin / kernels_.panel_width,
                                              block.rows.begin * kernels_.panel_width);
  }
  /// Completes the packing of a `block` of whole slabs and panels. Only a paired product needs it.
  void balance(T* packed, const Block& block) const;
  /// The scratch that a task of a paired product needs.
  std::size_t pairing_bytes() const { return is_paired() ? paired_bytes(most_rows(), most_slab_depth()) : 0; }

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

  /// The rows of a panel that a task packs. The odd one keeps the panels out of each other's cache sets.
  std::int64_t panel_rows() const { return most_slab_depth() + 1; }

  /// Whether rows this far apart are better copied than used where they lie.
  bool should_copy(std::int64_t pitch) const;

  /// Computes `task`'s block. `rows_of(slab)` gives its rows of the left-hand side, for a range of the depth.
  /// `packed` is the item's right-hand side; `into` and `finish` start at the block's corner. `pairing` has
  /// room for `pairing_bytes`, and `next_packed` is fetched meanwhile.
  template <class RowsOf>
  void run(const Task& task, const RowsOf& rows_of, const T* packed, Rows<T> into, const Finish<T>& finish,
           std::byte* pairing = nullptr, const T* next_packed = nullptr) const {
    for (std::int64_t index = 0; index < slabs_; ++index)
      run_slab(task, index, rows_of(slab(index)), packed, into, finish, pairing, next_packed);
  }

  /// Computes `task`'s block, where `panels_of(slab)` packs the right-hand side, or finds it if it has an
  /// `unpacked_pitch`.
  template <class RowsOf, class PanelsOf>
  void run_slabs(const Task& task, const RowsOf& rows_of, const PanelsOf& panels_of, Rows<T> into,
                 const Finish<T>& finish, std::int64_t unpacked_pitch = 0) const {
    for (std::int64_t index = 0; index < slabs_; ++index) {
      const Range part = slab(index);
      kernels_.multiply({task.rows.size(), task.columns.size(), part.size(), rows_of(part), panels_of(part),
                         into, finish.part(index == 0, index == slabs_ - 1, into), nullptr, unpacked_pitch});
    }
  }

 private:
  template <class>
  friend class OpenGemm;

  static constexpr std::int64_t kLineElements = kAlignment / sizeof(T);

  void cut_for_packing_by_task(int threads);
  void cut_for_packing_ahead(int threads);
  std::int64_t tasks_wanted(int threads) const;
  Range slab(std::int64_t index) const { return part_of(depth_, slabs_, index, kLineElements); }
  std::int64_t scales_start(std::int64_t slab) const {
    return (depth_ + slab * kPanelScales) * kernels_.panel_width;
  }
  void run_slab(const Task& task, std::int64_t index, Rows<const T> rows, const T* packed, Rows<T> into,
                const Finish<T>& finish, std::byte* pairing, const T* next_packed) const;

  GemmKernels<T> kernels_;
  std::optional<PairedKernels> paired_;
  std::int64_t batch_;
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t depth_;
  std::int64_t slabs_ = 1;
  std::int64_t row_parts_ = 1;
  std::int64_t column_parts_ = 1;
  bool rows_first_ = false;  // whether a thread keeps to some rows, rather than to some columns
};

/// A Gemm whose sides may have lengths. It is then cut anew in each run, just as it would be for those sides.
template <class T>
class OpenGemm {
 public:
  OpenGemm(int threads, std::int64_t batch, const Length& rows, const Length& columns, const Length& depth,
           Packing packing = Packing::ahead);

  bool is_open() const { return is_open_; }
  const Gemm<T>& at_capacity() const { return at_capacity_; }
  /// The rows and the columns must not be empty, as they are not within a task.
  Gemm<T> in(const Frame& frame) const {
    if (!is_open_) return at_capacity_;
    return {threads_, at_capacity_.batch_, rows_.in(frame), columns_.in(frame), depth_.in(frame), packing_};
  }

  // The most that any run needs: for a copy of a slab of a task's rows, for a task's own panels, and for
  // pairing.
  std::size_t slab_bytes() const;
  std::size_t panel_bytes() const;
  std::size_t pairing_bytes() const;

  /// `step`, with this product's tasks.
  runtime::Step with_tasks(runtime::Step step) const;

 private:
  std::int64_t most_rows() const;

  int threads_;
  Length rows_;
  Length columns_;
  Length depth_;
  Packing packing_;
  bool is_open_;
  Gemm<T> at_capacity_;
};

extern template class Gemm<float>;
extern template class Gemm<double>;
extern template class OpenGemm<float>;
extern template class OpenGemm<double>;

template <class T>
Strided<std::byte> as_bytes(Rows<T> rows) {
  return {reinterpret_cast<std::byte*>(rows.data), rows.pitch, 1};
}

}  // namespace plait::cpu
