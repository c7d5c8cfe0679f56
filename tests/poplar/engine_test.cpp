// Programs, the host's side of an Engine, and the library ops.
#include <poplar/DeviceManager.hpp>
#include <poplin/MatMul.hpp>
#include <poplin/codelets.hpp>
#include <popops/Cast.hpp>
#include <popops/ElementWise.hpp>
#include <popops/Reduce.hpp>
#include <popops/ScaledAdd.hpp>
#include <popops/Zero.hpp>
#include <popops/codelets.hpp>

#include "fixture.hpp"

namespace {

using namespace fixture;
using namespace poplar;
using namespace poplar::program;
using popops::Operation;
using testing::ElementsAre;
using testing::HasSubstr;

struct Programs : OnModel {
  /// Shifts a digit into `digits`, which so records the order of events.
  Program push(int digit) {
    Sequence step;
    popops::mulInPlace(graph, digits, 10, step);
    popops::addInPlace(graph, digits, digit, step);
    return step;
  }

  Tensor digits = variable({}, {0}, INT);
};

TEST_F(Programs, SequencesAreMadeInEveryStyle) {
  Sequence inner{push(1), push(2)};
  prog.add(Sequence({inner, push(3)}, "named"));
  prog.add(Sequence(push(4), Sequence("empty"), Sequence({push(5)})));
  prog.add(Repeat(2, Sequence(push(6))));
  inner.add(push(9));  // too late for the copy in prog
  EXPECT_THAT(after_run<int>(digits), ElementsAre(1234566));
}

TEST_F(Programs, LoopsTestBeforeEachPass) {
  Sequence small;
  prog.add(push(1));
  const Tensor is_small = popops::lt(graph, digits, 100, small);
  prog.add(RepeatWhileTrue(small, is_small, push(2)));
  Sequence large;
  const Tensor is_large = popops::gt(graph, digits, 1000, large);
  prog.add(RepeatWhileFalse(large, is_large, push(3)));
  EXPECT_THAT(after_run<int>(digits), ElementsAre(1223));
}

TEST_F(Programs, BranchesTakeOnePath) {
  prog.add(If(variable({}, {0}, BOOL), push(9), push(1)));
  prog.add(Switch(digits, {{0, push(9)}, {1, push(2)}}));
  prog.add(Switch(digits, {{0, push(9)}}, push(3)));
  prog.add(Switch(variable({}, {-1}, UNSIGNED_INT)).add(1, push(9)).add(-1, push(4)));
  EXPECT_THAT(after_run<int>(digits), ElementsAre(1234));
  EXPECT_ERROR(Switch(digits, {{1, prog}, {1, prog}}), control_program_error, "two cases");
}

using Engines = OnModel;

TEST_F(Engines, StreamsUseBuffersRingsAndCallbacks) {
  const Tensor t = counting({2});
  const DataStream in = graph.addHostToDeviceFIFO("in", FLOAT, 2);
  const DataStream out = graph.addDeviceToHostFIFO("out", FLOAT, 2);
  graph.addHostToDeviceFIFO("unused", FLOAT, 2);
  Engine engine(graph, Repeat(3, Sequence(Copy(in, t), Copy(t.reverse(0), out))));
  engine.load(device);
  EXPECT_ERROR(engine.run(), application_runtime_error, "\"in\"");

  Floats ring = {1, 2, 3, 4};
  Floats seen;
  engine.connectStream("unused", ring.data());
  engine.connectStream(in, ring.data(), ring.data() + 4);
  engine.connectStreamToCallback("out",
                                 [&](void* elements) { seen.push_back(*static_cast<float*>(elements)); });
  engine.run();
  EXPECT_THAT(seen, ElementsAre(2, 4, 2));

  struct Counter : StreamCallback {
    void fetch(void* elements) override { std::fill_n(static_cast<float*>(elements), 2, next); }
    void complete() override { ++next; }
    float next = 5;
  };
  engine.connectStreamToCallback(in, std::unique_ptr<Counter>(new Counter));
  engine.connectStream(out, ring.data());
  engine.run();
  EXPECT_THAT(ring, ElementsAre(7, 7, 3, 4));

  EXPECT_ERROR(engine.connectStream("typo", ring.data()), stream_connection_error, "typo");
  EXPECT_ERROR(engine.connectStream(in, ring.data(), ring.data() + 3), stream_connection_error,
               "multiple of 8");
  EXPECT_ERROR(Copy(out, t), control_program_error, "other way");
  EXPECT_ERROR(Copy(in, t[0]), control_program_error, "carries 2 of float");
}

/// Program 0 doubles "x", and program 1 sends it on "out". The Graph is gone by the time that they run.
Executable compile_doubler(const Target& target) {
  Graph graph(target);
  const Tensor x = graph.addVariable(INT, {2}, VariableMappingMethod::LINEAR, "x");
  graph.setInitialValue(x, {1, 2});
  graph.createHostRead("x", x);
  graph.createHostWrite("x", x);
  Sequence twice;
  popops::addInPlace(graph, x, x, twice);
  return compileGraph(graph, {twice, Copy(x, graph.addDeviceToHostFIFO("out", INT, 2))},
                      {{"debug.instrument", "true"}});
}

TEST_F(Engines, OutliveTheirGraphsOnEveryKindOfDevice) {
  for (const Device& each : {device, Device::createCPUDevice(), DeviceManager().getDevice(0)}) {
    Engine engine(compile_doubler(each.getTarget()));
    std::vector<int> x(2);
    engine.connectStream("out", x.data());
    EXPECT_ERROR(engine.run(), poplar::runtime_error, "load");
    engine.loadAndRun(each);
    engine.run(0);
    engine.readTensor("x", x.data());
    EXPECT_THAT(x, ElementsAre(4, 8));

    x = {5, 6};
    engine.writeTensor("x", x.data(), x.data() + 2);
    engine.run(0);
    engine.run(1);
    EXPECT_THAT(x, ElementsAre(10, 12));

    engine.loadAndRun(each, 1);
    EXPECT_THAT(x, ElementsAre(1, 2));

    std::ostringstream summary;
    engine.printProfileSummary(summary, {{"showExecutionSteps", "true"}});
    for (const char* heading : {"Target:", "Graph:", "Memory Usage:", "Execution:"}) {
      EXPECT_THAT(summary.str(), HasSubstr(heading));
    }
  }
}

TEST_F(Engines, MistakesArePoplarsErrors) {
  Engine engine(compile_doubler(device.getTarget()));
  EXPECT_ERROR(engine.load(Device::createCPUDevice()), poplar::runtime_error, "IPU_MODEL");
  engine.load(device);
  std::vector<int> x(2);
  EXPECT_ERROR(engine.readTensor("x", x.data(), x.data() + 1), tensor_io_state_error, "has 8 bytes");
  EXPECT_ERROR(engine.writeTensor("x", x.data(), x.data() + 1), tensor_io_state_error, "has 8 bytes");
  EXPECT_ERROR(engine.readTensor("y", x.data()), tensor_io_state_error, "\"y\"");
  EXPECT_THROW(engine.run(2), poplar_error);
  EXPECT_ERROR(engine.printProfileSummary(std::cout, {{"showAll", "true"}}), invalid_option, "showAll");
  EXPECT_ERROR((Engine{graph, prog, {{"debgu.instrument", "true"}}}), invalid_option, "debgu");
}

TEST_F(Engines, PrintTensorsAndProfiles) {
  Engine engine(graph, PrintTensor("v", variable({2}, {1, 1.5})));
  std::ostringstream printed;
  engine.setPrintTensorStream(printed);
  engine.loadAndRun(device);
  EXPECT_EQ(printed.str(), "v: [1.0000000 1.5000000]\n");

  std::ostringstream json;
  serializeToJSON(json, engine.getGraphProfile(), true);
  serializeToJSON(json, engine.getExecutionProfile(), true);
  EXPECT_THAT(json.str(), HasSubstr(R"("numTiles": 1472)"));
  EXPECT_THAT(json.str(), HasSubstr(R"("runs": 1,)"));
}

struct Ops : OnModel {
  Ops() {
    popops::addCodelets(graph);
    poplin::addCodelets(graph);
  }
};

TEST_F(Ops, UnaryOpsMatchTheStandardLibrary) {
  using Op = popops::expr::UnaryOpType;
  const Floats xs = {-2.5, -0.25, 0, 0.5, 0.49999997F, 1.5, 2.5, 3.75};
  const std::map<Op, double (*)(double)> expected = {
      {Op::ABSOLUTE, std::abs},
      {Op::CEIL, std::ceil},
      {Op::COS, std::cos},
      {Op::ERF, std::erf},
      {Op::EXPONENT, std::exp},
      {Op::FLOOR, std::floor},
      {Op::INVERSE, [](double x) { return 1 / x; }},
      {Op::LOGARITHM, std::log},
      {Op::NEGATE, [](double x) { return -x; }},
      {Op::ROUND, std::round},
      {Op::RSQRT, [](double x) { return 1 / std::sqrt(x); }},
      {Op::SIGMOID, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {Op::SIGNUM, [](double x) { return x == 0 ? 0 : std::copysign(1, x); }},
      {Op::SIN, std::sin},
      {Op::SQRT, std::sqrt},
      {Op::SQUARE, [](double x) { return x * x; }},
      {Op::TANH, std::tanh}};
  const Tensor in = variable({xs.size()}, xs);
  std::vector<Tensor> results;
  Floats wanted;
  for (const auto& op : expected) {
    results.push_back(popops::map(graph, op.first, in, prog));
    std::transform(xs.begin(), xs.end(), std::back_inserter(wanted), op.second);
  }
  EXPECT_THAT(after_run(concat(results)), testing::Pointwise(testing::NanSensitiveFloatNear(1e-5), wanted));
}

TEST_F(Ops, BinaryOpsTakeTensorsAndNumbers) {
  const Tensor a = variable({2}, {7, -3}, INT);
  const Tensor b = variable({2}, {2, 2}, INT);
  const Tensor all = concat({popops::add(graph, a, b, prog, "add"), popops::sub(graph, 0, a, prog),
                             popops::mul(graph, a, b[0], prog), popops::div(graph, a, b, prog),
                             popops::rem(graph, a, 2, prog), popops::pow(graph, a, b, prog),
                             popops::min(graph, a, b, prog), popops::max(graph, a, 0U, prog)});
  EXPECT_THAT(after_run<int>(all), ElementsAre(9, -1, -7, 3, 14, -6, 3, -1, 1, -1, 49, 9, 2, -3, 7, 0));
  EXPECT_ERROR(popops::mul(graph, a, 0.5, prog), poputil::poplibs_error, "0.5");
}

TEST_F(Ops, ComparisonsSelect) {
  const Tensor x = variable({3}, {0, 1, INFINITY});
  const Tensor low = popops::lteq(graph, x, 1, prog);
  const Tensor high = popops::gteq(graph, x, 1, prog);
  const Tensor all =
      concat({low, high, popops::eq(graph, x, 1, prog), popops::neq(graph, x, 1, prog),
              popops::logicalAnd(graph, low, high, prog), popops::logicalOr(graph, low, high, prog),
              popops::logicalNot(graph, low, prog), popops::isFinite(graph, x, prog)});
  EXPECT_EQ(all.elementType(), BOOL);
  EXPECT_THAT(after_run<std::uint8_t>(all),
              ElementsAre(1, 1, 0, 0, 1, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 1, 1, 0, 0, 1, 1, 1, 0));
  popops::selectInPlace(graph, x, variable({}, {5}), high, prog);
  popops::clampInPlace(graph, x, variable({}, {2}), variable({}, {9}), prog);
  EXPECT_THAT(after_run(x), ElementsAre(5, 2, 9));
}

TEST_F(Ops, InPlaceFormsWriteThroughViews) {
  const Tensor t = counting({2, 3});
  popops::negInPlace(graph, t.transpose()[1], prog);                                // 0 -1 2, 3 -4 5
  popops::scaledAddTo(graph, t[0], t[1], 2, prog);                                  // 6 -9 12
  popops::scaledSubtractFrom(graph, t[0], t[1], variable({1}, {0.5}, HALF), prog);  // 4.5 -7 9.5
  popops::scaledAddTo(graph, t[1], 10, t[0], 2, prog);                              // 39 -54 69
  popops::zero(graph, t[0][1], prog);
  popops::fill(graph, t[1].slice(1, 2), prog, 8);
  EXPECT_THAT(after_run(t), ElementsAre(4.5, 0, 9.5, 39, 8, 69));
}

TEST_F(Ops, ResultsAreNewMappedVariables) {
  const Tensor t = variable({2}, {1.75, -2.5});
  const Tensor same = popops::cast(graph, t, FLOAT, prog);
  const Tensor unreduced = popops::reduce(graph, t, {}, Operation::ADD, prog);
  const Tensor whole = popops::cast(graph, t, INT, prog);
  const Tensor back = graph.clone(FLOAT, whole);
  popops::addInPlace(graph, whole, 10, prog);
  prog.add(popops::cast(graph, whole, back));
  popops::zero(graph, t, prog);
  EXPECT_THAT(after_run(concat({same, unreduced, back})), ElementsAre(1.75, -2.5, 1.75, -2.5, 11, 8));
}

TEST_F(Ops, Reductions) {
  const Tensor t = counting({2, 3});
  const Tensor total = variable({1}, {100});
  popops::reduceWithOutput(graph, t, total, {0, 1}, {Operation::ADD, true, variable({}, {2})}, prog);
  const Tensor all =
      concat({total, popops::reduce(graph, t, {0}, {Operation::ADD}, prog),
              popops::reduce(graph, t, {1}, Operation::MUL, prog),
              popops::reduce(graph, t, {1}, Operation::MIN, prog),
              popops::reduce(graph, t, {1}, Operation::MAX, prog),
              popops::reduce(graph, t, {1}, Operation::SQUARE_ADD, prog),
              popops::reduce(graph, variable({1, 2}, {6e4, 6e4}, HALF), FLOAT, {1}, Operation::ADD, prog)});
  EXPECT_THAT(after_run(all), ElementsAre(130, 3, 5, 7, 0, 60, 0, 3, 2, 5, 5, 50, 12e4));

  const Tensor flags = variable({3, 2}, {0, 0, 0, 1, 1, 1}, BOOL);
  const Tensor logic = concat(popops::reduce(graph, flags, {1}, Operation::LOGICAL_AND, prog),
                              popops::reduce(graph, flags, {1}, Operation::LOGICAL_OR, prog));
  EXPECT_THAT(after_run<std::uint8_t>(logic), ElementsAre(0, 0, 1, 0, 1, 1));
  EXPECT_ERROR(popops::reduce(graph, t, {0}, {Operation::ADD, true}, prog), poputil::poplibs_error, "update");
}

TEST_F(Ops, MatrixProducts) {
  const Tensor a = counting({2, 3});
  const Tensor product = poplin::matMul(graph, a, a.transpose(), prog, "product");
  EXPECT_THAT(after_run(product), ElementsAre(5, 14, 14, 50));
  poplin::matMulAcc(graph, product, -2, a.slice(0, 1, 1), a.slice({0, 0}, {1, 2}), prog);
  EXPECT_THAT(after_run(product), ElementsAre(5, 14, 14, 44));

  const Tensor row = poplin::createMatMulInputLHS(graph, FLOAT, {1, 2}, {2, 1}, "row");
  const Tensor column = poplin::createMatMulInputRHS(graph, FLOAT, {1, 2}, {2, 1}, "column");
  popops::addWithOutput(graph, a[0].slice(0, 2), 1, row, prog);
  popops::squareWithOutput(graph, row, column, prog);
  EXPECT_THAT(after_run(poplin::matMul(graph, row, column, prog)), ElementsAre(9));

  const Tensor halves = variable({2, 1, 1}, {300, 3}, HALF);
  EXPECT_THAT(after_run(poplin::matMulGrouped(graph, halves, halves, prog, FLOAT)), ElementsAre(9e4, 9));
  EXPECT_ERROR(poplin::matMul(graph, a, a[0], prog), poputil::poplibs_error, "{2,3} by {3}");
  EXPECT_THROW(poplin::matMul(graph, a, a, prog), poputil::poplibs_error);
}

}  // namespace
