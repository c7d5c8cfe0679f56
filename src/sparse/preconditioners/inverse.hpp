// A preconditioner as set-up leaves it: some arrays, and a program over them.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "plait/experimental/ir.hpp"
#include "sparse/algebra.hpp"
#include "sparse/matrix/operand.hpp"

namespace plait::sparse {

/// The op that multiplies by a matrix, and its operands but for the vector. A diagonal matrix has no op.
struct StoredMatrix {
  std::shared_ptr<const ir::Op> product;
  std::vector<Array> arrays;
};

StoredMatrix store(const DeviceMatrix& matrix);
/// It takes blocks. `product` is that of a matrix with the same pattern, or null.
StoredMatrix store(const HostMatrix& matrix, DType dtype, std::shared_ptr<const ir::Op> product = nullptr);
StoredMatrix store_diagonal(std::span<const double> diagonal, DType dtype);

/// A StoredMatrix among the arrays of an ApproximateInverse.
struct HeldMatrix {
  std::shared_ptr<const ir::Op> product;
  std::size_t first = 0;
  std::size_t count = 0;

  Value times(std::span<const Value> arrays, const Value& x) const;
};

struct ApproximateInverse {
  using Apply = std::function<Value(std::span<const Value> arrays, const Value& r)>;

  std::vector<Array> arrays{};
  /// Empty for the identity.
  Apply apply{};
  /// What `apply` depends on besides the matrix's pattern, if anything. It will do for the arrays of any
  /// other with the same form.
  std::shared_ptr<const void> form{};
  std::string note{};

  /// These add to the arrays.
  HeldMatrix hold(const StoredMatrix& matrix);
  Apply hold(const ApproximateInverse& part);

  /// `place` brings an array into the graph. `script` must outlive the result.
  Map bind(Script& script, const std::function<Tensor(const Array&)>& place) const;
};

}  // namespace plait::sparse
