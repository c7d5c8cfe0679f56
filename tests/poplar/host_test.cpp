// Saved executables, remote buffers, counters, reports, and codelets as Poplar's users write them.
#include <poplar/CSRFunctions.hpp>
#include <poplar/CycleCount.hpp>
#include <poplar/DeviceManager.hpp>
#include <popops/ElementWise.hpp>
#include <pva/pva.hpp>
#include <thread>

#include "fixture.hpp"

namespace {

using namespace fixture;
using namespace poplar;
using namespace poplar::program;
using testing::HasSubstr;

constexpr const char* kCodelets = R"(
#ifdef __POPC__
#include <ipudef.h>
#include <poplar/Vertex.hpp>
using namespace poplar;

template <class T, class V>
struct Axpy : Vertex {
  Input<Vector<T, VectorLayout::ONE_PTR, 8>> x;
  InOut<Vector<T>> y;
  float a;
  void compute() {
    V* from = reinterpret_cast<V*>(&x[0]);
    for (unsigned i = 0; i < y->size() * sizeof(T) / sizeof(V); ++i) reinterpret_cast<V*>(&(*y)[0])[i] += a * from[i];
  }
};

class Pick : public SupervisorVertex {
  Vector<Input<Vector<float>>> rows;
  Output<Vector<int>> out;
  Vector<Output<Vector<float>>> rows_copy;
 public:
  __attribute__((target("supervisor"))) bool compute() {
    typedef float Pair __attribute__((ext_vector_type(2)));
    using Four = unsigned short __attribute__((ext_vector_type(4)));
    Pair pair = -*(const Pair*)rows[1]->data() / 2;
    pair.y *= ((Four)2).w + Four{2}.y;
    const int2 less = -float2{-pair.x, -pair.y} < -2, bits = (int2{5, 3} << 2 | 1) ^ less;
    out[0] = bits[0], out[1] = bits[1];
    rows_copy[0] = rows[1];
    return rows->size() == 2;
  }
};
#endif
)";

std::string text_of(const std::function<void(std::ostream&)>& write) {
  std::ostringstream text;
  write(text);
  return text.str();
}

Executable load(const std::string& bytes) { return Executable::deserialize(std::istringstream(bytes)); }

std::uint64_t read_count(Engine& engine, const std::string& handle) {
  std::uint64_t count = 0;
  engine.readTensor(handle, &count, &count + 1);
  return count;
}

struct Host : Expecting {
  void add_codelets() {
    std::stringstream source(kCodelets);
    graph.addCodelets(source, "-target=ipu2 -O0");
  }

  /// A step that the model charges for `cycles` of one worker.
  Program work(const std::string& name, unsigned cycles) {
    const ComputeSet set = graph.addComputeSet(name);
    const VertexRef vertex =
        graph.addVertex(set, "Pick", {{"rows", rows}, {"out", picked}, {"rows_copy", copied}});
    graph.setTileMapping(vertex, 0);
    graph.setPerfEstimate(vertex, cycles);
    return Execute(set);
  }

  Tensor rows = counting({2, 2});
  Tensor copied = counting({1, 2});
  Tensor picked = variable({2}, {0, 0}, INT);
};

TEST_F(Host, CodeletsHaveVectorTypesAndAreSavedCompiled) {
  add_codelets();
  const ComputeSet set = graph.addComputeSet();
  const Tensor halves = variable({8}, {1, 2, 3, 4, 2048, 0, 0, 0}, HALF);
  const VertexRef axpy =
      graph.addVertex(set, "Axpy<half, half4>", {{"x", halves.slice(0, 4)}, {"y", halves.slice(4, 8)}});
  graph.setInitialValue(axpy["a"], 0.5F);
  const VertexRef pick = graph.addVertex(set, "Pick", {{"out", picked}, {"rows_copy", copied}});
  graph.setFieldSize(pick["rows"], 2);
  for (unsigned i = 0; i < 2; ++i) graph.connect(pick["rows"][i], rows[i]);
  for (const VertexRef& vertex : {axpy, pick}) graph.setTileMapping(vertex, 1);
  prog.add(Sequence{WriteUndef(picked), Sync(SyncType::INTERNAL), Execute(set)});
  expect(halves.slice(4, 8), {2048, 1, 1.5, 2});
  expect(picked, {21, ~13});
  expect(copied, {2, 3});

  std::stringstream unlike("float f(float __attribute__((ext_vector_type(2))) v) { return v; }");
  EXPECT_THROW(graph.addCodelets(unlike), graph_program_compilation_error);
}

