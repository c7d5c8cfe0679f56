#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "plait/array.hpp"
#include "plait/codelets.hpp"
#include "plait/export.hpp"
#include "plait/tiles.hpp"

namespace plait {

namespace graph {
struct Access;
struct State;
struct Statements;
struct View;
class Vertices;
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

  /// One position of the first axis, which is dropped. A negative index counts from the end.
  Tensor operator[](std::int64_t index) const;
  /// The elements in row-major order, as a vector.
  Tensor flatten() const;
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

/// One vertex of a ComputeSet.
class PLAIT_API VertexRef {
 public:
  /// Binds a field to a tensor. A scalar takes one element, and a Vector a tensor of rank 1. A vector of
  /// scalars or of vectors gets an entry for each position of the tensor's first axis, or for each tensor of
  /// a list.
  void connect(const std::string& field, const Tensor& tensor) const;
  void connect(const std::string& field, const std::vector<Tensor>& tensors) const;

  /// Sets the initial value of a plain field, or the initial elements of a plain Vector, converted to its
  /// type.
  void set(const std::string& field, const Array& value) const;
  template <class T>
    requires std::is_arithmetic_v<T>
  void set(const std::string& field, T value) const {
    set(field, Array::borrow(dtype_of<T>(), {}, &std::as_const(value)));
  }

  void set_tile(int tile) const;
  /// Tells the `model` device how many cycles one worker spends on the vertex.
  void set_cycles(std::int64_t cycles) const;

 private:
  friend class ComputeSet;
  VertexRef() = default;
  std::shared_ptr<graph::State> graph_;
  graph::Vertices* set_ = nullptr;
  std::size_t index_ = 0;
};

/// Vertices that run in parallel. None may write an element that one on another tile reads or writes.
class PLAIT_API ComputeSet {
 public:
  /// An empty handle, good only for assigning to.
  ComputeSet() = default;

  /// Adds a vertex of a class from the Graph's codelets, such as "Dot" or "Scale<float>".
  VertexRef add(const std::string& vertex_class,
                const std::vector<std::pair<std::string, Tensor>>& connections = {}) const;

 private:
  friend struct graph::Access;
  friend class Graph;
  std::shared_ptr<graph::State> graph_;
  graph::Vertices* set_ = nullptr;
};

/// The tensors of a computation. Copies of a Graph refer to the same graph; build it from one thread.
class PLAIT_API Graph {
 public:
  Graph();
  /// Tile numbers refer to `machine`, which the `model` device then models.
  explicit Graph(const TileMachine& machine);

  const TileMachine& machine() const;

  /// A tensor that is zero at first and keeps its value from run to run, as the result of an op also does.
  /// The name is for messages and reports.
  Tensor variable(DType dtype, const Shape& shape, const std::string& name = {});
  /// A tensor whose elements the caller binds to an Engine under `name`.
  Tensor input(const std::string& name, DType dtype, const Shape& shape);
  /// A tensor with the elements of `value`. They are copied only when an Engine is compiled, so leave them
  /// unchanged until then.
  Tensor constant(const Array& value, const std::string& name = {});
  /// An int64 constant with the integers from `start` up to but not including `stop`, as in NumPy.
  Tensor arange(std::int64_t stop);
  Tensor arange(std::int64_t start, std::int64_t stop, std::int64_t step = 1);
  /// Hands `value` to the caller under `name` at the end of each run.
  void output(const std::string& name, const Tensor& value);

  /// Lets `Engine::read` or `Engine::write` reach `tensor` under `name`, between runs.
  void host_read(const std::string& name, const Tensor& tensor);
  void host_write(const std::string& name, const Tensor& tensor);

  /// Compiles the vertex classes in a C++ file, or loads those that `compile_codelets` has compiled.
  void add_codelets(const std::filesystem::path& file, const CodeletOptions& options = {});
  void add_codelet_source(const std::string& source, const CodeletOptions& options = {});
  ComputeSet compute_set(const std::string& name = {});

  /// Places the elements of any view on a tile. A later call overrides an earlier one.
  void set_tile(const Tensor& tensor, int tile);
  /// Spreads the elements evenly over the first tiles, in order, in whole multiples of `grain` and with at
  /// least `least_per_tile` on each tile but the last.
  void map_linearly(const Tensor& tensor, std::int64_t least_per_tile = 1, std::int64_t grain = 1);
  /// Where the elements of `tensor` lie. Those that have no tile are left out.
  TileMapping tile_mapping(const Tensor& tensor) const;

 private:
  friend struct graph::Access;
  std::shared_ptr<graph::State> state_;
};

/// Work to do, in order, on the tensors of one Graph. The functions in <plait/ops.hpp> and
/// <plait/program.hpp> append to it. A copy of a Program is independent of the original.
class PLAIT_API Program {
 public:
  Program() = default;

 private:
  friend struct graph::Access;
  std::shared_ptr<graph::State> graph_;
  std::shared_ptr<graph::Statements> statements_;
};

}  // namespace plait
