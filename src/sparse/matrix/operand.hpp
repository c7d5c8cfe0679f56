// A matrix on its way into a program.
#pragma once

#include <string>

#include "plait/engine.hpp"
#include "sparse/matrix/packed.hpp"

namespace plait::sparse {

/// A matrix as products take it. Its arrays stay on the device that last used them, and never change.
struct Operand : Packed {
  Operand() = default;
  /// Reads all the values.
  explicit Operand(const Packed& matrix);

  Array repeats;  ///< As in ops::SparseProduct.
};

/// An Operand in a graph. Calling it appends a product.
struct Placed {
  std::shared_ptr<const ops::SlicedPattern> pattern;
  Tensor slots;
  Tensor repeats;

  Tensor operator()(Program& program, const Tensor& x) const;
};

Placed as_constant(Graph& graph, const Operand& matrix);
/// Any matrix with the same pattern and type may be lent to it.
Placed as_input(Graph& graph, const std::string& name, const Operand& matrix);
/// `values` are in CSR order.
Placed from_values(Graph& graph, Program& program, const std::shared_ptr<const ops::SlicedPattern>& pattern,
                   const Tensor& values);

/// Binds an input without keeping it alive, so that an idle Engine holds nothing. It is bound again before
/// each run.
void lend(Engine& engine, const std::string& name, const Array& array);
void lend(Engine& engine, const std::string& name, const Operand& matrix);

}  // namespace plait::sparse
