// A matrix on its way into a program.
#pragma once

#include <string>

#include "plait/engine.hpp"
#include "sparse/matrix/packed.hpp"

namespace plait::sparse {

/// A matrix as products take it. Its arrays stay on the device that last used them, and never change.
struct DeviceMatrix : Packed {
  DeviceMatrix() = default;
  /// Reads all the values.
  explicit DeviceMatrix(const Packed& matrix);

  Array repeats;  ///< As in ops::SparseProduct.
};

/// A DeviceMatrix in a graph. Calling it appends a product.
struct GraphMatrix {
  std::shared_ptr<const ops::SlicedPattern> pattern;
  Tensor slots;
  Tensor repeats;

  Tensor operator()(Program& program, const Tensor& x) const;
};

GraphMatrix as_constant(Graph& graph, const DeviceMatrix& matrix);
/// Any matrix with the same pattern and type may be lent to it.
GraphMatrix as_input(Graph& graph, const std::string& name, const DeviceMatrix& matrix);
/// `values` are in CSR order.
GraphMatrix from_values(Graph& graph, Program& program,
                        const std::shared_ptr<const ops::SlicedPattern>& pattern, const Tensor& values);

/// Binds an input without keeping it alive, so that an idle Engine holds nothing. It is bound again before
/// each run.
void lend(Engine& engine, const std::string& name, const Array& array);
void lend(Engine& engine, const std::string& name, const DeviceMatrix& matrix);

}  // namespace plait::sparse
