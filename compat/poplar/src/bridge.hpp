// How Poplar's handles, types and errors become Plait's, and back.
#pragma once

#include <sstream>

#include "plait/plait.hpp"
#include "poplar/Engine.hpp"

namespace poplar::detail {

template <class Error, class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(message.str());
}

/// Runs `work`, and throws whatever Plait refuses as an `Error`.
template <class Error, class Work>
decltype(auto) refusing_as(const Work& work) {
  try {
    return work();
  } catch (const plait::InputError& error) {
    throw Error(error.what());
  } catch (const plait::Error& error) {
    throw poplar::runtime_error(error.what());
  }
}

struct Statements {
  plait::Program program;
  /// The streams that `program` uses. Poplar lets the others be connected too.
  std::set<std::string> streams;
};

struct Access {
  static const plait::Tensor& view(const Tensor& tensor) {
    if (!tensor.valid()) fail<poplar_error>("the Tensor is empty: nothing was assigned to it");
    return *tensor.view_;
  }
  static Tensor tensor(plait::Tensor view, const Type& type) {
    Tensor tensor;
    tensor.view_ = std::make_shared<const plait::Tensor>(std::move(view));
    tensor.type_ = type;
    return tensor;
  }

  static const plait::ComputeSet& set(const ComputeSet& handle) {
    if (handle.set_ == nullptr) fail<poplar_error>("the ComputeSet is empty: nothing was assigned to it");
    return *handle.set_;
  }
  static ComputeSet compute_set(plait::ComputeSet set) {
    ComputeSet handle;
    handle.set_ = std::make_shared<const plait::ComputeSet>(std::move(set));
    return handle;
  }

  static GraphState& state(const Graph& graph) {
    if (graph.state_ == nullptr) fail<poplar_error>("the Graph has been moved from");
    return *graph.state_;
  }

  static Compiled& compiled(const Executable& executable) {
    if (executable.compiled_ == nullptr)
      fail<poplar_error>("the Executable is empty, or has been moved from");
    return *executable.compiled_;
  }
  static Executable executable(Compiled&& compiled);

  static Statements& statements(program::Program& program) { return *program.statements_; }
  static const Statements& statements(const program::Program& program) { return *program.statements_; }

  static plait::DType dtype(const Type& type);
};

inline const plait::Tensor& view(const Tensor& tensor) { return Access::view(tensor); }
std::vector<plait::Tensor> views(ArrayRef<Tensor> tensors);

/// Refuses what would turn negative, which Plait would count from the end.
std::int64_t to_signed(std::size_t number);
plait::Shape to_shape(ArrayRef<std::size_t> extents);
/// Refuses a dimension that `tensor` lacks.
int to_axis(const Tensor& tensor, std::size_t dimension);

/// A copy of `count` of the numbers, as a vector of their own type or of `dtype`.
plait::Array to_array(const Numbers& numbers, std::size_t count);
plait::Array to_array(const Numbers& numbers, std::size_t count, plait::DType dtype);

plait::TileMachine to_machine(const Target& target);

}  // namespace poplar::detail
