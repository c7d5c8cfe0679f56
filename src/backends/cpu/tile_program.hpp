// An expression runs a tile at a time, with the values between its operands and its results in registers or
// in the first-level cache. So memory is crossed once however long the expression, and no compiler is needed
// at run time.
#pragma once

#include <functional>

#include "backends/cpu/tiling.hpp"
#include "kernels/chain.hpp"

namespace plait::cpu {

/// A typical expression's few buffers of this size fill the first-level cache.
inline constexpr std::int64_t kBufferBytes = 4096;

/// One function over rows of elements.
class MapCall {
 public:
  MapCall() = default;
  /// `arguments` are the types of those that it takes.
  MapCall(ops::Function function, std::span<const DType> arguments, DType result);

  void operator()(Rows<std::byte> into, const Rows<const std::byte>* arguments, std::int64_t rows,
                  std::int64_t columns) const;

 private:
  MapKernel kernel_ = nullptr;
  ops::ElementLoop loop_ = nullptr;          // used where there is no kernel
  std::vector<std::int64_t> element_bytes_;  // of the arguments, and then of the result
};

/// An expression and its tensors.
struct Sweep {
  const ops::Elementwise* op;
  /// For each argument and then each result. A product has a dummy, and a total is broadcast along its axis.
  std::vector<Placed> tensors;
  /// Computes a block of rows of the product, if there is one. Those are then the tiles.
  std::function<void(const Frame& frame, std::int64_t block, std::byte* into)> product{};
  /// Each reduction has a total for every so many tiles along its axis, this many elements after the last.
  std::int64_t tiles_in_total = 1;
  std::vector<std::int64_t> total_strides{};
};

/// All that is done to each tile. A run of arithmetic is one Chain, and any other node calls a kernel.
class TileProgram {
 public:
  /// Tensor i of the sweep is tensor i + 1 of the tiling.
  TileProgram(const Sweep& sweep, Tiling tiling);

  /// Whether whole tiles pass through the cache, and so should be small.
  bool has_buffers() const { return has_buffers_; }
  std::size_t local_bytes() const { return local_bytes_; }

  /// `tiles` begin and end where totals do.
  void run(const Frame& frame, Range tiles) const;
  /// For a Tiling of matrices, and an expression with no reductions.
  void run(const Frame& frame, const Tiling::Tile& block) const;

 private:
  class Writer;
  class Task;

  /// A value that is used where it lies in a tensor.
  struct Binding {
    int value;
    TiledTensor tensor;
  };

  /// A value that is copied between a tensor and the thread's scratch.
  struct Transfer {
    int value;
    TiledTensor tensor;
    CopyKernel copy;
    bool is_one_row = false;  ///< A row that repeats need be copied only once.
  };

  /// A Chain if it has a kernel, and otherwise a call.
  struct Phase {
    ChainKernel kernel = nullptr;
    Chain chain{};
    MapCall call{};
    ops::Elementwise::Node node{};
    int value = 0;
  };

  /// Reduces a tile to a total for each of its rows, or for each of its columns. It may use `scratch`.
  using Fold = std::function<void(Rows<const std::byte> terms, std::byte* totals, std::int64_t rows,
                                  std::int64_t columns, std::byte* scratch)>;

  struct Reduction {
    int value;
    int part;            ///< The place of one tile's totals.
    std::size_t totals;  ///< In the thread's scratch, followed by room for a part.
    std::size_t bytes;
    Fold fold;  ///< Empty if a Chain does that.
    MapCall combine;
    TiledTensor tensor;
    std::int64_t stride;
    CopyKernel copy;
  };

  /// A place as a task begins, with its data as a position in the thread's scratch.
  struct Home {
    std::size_t offset = 0;
    std::int64_t pitch = 0;
    std::int64_t mask = 0;
  };

  Tiling tiling_;
  std::int64_t tiles_in_total_;
  decltype(Sweep::product) product_;
  /// Whether every value's rows touch, so that a tile is computed as one row.
  bool is_joined_ = false;
  std::vector<Home> homes_;
  std::vector<Binding> bindings_;
  std::vector<Transfer> loads_;
  std::vector<Phase> phases_;
  std::vector<Reduction> reductions_;
  std::vector<Transfer> stores_;
  std::size_t fold_scratch_ = 0;
  std::size_t local_bytes_ = 0;
  bool has_buffers_ = false;
};

}  // namespace plait::cpu
