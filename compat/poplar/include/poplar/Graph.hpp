#pragma once

#include "poplar/Device.hpp"
#include "poplar/Program.hpp"
#include "poplar/detail/numbers.hpp"

namespace poplar {

enum class VariableMappingMethod { NONE, LINEAR };

/// A file's kind is told by its contents, so these all mean the same.
enum class CodeletFileType { Auto, CppSource, Object };

enum class SerializationFormat { Binary, JSON };

class PLAIT_API Graph {
 public:
  /// For each tile, the parts of the flattened tensor that lie on it.
  using TileToTensorMapping = std::vector<std::vector<Interval>>;

  /// A field's name, with what to connect it to.
  class ConnectionDesc {
   public:
    template <class Source>
    ConnectionDesc(StringRef field, const Source& source)
        : field_(field.cloneAsString()),
          connect_([source](Graph& graph, const FieldRef& ref) { graph.connect(ref, source); }) {}
    ConnectionDesc(StringRef field, std::initializer_list<Tensor> tensors)
        : ConnectionDesc(field, std::vector<Tensor>(tensors)) {}

   private:
    friend class Graph;
    std::string field_;
    std::function<void(Graph&, const FieldRef&)> connect_;
  };

  Graph(const Target& target);
  Graph(const Device& device) : Graph(device.getTarget()) {}
  Graph(Graph&&) noexcept;
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  const Target& getTarget() const;

  // Tensors. Values are a number for every element, a pointer, or a list, and are converted to the type.

  Tensor addVariable(const Type& type, ArrayRef<std::size_t> shape, const DebugContext& debugContext = {});
  Tensor addVariable(const Type& type, ArrayRef<std::size_t> shape, VariableMappingMethod method,
                     const DebugContext& debugContext = {});
  /// A new variable with the shape and the tiles of `model`.
  Tensor clone(const Tensor& model, const DebugContext& debugContext = {});
  Tensor clone(const Type& type, const Tensor& model, const DebugContext& debugContext = {});

  template <class T = void>
  Tensor addConstant(const Type& type, ArrayRef<std::size_t> shape, const detail::Numbers& values,
                     const DebugContext& debugContext = {}) {
    return add_constant(type, shape, values, debugContext);
  }
  template <class T>
  Tensor addConstant(const Type& type, ArrayRef<std::size_t> shape, std::initializer_list<T> values,
                     const DebugContext& debugContext = {}) {
    return add_constant(type, shape, detail::Numbers::in_braces(values), debugContext);
  }

  /// What a variable holds when an Engine is loaded, or a vertex's plain field at first.
  template <class T = void, class TensorOrField>
  void setInitialValue(const TensorOrField& holder, const detail::Numbers& values) {
    initialize(holder, values);
  }
  template <class T, class TensorOrField>
  void setInitialValue(const TensorOrField& holder, std::initializer_list<T> values) {
    initialize(holder, detail::Numbers::in_braces(values));
  }

  void setTileMapping(const Tensor& tensor, unsigned tile);
  void setTileMapping(const Tensor& tensor, const TileToTensorMapping& mapping);
  TileToTensorMapping getTileMapping(const Tensor& tensor, bool requireComplete = true) const;
  TileToTensorMapping getTileMapping(const Tensor& tensor, bool* isComplete) const;

  // Vertices. A file is C++ source or the output of `popc`, and the flags are those that `popc` takes.

  /// Returns false if the Graph had the file already.
  bool addCodelets(StringRef file, CodeletFileType type = CodeletFileType::Auto, StringRef flags = "");
  bool addCodelets(StringRef file, StringRef flags);
  void addCodelets(ArrayRef<std::string> files, StringRef flags = "");
  void addCodelets(std::initializer_list<std::string> files, StringRef flags = "");
  void addCodelets(std::stringstream& source, StringRef flags = "");

  ComputeSet addComputeSet(const DebugContext& debugContext = {});
  VertexRef addVertex(const ComputeSet& computeSet, StringRef vertexClass,
                      ArrayRef<ConnectionDesc> connections = {});

  void connect(const FieldRef& field, const Tensor& tensor);
  void connect(const FieldRef& field, ArrayRef<Tensor> tensors);
  /// Connects a new constant of the number's own type; a double gives a FLOAT.
  template <class T, class = detail::IfNumber<T>>
  void connect(const FieldRef& field, T value) {
    using Element = typename std::conditional<std::is_floating_point<T>::value, float, T>::type;
    const Tensor constant = add_constant(equivalent_device_type<Element>().value, {}, value);
    setTileMapping(constant, 0);
    connect(field, constant);
  }
  /// Lets the entries of a vector field be connected or set one by one, as `vertex["field"][i]`.
  void setFieldSize(const FieldRef& field, std::size_t size);

  void setTileMapping(const VertexRef& vertex, unsigned tile);
  /// The model reports cycles only, so it has no use for `flops`.
  void setPerfEstimate(const VertexRef& vertex, std::uint64_t cycles, std::uint64_t flops = 0);
  void setCycleEstimate(const VertexRef& vertex, std::uint64_t cycles) { setPerfEstimate(vertex, cycles); }

  // The host.

  DataStream addHostToDeviceFIFO(StringRef handle, const Type& type, std::size_t numElements,
                                 ReplicatedStreamMode mode = ReplicatedStreamMode::REPLICATE,
                                 const OptionFlags& options = {});
  DataStream addDeviceToHostFIFO(StringRef handle, const Type& type, std::size_t numElements,
                                 const OptionFlags& options = {});
  /// The buffer has `repeats` rows of `numElements`.
  RemoteBuffer addRemoteBuffer(StringRef handle, const Type& type, std::size_t numElements,
                               std::size_t repeats = 1, bool rearrangeOnHost = false,
                               bool optimiseMemory = false);
  void createHostWrite(StringRef handle, const Tensor& tensor, bool rearrangeOnHost = false);
  void createHostRead(StringRef handle, const Tensor& tensor, bool rearrangeOnHost = false);

  // Writing the Graph out.

  /// Binary is what `Executable::deserialize` reads. JSON lists the calls that built the Graph, for people.
  void serialize(std::ostream& out, ArrayRef<program::Program> programs, SerializationFormat format) const;
  void serialize(std::ostream& out, SerializationFormat format) const { serialize(out, {}, format); }
  /// For Graphviz: the vertices, copies and ops of `programs`, or else of the Graph, and their variables.
  void outputVertexGraph(std::ostream& out, ArrayRef<program::Program> programs = {}) const;
  /// The same, with one node for each compute set.
  void outputComputeGraph(std::ostream& out, ArrayRef<program::Program> programs = {}) const;

 private:
  friend struct detail::Access;
  Tensor add_constant(const Type& type, ArrayRef<std::size_t> shape, const detail::Numbers& values,
                      const DebugContext& debugContext = {});
  void initialize(const Tensor& tensor, const detail::Numbers& values);
  void initialize(const FieldRef& field, const detail::Numbers& values);
  DataStream add_stream(StringRef handle, DataStreamType direction, const Type& type, std::size_t size);

  detail::Handle<detail::GraphState> state_;
};

}  // namespace poplar
