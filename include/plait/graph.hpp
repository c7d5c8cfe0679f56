#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "plait/array.hpp"
#include "plait/export.hpp"

namespace plait {

namespace graph {
struct Access;
struct State;
struct Statements;
struct View;
}  // namespace graph

/// Axis numbers. Wherever Plait takes an axis, a negative one counts from the last.
using Axes = std::vector<int>;

/// A view of elements in a Graph. Making a view copies nothing and adds nothing to a Program.
class PLAIT_API Tensor {
 public:
  /// An empty handle, good only for assigning to.
  Tensor() = default;

  DType dtype() const;
  const Shape& shape() const;
  int rank() const;
  std::int64_t dim(int axis) const;
  std::int64_t size() const;

  /// The elements in row-major order under another shape. One extent may be -1, and is worked out.
  Tensor reshape(Shape shape) const;
  /// Axis i of the result is axis `order[i]` of this tensor.
  Tensor permute(const Axes& order) const;
  /// Swaps two axes, by default the last two.
  Tensor transpose(int first = -2, int second = -1) const;
  /// Every `step`-th position of `axis` in [begin, end), where 0 <= begin <= end <= dim(axis) and step > 0.
  Tensor slice(int axis, std::int64_t begin, std::int64_t end, std::int64_t step = 1) const;
  /// Reverses `axis`.
  Tensor flip(int axis) const;
  /// Repeats the tensor to fill `shape`, by NumPy's rules.
  Tensor broadcast_to(const Shape& shape) const;

 private:
  friend struct graph::Access;
  std::shared_ptr<graph::State> graph_;
  std::shared_ptr<const graph::View> view_;
};

using NamedTensors = std::map<std::string, Tensor>;

/// Joins tensors along `axis`, as a view.
PLAIT_API Tensor concat(const std::vector<Tensor>& parts, int axis);

/// The tensors of a computation. Copies of a Graph refer to the same graph; build it from one thread.
class PLAIT_API Graph {
 public:
  Graph();

  /// A tensor whose elements the caller binds to an Engine under `name`.
  Tensor input(const std::string& name, DType dtype, const Shape& shape);
  /// The elements are not copied until an Engine is compiled: leave them unchanged until then.
  Tensor constant(const Array& value);
  /// Hands `value` to the caller under `name` at the end of each run.
  void output(const std::string& name, const Tensor& value);

 private:
  friend struct graph::Access;
  std::shared_ptr<graph::State> state_;
};

/// Work to do, in order, on the tensors of one Graph. The functions in <plait/ops.hpp> append to it.
/// A copy of a Program is independent of the original.
class PLAIT_API Program {
 public:
  Program() = default;

 private:
  friend struct graph::Access;
  std::shared_ptr<graph::State> graph_;
  std::shared_ptr<graph::Statements> statements_;
};

}  // namespace plait
