// A Graph's tensors, their tiles, and the host's access to them.
#include "poputil/TileMapping.hpp"
#include "state.hpp"

namespace poplar {

using detail::Access;
using detail::Call;
using detail::fail;
using detail::refusing_as;
using detail::view;

namespace {

using GraphHandle = detail::Handle<detail::GraphState>;

const Call kGraph("graph", [](const Target& target) {
  return detail::GraphState{target, plait::Graph(detail::to_machine(target))};
});

const Call kVariable("variable",
                     [](const GraphHandle& state, plait::DType dtype, const plait::Shape& shape,
                        const std::string& name) { return state->graph.variable(dtype, shape, name); });

const Call kConstant("constant", [](const GraphHandle& state, const plait::Array& values,
                                    const plait::Shape& shape, const std::string& name) {
  return state->graph.constant(values, name).broadcast_to(shape);
});

const Call kInitialize("initialize", [](const GraphHandle& state, const plait::Tensor& x,
                                        const plait::Array& values) {
  const std::string name = "setInitialValue #" + std::to_string(state->ports.initial_values.size() + 1);
  state->graph.host_write(name, x);
  state->ports.initial_values.emplace_back(name, values);
});

const Call kSetTile("set_tile", [](const GraphHandle& state, const plait::Tensor& x, int tile) {
  state->graph.set_tile(x, tile);
});

const Call kMapLinearly("map_linearly", [](const GraphHandle& state, const plait::Tensor& x, unsigned least,
                                           unsigned grain) { state->graph.map_linearly(x, least, grain); });

const Call kStream("stream", [](const GraphHandle& state, const DataStream& stream) {
  if (!state->ports.streams.emplace(stream.handle(), stream).second)
    fail<graph_object_creation_error>("the Graph already has a stream ", std::quoted(stream.handle()));
});

const Call kHostWrite("host_write",
                      [](const GraphHandle& state, const std::string& name, const plait::Tensor& x) {
                        state->graph.host_write(name, x);
                        state->ports.writes[name] = {x.dtype(), x.size()};
                      });

const Call kHostRead("host_read", [](const GraphHandle& state, const std::string& name,
                                     const plait::Tensor& x) { state->graph.host_read(name, x); });

}  // namespace

Graph::Graph(const Target& target) {
  if (target.getNumTiles() == 0)
    fail<invalid_machine_model>("the Target is empty: nothing was assigned to it");
  state_ = refusing_as<invalid_machine_model>([&] { return kGraph(target); });
}

Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

const Target& Graph::getTarget() const { return Access::handle(*this)->target; }

Tensor Graph::addVariable(const Type& type, ArrayRef<std::size_t> shape, const DebugContext& debugContext) {
  return refusing_as<tensor_creation_error>([&] {
    return Access::tensor(kVariable(Access::handle(*this), Access::dtype(type), detail::to_shape(shape),
                                    debugContext.getPathName()),
                          type);
  });
}

Tensor Graph::addVariable(const Type& type, ArrayRef<std::size_t> shape, VariableMappingMethod method,
                          const DebugContext& debugContext) {
  Tensor variable = addVariable(type, shape, debugContext);
  if (method == VariableMappingMethod::LINEAR) poputil::mapTensorLinearly(*this, variable);
  return variable;
}

Tensor Graph::clone(const Tensor& model, const DebugContext& debugContext) {
  return clone(model.elementType(), model, debugContext);
}

Tensor Graph::clone(const Type& type, const Tensor& model, const DebugContext& debugContext) {
  Tensor variable = addVariable(type, model.shape(), debugContext);
  setTileMapping(variable, getTileMapping(model, false));
  return variable;
}

Tensor Graph::add_constant(const Type& type, ArrayRef<std::size_t> shape, const detail::Numbers& values,
                           const DebugContext& debugContext) {
  return refusing_as<tensor_creation_error>([&] {
    const plait::Shape extents = detail::to_shape(shape);
    const plait::Shape stored = values.form == detail::Numbers::Form::one ? plait::Shape() : extents;
    const std::size_t count = std::reduce(stored.begin(), stored.end(), std::size_t{1}, std::multiplies());
    const plait::Array array = to_array(values, count, Access::dtype(type)).reshape(stored);
    return Access::tensor(kConstant(Access::handle(*this), array, extents, debugContext.getPathName()), type);
  });
}

void Graph::initialize(const Tensor& tensor, const detail::Numbers& values) {
  refusing_as<tensor_creation_error>([&] {
    kInitialize(Access::handle(*this), tensor, to_array(values, tensor.numElements(), view(tensor).dtype()));
  });
}

void Graph::setTileMapping(const Tensor& tensor, unsigned tile) {
  refusing_as<invalid_tile_mapping>([&] { kSetTile(Access::handle(*this), tensor, static_cast<int>(tile)); });
}

void Graph::setTileMapping(const Tensor& tensor, const TileToTensorMapping& mapping) {
  const Tensor flat = tensor.flatten();
  for (unsigned tile = 0; tile < mapping.size(); ++tile) {
    for (const Interval& region : mapping[tile]) setTileMapping(flat.slice(region), tile);
  }
}

Graph::TileToTensorMapping Graph::getTileMapping(const Tensor& tensor, bool requireComplete) const {
  bool complete = false;
  TileToTensorMapping mapping = getTileMapping(tensor, &complete);
  if (requireComplete && !complete) {
    fail<invalid_tile_mapping>("some elements of the tensor of shape ", tensor.shapeToString(),
                               " have no tile");
  }
  return mapping;
}

Graph::TileToTensorMapping Graph::getTileMapping(const Tensor& tensor, bool* isComplete) const {
  const plait::TileMapping tiles = refusing_as<invalid_tile_mapping>(
      [&] { return Access::handle(*this)->graph.tile_mapping(view(tensor)); });
  TileToTensorMapping mapping(getTarget().getNumTiles());
  std::size_t mapped = 0;
  for (std::size_t tile = 0; tile < tiles.size(); ++tile) {
    for (const auto& [begin, end] : tiles[tile]) mapped += mapping[tile].emplace_back(begin, end).size();
  }
  if (isComplete != nullptr) *isComplete = mapped == tensor.numElements();
  return mapping;
}

DataStream Graph::add_stream(StringRef handle, DataStreamType direction, const Type& type, std::size_t size) {
  DataStream stream;
  stream.handle_ = handle.cloneAsString();
  stream.direction_ = direction;
  stream.element_type_ = type;
  stream.size_ = size;
  kStream(Access::handle(*this), stream);
  return stream;
}

DataStream Graph::addHostToDeviceFIFO(StringRef handle, const Type& type, std::size_t numElements,
                                      ReplicatedStreamMode, const OptionFlags&) {
  return add_stream(handle, DataStreamType::HostToDeviceFIFO, type, numElements);
}

DataStream Graph::addDeviceToHostFIFO(StringRef handle, const Type& type, std::size_t numElements,
                                      const OptionFlags&) {
  return add_stream(handle, DataStreamType::DeviceToHostFIFO, type, numElements);
}

void Graph::createHostWrite(StringRef handle, const Tensor& tensor, bool /*rearrangeOnHost*/) {
  refusing_as<graph_object_creation_error>([&] { kHostWrite(Access::handle(*this), handle, tensor); });
}

void Graph::createHostRead(StringRef handle, const Tensor& tensor, bool /*rearrangeOnHost*/) {
  refusing_as<graph_object_creation_error>([&] { kHostRead(Access::handle(*this), handle, tensor); });
}

}  // namespace poplar

void poputil::mapTensorLinearly(poplar::Graph& graph, const poplar::Tensor& tensor) {
  constexpr unsigned kLeastBytesPerTile = 128;
  const poplar::Target& target = graph.getTarget();
  mapTensorLinearly(graph, tensor, kLeastBytesPerTile / target.getTypeSize(tensor.elementType()),
                    target.getVectorWidth(tensor.elementType()));
}

void poputil::mapTensorLinearly(poplar::Graph& graph, const poplar::Tensor& tensor,
                                unsigned minElementsPerTile, unsigned grainSize) {
  poplar::refusing_as<poplibs_error>([&] {
    poplar::kMapLinearly(poplar::Access::handle(graph), tensor, std::max(minElementsPerTile, 1U), grainSize);
  });
}

poplar::Graph::TileToTensorMapping poputil::calcLinearTileMapping(const poplar::Graph& graph,
                                                                  const poplar::Tensor& tensor) {
  poplar::Graph scratch(graph.getTarget());
  return scratch.getTileMapping(
      scratch.addVariable(tensor.elementType(), tensor.shape(), poplar::VariableMappingMethod::LINEAR));
}
