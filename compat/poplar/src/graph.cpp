// A Graph's tensors, their tiles, and the host's access to them.
#include <iomanip>

#include "poputil/TileMapping.hpp"
#include "state.hpp"

namespace poplar {

using detail::Access;
using detail::fail;
using detail::refusing_as;
using detail::view;

Graph::Graph(const Target& target) {
  if (target.getNumTiles() == 0)
    fail<invalid_machine_model>("the Target is empty: nothing was assigned to it");
  refusing_as<invalid_machine_model>([&] {
    state_ = std::make_unique<detail::GraphState>(
        detail::GraphState{target, plait::Graph(detail::to_machine(target))});
  });
}

Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

const Target& Graph::getTarget() const { return Access::state(*this).target; }

Tensor Graph::addVariable(const Type& type, ArrayRef<std::size_t> shape, const DebugContext& debugContext) {
  return refusing_as<tensor_creation_error>([&] {
    plait::Graph& graph = Access::state(*this).graph;
    return Access::tensor(
        graph.variable(Access::dtype(type), detail::to_shape(shape), debugContext.getPathName()), type);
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
  const std::string& name = debugContext.getPathName();
  return refusing_as<tensor_creation_error>([&] {
    plait::Graph& graph = Access::state(*this).graph;
    const plait::Shape extents = detail::to_shape(shape);
    const plait::DType dtype = Access::dtype(type);
    if (values.form == detail::Numbers::Form::one) {
      return Access::tensor(
          graph.constant(to_array(values, 1, dtype).reshape({}), name).broadcast_to(extents), type);
    }
    const std::size_t count = std::reduce(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
    return Access::tensor(graph.constant(to_array(values, count, dtype).reshape(extents), name), type);
  });
}

void Graph::initialize(const Tensor& tensor, const detail::Numbers& values) {
  detail::GraphState& state = Access::state(*this);
  refusing_as<tensor_creation_error>([&] {
    const std::string name = "setInitialValue #" + std::to_string(state.ports.initial_values.size() + 1);
    const plait::Array array = to_array(values, tensor.numElements(), view(tensor).dtype());
    state.graph.host_write(name, view(tensor));
    state.ports.initial_values.emplace_back(name, array);
  });
}

void Graph::setTileMapping(const Tensor& tensor, unsigned tile) {
  refusing_as<invalid_tile_mapping>(
      [&] { Access::state(*this).graph.set_tile(view(tensor), static_cast<int>(tile)); });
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
      [&] { return Access::state(*this).graph.tile_mapping(view(tensor)); });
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
  if (!Access::state(*this).ports.streams.emplace(stream.handle_, stream).second) {
    fail<graph_object_creation_error>("the Graph already has a stream ", std::quoted(stream.handle_));
  }
  return stream;
}

DataStream Graph::addHostToDeviceFIFO(StringRef handle, const Type& type, std::size_t numElements) {
  return add_stream(handle, DataStreamType::HostToDeviceFIFO, type, numElements);
}

DataStream Graph::addDeviceToHostFIFO(StringRef handle, const Type& type, std::size_t numElements) {
  return add_stream(handle, DataStreamType::DeviceToHostFIFO, type, numElements);
}

void Graph::createHostWrite(StringRef handle, const Tensor& tensor, bool /*rearrangeOnHost*/) {
  detail::GraphState& state = Access::state(*this);
  refusing_as<graph_object_creation_error>([&] { state.graph.host_write(handle, view(tensor)); });
  state.ports.writes[handle] = {view(tensor).dtype(), view(tensor).size()};
}

void Graph::createHostRead(StringRef handle, const Tensor& tensor, bool /*rearrangeOnHost*/) {
  refusing_as<graph_object_creation_error>(
      [&] { Access::state(*this).graph.host_read(handle, view(tensor)); });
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
    poplar::Access::state(graph).graph.map_linearly(poplar::view(tensor), std::max(minElementsPerTile, 1U),
                                                    grainSize);
  });
}

poplar::Graph::TileToTensorMapping poputil::calcLinearTileMapping(const poplar::Graph& graph,
                                                                  const poplar::Tensor& tensor) {
  poplar::Graph scratch(graph.getTarget());
  return scratch.getTileMapping(
      scratch.addVariable(tensor.elementType(), tensor.shape(), poplar::VariableMappingMethod::LINEAR));
}
