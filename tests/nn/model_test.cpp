// What Python cannot reach. The operators are tested there.
#include <gmock/gmock.h>

#include <cmath>
#include <fstream>
#include <sstream>

#include "base/element.hpp"
#include "nn/onnx/operators.hpp"
#include "plait/nn.hpp"
#include "support/refusal.hpp"

namespace plait::nn {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

Model digits(const Options& options = {}) {
  return Model(PLAIT_SOURCE_DIR "/examples/digits/digits.onnx", options);
}

Array images(std::int64_t count, float gain = 1) {
  Array array = Array::uninitialized(DType::float32, {count, 1, 8, 8});
  float phase = 0;
  for (float& pixel : array.mutable_values<float>()) pixel = gain * std::abs(std::sin(++phase));
  return array;
}

std::vector<float> probabilities(const Model& model, const Array& image) {
  return to_vector<float>(model.run({{"image", image}}).at("probabilities"));
}

TEST(Model, CompilesAnEngineThatOutlivesIt) {
  const Array image = images(3);
  Engine engine = digits().compile({{"image", Array::zeros(DType::float32, image.shape())}});
  const Array result = Array::zeros(DType::float32, {3, 10});
  engine.bind_input("image", image);
  engine.bind_output("probabilities", result);
  engine.run();
  EXPECT_EQ(to_vector<float>(result), probabilities(digits(), image));
}

TEST(Model, CompilesAShapeAgainOnlyAfterManyOthers) {
  int compilations = 0;
  const Model model =
      digits({.after_pass = [&](const PassReport& pass) { compilations += pass.name == "lower" ? 1 : 0; }});
  for (int count = 2; count <= 130; ++count) {
    probabilities(model, images(1));
    probabilities(model, images(count));
  }
  probabilities(model, images(120));
  EXPECT_EQ(compilations, 130);
  probabilities(model, images(2));
  EXPECT_EQ(compilations, 131);
}

TEST(Model, AppendsToTheCallersProgram) {
  const Model model = digits();
  Graph graph;
  Program program;
  const Tensor bright = graph.input("bright", DType::float32, {2, 1, 8, 8});
  const Tensor image = div(program, bright, 16);
  EXPECT_REFUSED(model.append(graph, program, {{"image", image.reshape({2, 64})}}), "not float32 [2, 64]");
  EXPECT_REFUSED(model.append(graph, program, {{"image", cast(program, image, DType::int8)}}), "not int8");
  graph.output("p", model.append(graph, program, {{"image", image}}).at("probabilities"));

  const Array result = Engine(graph, program).evaluate({{"bright", images(2, 16)}}).at("p");
  EXPECT_THAT(to_vector<float>(result), Pointwise(FloatNear(1e-4F), probabilities(model, images(2))));
}

TEST(Operators, AreThoseThatTheDocsList) {
  std::ifstream page(PLAIT_SOURCE_DIR "/docs/operators.md");
  std::vector<std::string> listed;
  std::string line;
  while (std::getline(page, line) && line != "## Refused") {
    if (!line.starts_with("| ")) continue;
    std::istringstream pieces(line);
    for (std::string gap, name; std::getline(pieces, gap, '`') && std::getline(pieces, name, '`');)
      listed.push_back(name);
  }
  EXPECT_THAT(listed, ::testing::UnorderedElementsAreArray(onnx::operator_names()));
}

}  // namespace
}  // namespace plait::nn