TEST_F(Host, ASavedExecutableHasEveryKindOfStep) {
  const Tensor n = variable({}, {1}, INT);
  Sequence test;
  Sequence twice;
  const Tensor is_small = popops::lt(graph, n, 10, test);
  popops::mulInPlace(graph, n, 2, twice);
  Sequence steps{RepeatWhileTrue(test, is_small, twice), If(is_small, {}, Repeat(2, twice))};
  steps.add(Switch(n, {{64, twice}}));
  steps.add(PrintTensor("n", n));
  steps.add(Copy(n, graph.addDeviceToHostFIFO("out", INT, 1)));
  graph.createHostWrite("n", n);
  const Engine original(graph, {Sequence(), steps});
  graph.createHostRead("too late", n);

  std::stringstream file;
  original.serializeExecutable(file);
  file << "more";
  Engine engine(saved_and_loaded(Executable::deserialize(file)));
  EXPECT_EQ(file.get(), 'm');
  int out = 0;
  std::ostringstream printed;
  engine.connectStream("out", 0, &out, &out + 1);
  engine.setPrintTensorStream(printed);
  engine.loadAndRun(device, 1);
  EXPECT_EQ(printed.str(), "n: 128\n");
  const int three = 3;
  engine.writeTensor("n", &three);
  engine.run(1);
  EXPECT_EQ(out, 48);
  EXPECT_THROW(engine.readTensor("too late", &out), tensor_io_state_error);
  EXPECT_ERROR(engine.connectStream("out", 1, &out, &out + 1), stream_connection_error, "one replica");
}

TEST_F(Host, BadExecutablesAreRefused) {
  const std::string good =
      text_of([&](std::ostream& out) { graph.serialize(out, {prog}, SerializationFormat::Binary); });
  EXPECT_NO_THROW(load(good));
  EXPECT_ERROR(load(good.substr(0, good.size() - 1)), parse_error, "cut short");
  EXPECT_ERROR(load("\x7f"
                    "ELF"),
               parse_error, "not an executable");
  EXPECT_ERROR(load(std::string(good).replace(good.find("format 1"), 8, "format 2")), parse_error,
               "format 2");
  EXPECT_ERROR(Executable::deserialize(std::ifstream("no-such-file")), parse_error, "missing");
  for (std::size_t i = 0; i < good.size(); ++i) {
    std::string bad = good;
    bad[i] ^= 4;
    ASSERT_THROW(load(bad), parse_error) << i;
  }
  std::ofstream closed;
  EXPECT_ERROR(compileGraph(graph, {prog}).serialize(closed), poplar_error, "could not be written");
}

TEST_F(Host, AnExecutableOfTheFirstFormatStillLoads) {
  // Its program is y = 2 * x + {1, 2, 3}.
  Engine engine(Executable::deserialize(std::ifstream(PLAIT_POPLAR_TESTS "/format1.poplar")));
  engine.load(device);
  Floats values = {10, 20, 30};
  engine.writeTensor("x", values.data());
  engine.run();
  engine.readTensor("y", values.data());
  EXPECT_EQ(values, Floats({21, 42, 63}));
}

TEST_F(Host, GraphsAreDrawnAndListed) {
  add_codelets();
  const Tensor named = graph.addVariable(INT, {2}, VariableMappingMethod::LINEAR, "a \"name\"");
  work("unused", 1);
  const Sequence steps{work("first", 1), Copy(picked.reverse(0), named)};
  const std::string vertices = text_of([&](std::ostream& out) { graph.outputVertexGraph(out, {steps}); });
  const std::string sets = text_of([&](std::ostream& out) { graph.outputComputeGraph(out, {steps}); });
  EXPECT_THAT(vertices, HasSubstr(R"([label="Pick", shape=box])"));
  EXPECT_THAT(vertices, HasSubstr(R"([label="rows"])"));
  EXPECT_THAT(sets, HasSubstr(R"([label="first", shape=box])"));
  EXPECT_THAT(sets, HasSubstr(R"([label="a \"name\""])"));
  // Four variables, two boxes and five edges, within braces.
  EXPECT_EQ(std::count(sets.begin(), sets.end(), '\n'), 13) << sets;
  EXPECT_THAT(text_of([&](std::ostream& out) { graph.outputComputeGraph(out); }), HasSubstr("unused"));
  EXPECT_THAT(text_of([&](std::ostream& out) { graph.serialize(out, SerializationFormat::JSON); }),
              HasSubstr(R"({"call": "compute_set", "uses": [0], "texts": ["first"], "numbers": []})"));
}

