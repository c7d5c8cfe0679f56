#include <fstream>
#include <plait/nn.hpp>
#include <sstream>

#include "check.hpp"

using plait::nn::Model;

// Both networks double their input.
PROGRAM(nn) {
  const plait::NamedArrays inputs = {{"x", plait::Array::from<float>({1, 3}, {1, 2, 3})}};
  const Model model("double.onnx", {.threads = 1});
  const plait::nn::Port port = model.inputs().at(0);
  CHECK(port.name == "x" && port.dtype == plait::DType::float32 && !port.resizable);
  const std::vector<plait::nn::Dim> shape = port.shape.value();
  CHECK(!shape.at(0).size && shape[0].symbol == "batch" && shape.at(1).size == 3);
  CHECK(model.outputs().at(0).name == "y");
  CHECK(holds<float>(model.run(inputs).at("y"), {2, 4, 6}));
  CHECK(holds<float>(model.compile(inputs).evaluate(inputs).at("y"), {2, 4, 6}));

  std::ostringstream bytes;
  bytes << std::ifstream("double.onnx", std::ios::binary).rdbuf();
  const Model copy = Model::from_bytes(bytes.str(), {.threads = 1}, ".").with_inputs({});
  CHECK(holds<float>(copy.run(inputs).at("y"), {2, 4, 6}));
  CHECK(copy.infer_outputs().at(0).shape.value().at(1).size == 3 && copy.overridable_inputs().empty());
  CHECK(copy.strings().empty() && !port.is_text && port.keys.empty() && copy.metadata().properties.empty());

  plait::nn::StatefulModel first = model.stateful({{"y", "x"}});
  plait::nn::StatefulModel state = std::move(first);
  CHECK(state.inputs().empty() && state.outputs().empty() && state.run(inputs).empty() &&
        state.run({}).empty());
  CHECK(holds<float>(state.state().at("x"), {4, 8, 12}));
  state.reset();
  CHECK(state.state().empty());
  state = model.stateful({{"y", "x"}});

  plait::Graph graph;
  plait::Program program;
  const plait::Tensor y = model.append(graph, program, {{"x", graph.constant(inputs.at("x"))}}).at("y");
  graph.output("y", model.append(graph, program, {{"x", y}}).at("y"));
  CHECK(holds<float>(plait::Engine(graph, program).evaluate({}).at("y"), {4, 8, 12}));

  CHECK(holds<float>(Model("double.prototxt", "double.caffemodel").run(inputs).at("y"), {2, 4, 6}));
  CHECK(!Model("double.prototxt", "double.caffemodel", {.device = "reference"}).lacks_weights());
  const Model bare("double.prototxt");
  CHECK(bare.lacks_weights() && bare.with_random_weights().run(inputs).at("y").size() == 3);

  CHECK(to_string(port) == "float32 [batch, 3]" && model.options().threads == 1);
  CHECK(holds<float>(model.read_input("x", "x.mtx").array, {1, 3, 2}));
  const plait::nn::PictureOptions options{
      .scale = 2, .mean = {0, 1, 2}, .stddev = {4}, .bgr = true, .shape = {{1, 3, 1, 1}}};
  const plait::nn::InputFile pixel = Model("flat.prototxt").read_input("picture", "pixel.ppm", options);
  CHECK(holds<float>(pixel.array, {15, 9.75, 4.5}) && pixel.is_picture && !pixel.description.empty());
}
