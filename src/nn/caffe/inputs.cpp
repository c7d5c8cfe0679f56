#include "nn/caffe/inputs.hpp"

#include <algorithm>

namespace plait::nn::caffe {
namespace {

/// There may be a shape for each name, one for all, or none.
std::vector<Port> to_ports(const std::vector<std::string>& names, const std::vector<Shape>& shapes) {
  if (shapes.size() > 1 ? shapes.size() != names.size() : shapes.size() > names.size()) {
    fail("there are {} input(s), but {} shape(s)", names.size(), shapes.size());
  }
  std::vector<Port> ports;
  ports.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    ports.push_back(
        resizable_port(names[i], shapes.empty() ? std::nullopt : std::optional(shapes[i % shapes.size()])));
  }
  return ports;
}

/// Its second top is the labels, which are an input only if a layer reads them.
std::vector<Port> memory_data(const Fields& params, const ScheduledLayer& step,
                              const std::vector<ScheduledLayer>& steps) {
  if (step.tops.empty() || step.tops.size() > 2) fail("it takes 1 or 2 tops, not {}", step.tops.size());
  Shape shape;
  for (const char* name : {"batch_size", "channels", "height", "width"})
    shape.push_back(read_count(params, name));
  std::vector<Port> ports = {resizable_port(step.tops[0], shape)};
  const auto reads_labels = [&](const ScheduledLayer& other) {
    return std::ranges::count(other.bottoms, step.tops[1]) > 0;
  };
  if (step.tops.size() == 2 && std::ranges::any_of(steps, reads_labels)) {
    ports.push_back(resizable_port(step.tops[1], Shape{shape[0]}));
  }
  return ports;
}

}  // namespace

Port resizable_port(const std::string& name, const std::optional<Shape>& shape) {
  Port port{name, DType::float32, std::nullopt, true};
  if (!shape) return port;
  std::vector<Dim>& dims = port.shape.emplace();
  for (const std::int64_t extent : *shape)
    dims.push_back({extent > 0 ? std::optional(extent) : std::nullopt, ""});
  return port;
}

std::vector<Port> read_net_inputs(const Fields& net) {
  const std::vector<std::string> names = net.list<std::string>("input");
  const Shape dims = net.list<std::int64_t>("input_dim");
  std::vector<Shape> shapes = read_shapes(net, "input_shape");
  if (!dims.empty() && (!shapes.empty() || dims.size() != 4 * names.size())) {
    fail("each of the {} input(s) takes four input_dim or one input_shape, but there are {} and {}",
         names.size(), dims.size(), shapes.size());
  }
  for (auto dim = dims.begin(); dim != dims.end(); dim += 4) shapes.emplace_back(dim, dim + 4);
  return to_ports(names, shapes);
}

std::vector<Port> read_layer_inputs(const ScheduledLayer& step, const std::vector<ScheduledLayer>& steps) {
  if (!step.bottoms.empty()) fail("it takes no bottoms");
  const Fields fields = open_fields(step);
  if (step.type->name == "MemoryData" && fields.has("transform_param")) {
    fail("transform_param is not applied; remove it, and scale and centre the input as it says");
  }
  const Fields params = fields.block(step.type->block);
  std::vector<Port> ports = step.type->name == "Input" ? to_ports(step.tops, read_shapes(params, "shape"))
                                                       : memory_data(params, step, steps);
  fields.ignore({"phase"});
  fields.check_all_read();
  return ports;
}

}  // namespace plait::nn::caffe