TEST_F(Host, RemoteBuffersHoldRows) {
  const RemoteBuffer buffer = graph.addRemoteBuffer("far", FLOAT, 2, 4);
  const Tensor at = variable({2}, {3, 1}, UNSIGNED_INT);
  const Tensor back = counting({3, 2});
  prog.add(
      Sequence{Copy(rows, buffer, at), Copy(buffer, back.slice(0, 2), at.reverse(0)), Copy(buffer, back[2])});
  expect(back, {2, 3, 0, 1, 0, 0});

  Engine engine(graph, {Sequence{Copy(buffer, back[0], at[0]), Copy(back[0].reverse(0), buffer)},
                        Copy(buffer, back[0], variable({}, {4}, INT)), prog});
  engine.load(device);
  Floats row = {7, 8};
  engine.copyToRemoteBuffer(row.data(), buffer.handle(), 3);
  engine.run(0);
  engine.copyFromRemoteBuffer("far", row.data(), 0);
  EXPECT_EQ(row, Floats({8, 7}));
  EXPECT_ERROR(engine.run(1), application_runtime_error, "4 rows, so none is 4");
  EXPECT_ERROR(engine.copyToRemoteBuffer(row.data(), "near", 0), stream_connection_error, "near");
  EXPECT_ERROR(Copy(buffer, rows), control_program_error, "hold 2 of float");
  EXPECT_ERROR(graph.addRemoteBuffer("far", INT, 1), graph_object_creation_error, "already");
}

TEST_F(Host, AModelCountsItsCycles) {
  add_codelets();
  Sequence brief{Repeat(3, work("brief", 1000))};
  Sequence lengthy{Repeat(3, work("lengthy", 500001000))};
  graph.createHostRead("brief", cycleCount(graph, brief, 0, "timer"));
  graph.createHostRead("lengthy", cycleCount(graph, lengthy, 5, SyncType::INTERNAL));
  graph.createHostRead("stamp", cycleStamp(graph, lengthy, {0, 1}, SyncType::INTERNAL)[1]);
  Engine engine(graph, Sequence{brief, lengthy});
  engine.loadAndRun(device);
  // A worker has one cycle in six.
  EXPECT_EQ(read_count(engine, "lengthy") - read_count(engine, "brief"), 3 * 6 * 500000000ULL);
  EXPECT_GT(read_count(engine, "stamp"), read_count(engine, "lengthy") + read_count(engine, "brief"));
}

TEST_F(Host, CountedWorkIsDoneEvenIfUnusedOrRepeated) {
  const Tensor x = counting({6000});
  for (const unsigned turns : {0, 10, 20}) {
    Sequence body;
    popops::exp(graph, x, body);
    Sequence loop{Repeat(turns, body)};
    graph.createHostRead(std::to_string(turns), cycleCount(graph, loop, 0));
    prog.add(loop);
  }
  Engine engine(graph, prog);
  engine.loadAndRun(device);
  const std::uint64_t ten_turns = read_count(engine, "10") - read_count(engine, "0");
  EXPECT_GE(ten_turns, 10 * device.getTarget().getMinIPUSyncDelay());
  EXPECT_EQ(read_count(engine, "20") - read_count(engine, "10"), ten_turns);
}

