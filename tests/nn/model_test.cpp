// What Python cannot reach. The operators are tested there.
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <sstream>

#include "base/element.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "plait/bp.hpp"
#include "plait/nn.hpp"
#include "plait/sparse.hpp"
#include "support/allocations.hpp"
#include "support/codelets.hpp"
#include "support/refusal.hpp"

namespace plait::nn {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

Model digits(const Options& options = {}) {
  return Model(PLAIT_SOURCE_DIR "/examples/digits/digits.onnx", options);
}

/// A model of tests/nn/data, which counts its plans.
Model counting(const std::string& name, int& compilations) {
  const auto count = [&](const PassReport& pass) { compilations += pass.name == "lower" ? 1 : 0; };
  return Model(PLAIT_SOURCE_DIR "/tests/nn/data/" + name + ".onnx", {.after_pass = count});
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

TEST(Model, CompilesAShapeAgainOnlyIfItsPlanHadToMakeRoom) {
  for (const std::size_t max_memory : {0, 1 << 20}) {
    int compilations = 0;
    const Model model =
        digits({.threads = 1, .max_memory = max_memory, .after_pass = [&](const PassReport& pass) {
                  compilations += pass.name == "lower" ? 1 : 0;
                }});
    for (int count = 2; count <= 60; ++count) {
      probabilities(model, images(1));
      probabilities(model, images(count));
    }
    EXPECT_EQ(compilations, 60);
    probabilities(model, images(2));
    EXPECT_EQ(compilations, max_memory == 0 ? 60 : 61);
  }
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

TEST(Model, SharesALoopWithASolveInferenceAndACodeletAndAllocatesNothing) {
  Graph graph;
  test::add_test_codelets(graph);
  const Tensor gain = graph.variable(DType::float32, {}, "gain");
  Program program;
  copy(program, graph.constant(Array::from<float>({}, {1})), gain);

  // Each turn divides the picture by the gain, and makes that the sum of the squares of the marginals.
  Program turn;
  sparse::SparsityPattern diagonal(64, 64);
  for (int i = 0; i < 64; ++i) diagonal.add(i, i);
  const Tensor image =
      sparse::append_solve(graph, turn, sparse::Matrix(diagonal, DType::float32),
                           graph.constant(images(1, 0.1F)).flatten(), {.method = sparse::Method::cg},
                           {.values = gain.broadcast_to({64})})
          .x;
  const Tensor scores =
      digits().append(graph, turn, {{"image", image.reshape({1, 1, 8, 8})}}).at("probabilities");
  bp::FactorGraph digit;
  digit.add_variables(1, 10);
  const Tensor marginals =
      bp::append(graph, turn, digit, {.method = bp::Method::bp, .dtype = DType::float32}, log(turn, scores))
          .at("marginals");
  const ComputeSet square = graph.compute_set();
  square.add("Dot", {{"a", marginals[0]}, {"b", marginals[0]}, {"out", gain}});
  execute(turn, square);
  repeat(program, 3, turn);
  graph.host_read("gain", gain);

  float expected = 1;
  for (int i = 0; i < 3; ++i) {
    const std::vector<float> p = probabilities(digits(), images(1, 0.1F / expected));
    expected = std::inner_product(p.begin(), p.end(), p.begin(), 0.0F);
  }
  Engine engine(graph, program);
  engine.run();
  EXPECT_EQ(test::count_allocations([&] { engine.run(); }), 0);
  EXPECT_NEAR(engine.read("gain").values<float>()[0], expected, 1e-4);
}

TEST(Model, CompilesOnceHoweverMuchItSelects) {
  int compilations = 0;
  const Model model = counting("detector", compilations);
  const Array x = Array::zeros(DType::float32, {256, 64});
  for (std::int64_t found = 0; found < 100; ++found) {
    EXPECT_EQ(model.run({{"x", x}}).at("y").shape(), (Shape{found, 256}));
    x.mutable_values<float>()[64 * found] = 1;
  }
  EXPECT_EQ(compilations, 1);

  Engine engine = model.compile({{"x", x}});
  EXPECT_EQ(engine.outputs()[0].shape, (Shape{256, 256}));
  EXPECT_EQ(engine.evaluate({{"x", x}}).at("y").shape(), (Shape{100, 256}));
}

TEST(Model, GeneratesAThousandTokensWithFivePlans) {
  for (const std::int64_t batch : {1, 3}) {
    for (const bool has_state : {false, true}) {
      int compilations = 0;
      const Model model = counting("generator", compilations);
      StatefulModel state = model.stateful();
      Array past = Array::zeros(DType::float32, {batch, 2, 0, 8});
      for (int token = 0; token <= 1000; ++token) {
        const Array x = Array::zeros(DType::float32, {batch, 2, token == 0 ? 9 : 1, 8});
        if (has_state) state.run({{"x", x}});
        if (!has_state) past = model.run({{"x", x}, {"past", past}}).at("present");
      }
      EXPECT_EQ((has_state ? state.state().at("past") : past).shape(), (Shape{batch, 2, 1009, 8}));
      EXPECT_LE(compilations, 5);
    }
  }
}

TEST(StatefulModel, AllocatesNothingButItsResultWithinACapacity) {
  StatefulModel state = Model(PLAIT_SOURCE_DIR "/tests/nn/data/generator.onnx").stateful();
  const NamedArrays inputs = {{"x", Array::zeros(DType::float32, {1, 2, 1, 8})}};
  for (int token = 0; token < 4; ++token) state.run(inputs);
  const std::int64_t for_result = test::count_allocations([] {
    NamedArrays results;
    results["y"] = Array::uninitialized(DType::float32, {1, 2, 1, 8});
  });
  for (int token = 0; token < 100; ++token)
    ASSERT_EQ(test::count_allocations([&] { state.run(inputs); }), for_result);
}

TEST(Model, CompilesTheBodyOfAGrowingLoopOnce) {
  int compilations = 0;
  const Model model = counting("decoder", compilations);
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
