#pragma once

#include "backends/cpu/gemm.hpp"

namespace plait::cpu {

/// A batch of matrices: every axis but the last two.
struct Matrices {
  explicit Matrices(Placed placed)
      : tensor(std::move(placed)),
        origin(tensor.origin()),
        rows(tensor.layout.shape.end()[-2]),
        columns(tensor.layout.shape.back()),
        row_stride(tensor.layout.strides.end()[-2]),
        column_stride(columns == 1 ? 1 : tensor.layout.strides.back()) {}

  Length open_rows() const { return tensor.length(tensor.layout.rank() - 2); }
  Length open_columns() const { return tensor.length(tensor.layout.rank() - 1); }

  std::int64_t count() const { return tensor.layout.size() / (rows * columns); }

  /// The distance from the origin to the matrix at a row-major position in the batch.
  std::int64_t offset(std::int64_t item) const {
    std::int64_t offset = 0;
    for (int axis = tensor.layout.rank() - 3; axis >= 0; item /= tensor.layout.shape[axis--]) {
      offset += item % tensor.layout.shape[axis] * tensor.layout.strides[axis];
    }
    return offset;
  }

  template <class T>
  Rows<T> in(const Frame& frame, std::int64_t item) const {
    return {frame.at<T>(origin) + offset(item), row_stride};
  }

  Placed tensor;
  Address origin;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

inline bool has_contiguous_rows(const Layout& layout) { return is_contiguous(layout, layout.rank() - 1); }

/// `tensor` if its rows are contiguous, and otherwise a copy of it in which they are.
Matrices with_contiguous_rows(PlanBuilder& builder, const Placed& tensor);

/// Packs rows of a right-hand side into `panels`. The last panel is filled up with zeros.
template <class T>
void pack_rows(const GemmKernels<T>& kernels, CopyKernel copy, Strided<const std::byte> from, Rows<T> panels,
               std::int64_t rows, std::int64_t columns) {
  if (from.column_stride == 1 && reinterpret_cast<std::uintptr_t>(from.data) % sizeof(T) == 0) {
    const std::array terms = {Term<T>{reinterpret_cast<const T*>(from.data), 1}};
    return kernels.sum_panels(terms, from.row_stride, panels, rows, columns);
  }
  const std::int64_t width = kernels.panel_width;
  for (std::int64_t column = 0; column < columns; column += width) {
    T* panel = panels.at(column / width);
    if (columns - column < width) std::fill_n(panel, rows * width, T{0});
    copy({from.data + column * from.column_stride * std::int64_t{sizeof(T)}, from.row_stride,
          from.column_stride},
         as_bytes<T>({panel, width}), rows, std::min(width, columns - column));
  }
}

/// Where the results of a batch of products go, and what happens to them on the way. Rows are contiguous.
struct Destination {
  Matrices c;
  PlacedFinish finish;
  std::optional<Matrices> residual;
  Activation activation;

  template <class T>
  Finish<T> finish_in(const Frame& frame, std::int64_t item) const {
    return finish.in<T>(frame, residual ? residual->offset(item) : 0);
  }
};

/// A matmul's operands. If they all share their right-hand side, the batch has been stacked where it can be.
struct Factors {
  Placed a;
  Placed b;  ///< It has no address, since constant weights may only be packed.
  Destination to;
};

void with_factors(const ir::Instr& instr, const ops::Epilogue& epilogue, PlanBuilder& builder,
                  const std::function<void(const Factors&)>& lower);

/// Adds a step whose tasks are those of `open`, and which activates their blocks.
template <class T>
void add_matmul_step(PlanBuilder& builder, const std::string& name, const OpenGemm<T>& open,
                     const Destination& to, const runtime::Task& run, std::size_t local_bytes) {
  const auto blocks = [open](const Frame& frame, std::int64_t task, const Activation::Visit& visit) {
    visit(open.in(frame).task(task));
  };
  runtime::Step step = open.with_tasks({.kernel = name, .run = run, .local_bytes = local_bytes});
  add_product_step(builder, to.activation.after(std::move(step), open.at_capacity().most_columns(), blocks));
}

/// How many times Strassen's method should halve a product: 0 where it would not win.
int strassen_depth(std::int64_t rows, std::int64_t columns, std::int64_t depth, Packing packing);

/// The rows of `a` and `b` are contiguous. Each side of the product is at least 2 to the power of `levels`.
[[gnu::cold]] void lower_strassen(const Matrices& a, const Matrices& b, const Destination& destination,
                                  int levels, PlanBuilder& builder);

}  // namespace plait::cpu