TEST(Counters, OtherDevicesCountByTheClock) {
  const Device device = DeviceManager().getDevice(1).createVirtualDevice(3);
  EXPECT_EQ(device.getTarget().getNumTiles(), 6U);
  EXPECT_ERROR(device.createVirtualDevice(4), invalid_machine_model, "3 tiles");
  Graph graph(device);
  Sequence prog{Copy(graph.addHostToDeviceFIFO("in", INT, 1), graph.addVariable(INT, {1}))};
  graph.createHostRead("count", cycleCount(graph, prog, 0));
  Engine engine(graph, prog);
  engine.connectStreamToCallback("in", 0,
                                 [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(2)); });
  engine.load(device);

  const Engine::TimerTimePoint start = engine.getTimeStamp();
  const auto before = std::chrono::steady_clock::now();
  engine.run();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - before;
  const double counted = static_cast<double>(read_count(engine, "count")) / 1330e6;
  EXPECT_TRUE(counted >= 0.002 && counted <= taken.count()) << counted;
  const std::string timing = engine.reportTiming(start, engine.getTimeStamp());
  EXPECT_GE(std::stod(timing.substr(timing.rfind(": ") + 2)), 0.002) << timing;
}

TEST_F(Host, ProfilingCanBeSwitchedOff) {
  add_codelets();
  Engine engine(graph, {work("a", 1000), work("b", 7)});
  const auto cycles = [&] {
    const std::string json =
        text_of([&](std::ostream& out) { serializeToJSON(out, engine.getExecutionProfile()); });
    return std::stoi(json.substr(json.rfind(':') + 1));
  };
  engine.load(device);
  engine.resetExecutionProfile();
  engine.run(0);
  const int once = cycles();
  EXPECT_GE(once, 6000);
  engine.disableExecutionProfiling();
  engine.run(1);
  EXPECT_EQ(cycles(), once);
  engine.enableExecutionProfiling();
  engine.run(0);
  EXPECT_EQ(cycles(), 2 * once);
  EXPECT_THAT(text_of([&](std::ostream& out) { engine.printProfileSummary(out); }), HasSubstr("Runs: 2\n"));
  EXPECT_THAT(text_of([&](std::ostream& out) { engine.reportIntervals(out); }),
              testing::MatchesRegex("program,start,end\n(0,[0-9.]+,[0-9.]+\n){2}"));
  engine.resetExecutionProfile();
  EXPECT_EQ(cycles(), 0);
}

TEST_F(Host, BlocksAreReported) {
  add_codelets();
  const Block steps(Sequence{Block(work("a", 100), "inner"), work("b", 200),
                             Copy(picked, graph.addDeviceToHostFIFO("out", INT, 2))},
                    "outer");
  const auto blocks = [&](const OptionFlags& options) {
    Engine engine(saved_and_loaded(compileGraph(graph, {steps}, options)));
    engine.connectStreamToCallback("out", [](void*) {});
    engine.loadAndRun(device);
    return engine.getReport().execution().blocks(3);
  };
  const std::vector<pva::Block> plain = blocks({});
  ASSERT_EQ(plain.size(), 2U);
  EXPECT_EQ(plain[0].program()->name(), "inner");
  EXPECT_EQ(plain[0].tile(), 3U);
  EXPECT_LT(plain[1].cyclesFrom(), plain[0].cyclesFrom());
  EXPECT_GT(plain[1].cyclesTo(), plain[0].cyclesTo() + 6 * 200);

  std::string names;
  for (const pva::Block& block : blocks({{"profiler.blocks.filter", "out..|inn"},
                                         {"profiler.programs.filter", "b"},
                                         {"debug.instrumentExternalExchange", "true"}}))
    names += block.program()->name() + (block.isStreamCopy() ? "* " : " ");
  EXPECT_EQ(names, "b out* outer ");
  EXPECT_ERROR(blocks({{"profiler.blocks.filter", "["}}), invalid_option, "regular expression");
}

TEST_F(Host, RoundingCannotBeStochastic) {
  Sequence stochastic;
  setStochasticRounding(graph, stochastic, true);
  Sequence trapping;
  setFloatingPointBehaviour(graph, trapping, {true, false, false, false, true});
  testing::internal::CaptureStderr();
  compileGraph(graph, {stochastic, trapping});
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("will not trap"));
  variable({}, {1}, HALF);
  EXPECT_ERROR(compileGraph(graph, {stochastic}), control_program_error, "stochastic");
}

TEST_F(Host, GraphsDoNotMix) {
  Graph other(device);
  const Tensor foreign = other.addVariable(INT, {2});
  EXPECT_ERROR(Copy(picked, foreign), poplar_error, "different Graphs");
  EXPECT_ERROR(Engine(other, Copy(rows[0], rows[1])), poplar_error, "different Graphs");
}

}  // namespace
