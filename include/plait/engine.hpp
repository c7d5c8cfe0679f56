#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "plait/array.hpp"
#include "plait/export.hpp"
#include "plait/graph.hpp"
#include "plait/options.hpp"

namespace plait {

/// A named input or output.
struct TensorInfo {
  std::string name;
  DType dtype = DType::float32;
  Shape shape;
};

/// One step of a profiled run.
struct StepProfile {
  std::string kernel;  ///< A diagnostic, such as "winograd 4x4".
  std::string label;   ///< The model's name for the work, if it has one.
  double start = 0;    ///< Seconds since the run began.
  double seconds = 0;
  double flops = 0;  ///< As the classical algorithm would count them.
  double bytes = 0;  ///< Of operands and results.
};

/// A compiled program with the memory to run it. One caller at a time: others take a `clone`.
class PLAIT_API Engine {
 public:
  Engine(const Graph& graph, const Program& program, const Options& options = {});
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  /// An Engine that shares this one's plan and weights, with its own memory and nothing bound.
  Engine clone() const;

  /// In the order in which the Graph declared them.
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;

  /// Makes later runs read an input from `array`, or write an output to it, in place.
  /// An output must not overlap any other bound array.
  void bind_input(const std::string& name, const Array& array);
  void bind_output(const std::string& name, const Array& array);

  /// Runs the program on the bound arrays. Allocates nothing.
  void run();

  /// Runs the program on `inputs` and returns new arrays. Bindings are neither used nor changed.
  NamedArrays evaluate(const NamedArrays& inputs);

  /// Like `run`, but times each step.
  std::vector<StepProfile> profile();

  /// The steps and the memory that they use, as text. A diagnostic: the form may change.
  std::string describe() const;

 private:
  friend struct graph::Access;
  struct Impl;
  explicit Engine(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace plait
