// What Python cannot reach. The operators are tested there.
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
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

TEST(Model, CompilesOnceHoweverMuchItSelects) {
  int compilations = 0;
  const Model model(
      PLAIT_SOURCE_DIR "/tests/nn/data/detector.onnx",
      {.after_pass = [&](const PassReport& pass) { compilations += pass.name == "lower" ? 1 : 0; }});
  const Array x = Array::zeros(DType::float32, {256, 64});
  for (std::int64_t found = 0; found < 100; ++found) {
    EXPECT_EQ(model.run({{"x", x}}).at("y").shape(), (Shape{found, 256}));
    x.mutable_values<float>()[64 * found] = 1;
  }
  EXPECT_EQ(compilations, 1);
  EXPECT_REFUSED(model.compile({{"x", x}}), "(Compress): the size of its result depends on the data");
}

TEST(Model, CompilesTheBodyOfAGrowingLoopOnce) {
  int compilations = 0;
  const Model model(
      PLAIT_SOURCE_DIR "/tests/nn/data/decoder.onnx",
      {.after_pass = [&](const PassReport& pass) { compilations += pass.name == "lower" ? 1 : 0; }});
  for (const std::int64_t turns : {50, 3, 80}) {
    const NamedArrays inputs = {{"x", Array::zeros(DType::float32, {32, 32})},
                                {"turns", Array::from<std::int64_t>({}, {turns})}};
    EXPECT_EQ(model.run(inputs).at("y").shape(), (Shape{32 + turns, 32}));
  }
  EXPECT_EQ(compilations, 2);  // what comes before the loop, and its body
}

TEST(Operators, AreThoseThatTheDocsList) {
  const char* path = PLAIT_SOURCE_DIR "/docs/operators.md";
  std::string page = (std::ostringstream() << std::ifstream(path).rdbuf()).str();
  const std::size_t begin = page.find("| family");
  const std::size_t length = page.find("\n\n", begin) + 1 - begin;
  if (std::getenv("PLAIT_UPDATE_DOCS") !=
      nullptr) {  // NOLINT(concurrency-mt-unsafe): nothing sets it meanwhile
    std::ofstream(path) << page.replace(begin, length, onnx::operator_table());
  } else {
    EXPECT_EQ(page.substr(begin, length), onnx::operator_table()) << "run this with PLAIT_UPDATE_DOCS=1";
  }
}

}  // namespace
}  // namespace plait::nn
