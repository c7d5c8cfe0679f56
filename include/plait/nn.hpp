// Neural networks from files.
#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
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
  /// Whether the elements stand for strings: each is an int64 position in the model's `strings`, and any
  /// other number is a string that the model does not know. If there are `keys`, it is about those instead.
  bool is_text = false;
  /// If the model gives a map for each row, as ZipMap does: the key of each column.
  std::vector<std::int64_t> keys{};
};

/// What an ONNX file says about itself.
struct Metadata {
  std::string producer_name;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::int64_t version = 0;
  /// Where exporters leave class names, vocabularies and sample rates.
  std::map<std::string, std::string> properties;
};

/// The type and declared shape, such as "float32 [batch, 3, ?, ?]".
PLAIT_API std::string to_string(const Port& port);

/// How a picture becomes an input. For a float input each sample is (pixel * scale - mean) / stddev, where
/// white is a pixel of 255. An integer input gets the raw pixels.
///
/// If none of the first four members is set, a Caffe network gets BGR from 0 to 255.
struct PictureOptions {
  std::optional<double> scale{};  ///< The default is 1/255.
  /// Each is one number, or three in the order of the network's channels. The defaults are 0 and 1.
  std::vector<double> mean{};
  std::vector<double> stddev{};
  bool bgr = false;  ///< Orders the channels blue, green, red.
  /// The shape of the input, in place of the declared one. By default an open extent is the picture's own.
  std::optional<Shape> shape{};
};

/// A file's content as a network's input.
struct InputFile {
  Array array;
  bool is_picture = false;
  /// What was done to the content, for people to read. It is empty if an array was taken as it was.
  std::string description{};
};

class Runner;

/// A Model that keeps some of its outputs, as the inputs of its next run. Calls from several threads take
/// turns.
class PLAIT_API StatefulModel {
 public:
  StatefulModel(StatefulModel&&) noexcept;
  StatefulModel& operator=(StatefulModel&&) noexcept;
  ~StatefulModel();

  /// Those that are not carried.
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;

  /// Runs one step. A carried input that is given replaces what was kept. If it throws, the state is as it
  /// was.
  NamedArrays run(const NamedArrays& inputs);

  /// A copy of each carried input, or nothing before the first step. `run` takes them back.
  NamedArrays state() const;
  /// Empties the state, which may then take another batch size.
  void reset();

 private:
  friend class Model;
  class Impl;
  explicit StatefulModel(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

/// A network, compiled for the shapes that it meets. Copies share one model, and any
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
  /// Reads the content of an ONNX file, and keeps a copy. Any external data is in `folder`.
  static Model from_bytes(std::string_view bytes, const Options& options = {},
                          const std::filesystem::path& folder = {});

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  /// The outputs, with what the operators tell of the types and extents that the model leaves open.
  std::vector<Port> infer_outputs() const;
  /// The strings that the model holds, such as the names of classes.
  const std::vector<std::string>& strings() const;
  Metadata metadata() const;

  /// The inputs that have a default value. They are constants here, and not among `inputs`.
  std::vector<Port> overridable_inputs() const;
  /// The same network, in which these initializers are further inputs.
  Model with_inputs(const std::vector<std::string>& initializers) const;

  /// The options that the model was loaded with, with `math` filled in.
  const Options& options() const;

  /// Whether the model has only its structure, as from a .prototxt alone. It then refuses to run or be
  /// compiled.
  bool lacks_weights() const;
  /// The same network with random values for the weights that it lacks. The result is good only for timing.
  Model with_random_weights() const;

  /// Reads a file as the input `name`. A picture (PNG, JPEG, PGM or PPM) is resized to the input and given
  /// its layout. An array (.npy, ONNX .pb or Matrix Market) is converted to its type if no value changes, or
  /// from float64 to float32.
  InputFile read_input(const std::string& name, const std::filesystem::path& file,
                       const PictureOptions& picture = {}) const;

  /// Runs the network and returns new arrays.
  NamedArrays run(const NamedArrays& inputs) const;

  /// An Engine for inputs shaped like `inputs`, for runs that allocate nothing. Their elements matter only
  /// where the network computes a shape from them; such an input becomes a constant, and is no input of the
  /// Engine.
  Engine compile(const NamedArrays& inputs) const;

  /// Appends the network to the caller's program and returns its outputs.
  NamedTensors append(Graph& graph, Program& program, const NamedTensors& inputs) const;

  /// `carry` maps outputs to inputs. By default each `present.*` goes to its `past_key_values.*`. The state
  /// starts as zeros, and is empty along each open axis but the batch's.
  StatefulModel stateful(const std::map<std::string, std::string>& carry = {}) const;

 private:
  Model() = default;
  std::shared_ptr<Runner> runner_;
};

}  // namespace plait::nn
