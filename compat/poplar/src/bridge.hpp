// How Poplar's handles, types and errors become Plait's, and back.
#pragma once

#include <optional>
#include <sstream>

#include "plait/plait.hpp"
#include "poplar/Engine.hpp"
#include "poplar/detail/operand.hpp"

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

using Steps = std::vector<Handle<Step>>;

struct Access {
  static const Handle<plait::Tensor>& handle(const Tensor& x) {
    check_filled(x.view_.get(), "Tensor");
    return x.view_;
  }
  static const Handle<SetState>& handle(const ComputeSet& x) {
    check_filled(x.set_.get(), "ComputeSet");
    return x.set_;
  }
  static const Handle<VertexState>& handle(const VertexRef& x) {
    check_filled(x.vertex_.get(), "VertexRef");
    return x.vertex_;
  }
  static const Handle<VertexState>& handle(const FieldRef& x) {
    check_filled(x.vertex_.get(), "VertexRef");
    return x.vertex_;
  }
  static const Handle<GraphState>& handle(const Graph& graph) {
    if (graph.state_.use_count() == 0) fail<poplar_error>("the Graph has been moved from");
    return graph.state_;
  }

  /// `type` tells apart the types that are one to Plait.
  static Tensor tensor(Handle<plait::Tensor> view, const Type& type) {
    Tensor tensor;
    tensor.view_ = std::move(view);
    tensor.type_ = type;
    return tensor;
  }
  static ComputeSet compute_set(Handle<SetState> state) {
    ComputeSet set;
    set.set_ = std::move(state);
    return set;
  }

  static Compiled& compiled(const Executable& executable) {
    if (executable.compiled_ == nullptr)
      fail<poplar_error>("the Executable is empty, or has been moved from");
    return *executable.compiled_;
  }
  static Executable executable(Compiled&& compiled);

  static Steps& steps(program::Program& program) { return program.steps_; }
  static const Steps& steps(const program::Program& program) { return program.steps_; }

  static plait::DType dtype(const Type& type);

  // The members of each class that a journal can hold. It reads and writes them in this order.

  static auto fields(Target& x) {
    return std::tie(x.type_, x.arch_, x.ipus_, x.tiles_per_ipu_, x.workers_, x.bytes_per_tile_, x.clock_hz_,
                    x.exchange_bytes_per_cycle_, x.sync_cycles_, x.data_path_bits_);
  }
  static auto fields(DataStream& x) { return std::tie(x.handle_, x.direction_, x.element_type_, x.size_); }
  static auto fields(RemoteBuffer& x) { return std::tie(x.handle_, x.element_type_, x.size_, x.rows_); }
  static auto fields(FieldRef& x) { return std::tie(x.vertex_, x.name_, x.indexed_, x.index_); }
  static auto fields(program::Program& x) { return std::tie(x.steps_); }
  static auto fields(plait::Window& x) { return std::tie(x.strides, x.dilations, x.pad_before, x.pad_after); }

  static const std::string& name(const FieldRef& field) { return field.name_; }
  static std::size_t index(const FieldRef& field) { return field.index_; }

 private:
  static void check_filled(const void* made, const char* kind) {
    if (made == nullptr) fail<poplar_error>("the ", kind, " is empty: nothing was assigned to it");
  }
};

struct Journal;

/// The call that made something, as a position in its Graph's journal.
struct Origin {
  std::shared_ptr<Journal> journal;
  std::size_t entry = 0;
};

template <class T>
struct Recorded : T {
  explicit Recorded(T made) : T(std::move(made)) {}
  Origin origin;
};

inline const plait::Tensor& view(const Tensor& tensor) { return *Access::handle(tensor); }
std::vector<plait::Tensor> views(ArrayRef<Tensor> tensors);

/// The usual Type of those that Plait stores as `dtype`. A float64, which only ops see, counts as FLOAT.
Type to_type(plait::DType dtype);
inline Tensor to_tensor(const Handle<plait::Tensor>& view) {
  return Access::tensor(view, to_type(view->dtype()));
}

/// Refuses what would turn negative, which Plait would count from the end.
std::int64_t to_signed(std::size_t number);
plait::Shape to_shape(ArrayRef<std::size_t> extents);
std::string to_text(ArrayRef<std::size_t> shape);
/// Refuses a dimension that `tensor` lacks.
int to_axis(const Tensor& tensor, std::size_t dimension);

/// A copy of `count` of the numbers, as a vector of their own type or of `dtype`.
plait::Array to_array(const Numbers& numbers, std::size_t count);
plait::Array to_array(const Numbers& numbers, std::size_t count, plait::DType dtype);

inline std::optional<std::string> find_option(const OptionFlags& options, std::string_view name) {
  const auto found = std::ranges::find(options, name, &std::pair<const std::string, std::string>::first);
  return found == options.end() ? std::nullopt : std::optional(found->second);
}

plait::TileMachine to_machine(const Target& target);

}  // namespace poplar::detail
