// Neural networks from files.
#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plait/plait.hpp"

namespace plait::nn {

/// One extent of a declared shape.
struct Dim {
  std::optional<std::int64_t> size;  ///< Empty if the model leaves it open.
  std::string symbol;                ///< The model's name for an open extent; may be empty.
};

/// An input or output, as the model declares it.
struct Port {
  std::string name;
  DType dtype = DType::float32;
  std::optional<std::vector<Dim>> shape;  ///< Empty if not even the rank is declared.
  /// Whether the extents are only defaults, and others will do, as in a Caffe network.
  bool resizable = false;
};

/// A network, compiled for each new set of input shapes that it meets. Copies share one model, and any
/// number of threads may use it at once.
class PLAIT_API Model {
 public:
  /// Reads an ONNX or a Caffe file. Nothing that is done to its files afterwards affects the model.
  explicit Model(const std::filesystem::path& file, const Options& options = {});
  /// Reads a Caffe network: a .prototxt file and its .caffemodel.
  Model(const std::filesystem::path& file, const std::filesystem::path& weights, const Options& options);
  /// A template, so that `Model(file, {})` means default options.
  template <std::convertible_to<std::filesystem::path> Path>
  Model(const std::filesystem::path& file, const Path& weights) : Model(file, weights, {}) {}

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;

  /// Whether it has only its structure, as from a .prototxt alone. It then refuses to run or be compiled.
  bool lacks_weights() const;
  /// The same network with random values for the weights that it lacks. It is good only for timing.
  Model with_random_weights() const;

  /// Runs the network and returns new arrays.
  NamedArrays run(const NamedArrays& inputs) const;

  /// An Engine for inputs shaped like `inputs`, for runs that allocate nothing. Their elements matter only
  /// where the network computes a shape from them; such an input is built in, and the Engine lacks it.
  Engine compile(const NamedArrays& inputs) const;

  /// Appends the network to the caller's program and returns its outputs.
  NamedTensors append(Graph& graph, Program& program, const NamedTensors& inputs) const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace plait::nn
