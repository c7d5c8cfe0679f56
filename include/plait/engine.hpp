#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "plait/array.hpp"
#include "plait/export.hpp"
#include "plait/graph.hpp"
#include "plait/options.hpp"
#include "plait/tiles.hpp"

namespace plait {

/// A named input or output.
struct TensorInfo {
  std::string name;
  DType dtype = DType::float32;
  Shape shape;
};

/// One step of a profiled run. Time and work are totals over the times that it ran.
struct StepProfile {
  std::string kernel;  ///< The kernel's name, such as "winograd 4x4". Names may change.
  std::string label;   ///< The model's name for the work, if it has one.
  double start = 0;    ///< Seconds from the start of the run until the step first began.
  double seconds = 0;
  double flops = 0;  ///< Operations, counted as for the classical algorithm.
  double bytes = 0;  ///< The size of the operands and results.
  std::int64_t runs = 1;
};

/// Compiled programs with the memory to run them. One thread may use it at a time; give others a `clone`.
class PLAIT_API Engine {
 public:
  Engine(const Graph& graph, const Program& program, const Options& options = {});
  /// The programs share the Graph's variables, and are run by their positions.
  Engine(const Graph& graph, const std::vector<Program>& programs, const Options& options = {});
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  /// An Engine that shares this one's plan and weights, with its own variables at their initial values,
  /// and nothing bound or connected.
  Engine clone() const;

  /// The inputs and outputs, in the order in which the Graph declared them.
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;

  /// The shape of an output in the last run. If it has a length, `outputs` gives its capacity, and its
  /// elements lie densely at the front of the bound array.
  Shape output_shape(const std::string& name) const;

  /// Makes later runs read an input from `array`, or write an output to it, in place.
  /// An output must not overlap any other bound array.
  void bind_input(const std::string& name, const Array& array);
  void bind_output(const std::string& name, const Array& array);

  /// Makes `buffer` the other end of a stream. It holds the elements of one or more transfers; each transfer
  /// takes the next part, from run to run, and wraps round at the end.
  void connect(const std::string& stream, const Array& buffer);
  /// Calls `callback` at each transfer, on the thread that called `run`, with an array to fill or to read
  /// during the call.
  void connect(const std::string& stream, std::function<void(const Array&)> callback);
  /// Sets where `print` writes. `out` must outlive the runs.
  void print_to(std::ostream& out);

  /// Read and write the tensors named by `Graph::host_read` and `Graph::host_write`. `values` may have any
  /// shape of the right size.
  Array read(const std::string& name);
  void write(const std::string& name, const Array& values);

  /// Runs a program on the bound arrays. Allocates nothing, unless it prints. After an error the variables
  /// hold whatever had been written so far, and the Engine can run again.
  void run(std::size_t program = 0);

  /// Runs the program on `inputs` and returns new arrays. Bindings are neither used nor changed.
  NamedArrays evaluate(const NamedArrays& inputs, std::size_t program = 0);

  /// Like `run`, but times each step.
  std::vector<StepProfile> profile(std::size_t program = 0);

  /// The cycles and memory on the Graph's tile machine. Only the `model` device has them.
  TileProfile tile_profile() const;

  /// The steps and the memory that they use, as text. It is for diagnosis, and its form may change.
  std::string describe() const;

 private:
  friend struct graph::Access;
  struct Impl;
  explicit Engine(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace plait
