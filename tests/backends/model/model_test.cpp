// Cycles and bytes, worked out on paper from the rules in docs/programs.md.
#include "plait/html.hpp"
#include "support/allocations.hpp"
#include "support/codelets.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

class ModelDevice : public ::testing::Test {
 protected:
  Tensor on_tile(int tile, std::int64_t size, const std::string& name = {}) {
    Tensor tensor = graph_.variable(DType::float32, {size}, name);
    graph_.set_tile(tensor, tile);
    return tensor;
  }

  Engine compile() const { return {graph_, program_, {.device = "model"}}; }

  Graph graph_{{.tiles = 4, .bytes_per_tile = 4096, .sync_cycles = 50}};
  Program program_;
};

TEST(TileMachines, Presets) {
  EXPECT_THAT(Graph().machine(), FieldsAre(1472, 624 * 1024, 1330e6, 6, 4, testing::_));
  EXPECT_THAT(TileMachine::mk1(), FieldsAre(1216, 256 * 1024, 1600e6, 6, 4, testing::_));
  EXPECT_REFUSED(Graph({.tiles = 0}), "a tile machine needs");
}

TEST_F(ModelDevice, CostsACopyWithNoMemoryForEachElement) {
  constexpr std::int64_t kSide = 512;
  const Tensor from = on_tile(0, kSide * kSide).reshape({kSide, kSide});
  const Tensor into = on_tile(1, kSide * kSide).reshape({kSide, kSide});
  graph_.host_write("from", from);
  graph_.host_read("into", into);
  copy(program_, from.transpose(), into);
  copy(program_, from.slice(1, 0, 1).broadcast_to({kSide, kSide}), into);
  EXPECT_LT(test::peak_bytes([&] { compile(); }), kSide * kSide);

  Engine engine = compile();
  engine.run();
  std::vector<std::int64_t> cycles;
  for (const TileProfile::Step& step : engine.tile_profile().steps) {
    if (step.runs > 0) cycles.push_back(step.exchange_cycles);
  }
  EXPECT_THAT(cycles, ElementsAre(kSide * kSide, kSide));  // a column that is broadcast crosses once
}

TEST_F(ModelDevice, GivesRealResultsAndCountsComputeExchangeAndSync) {
  test::add_test_codelets(graph_);
  const Tensor x = on_tile(0, 100);
  const Tensor y = on_tile(1, 9);
  const ComputeSet set = graph_.compute_set("dots");
  for (int i = 0; i < 9; ++i) {
    const VertexRef vertex = set.add("Dot", {{"a", x}, {"b", x}, {"out", y[i]}});
    vertex.set_tile(i < 7 ? 1 : 2);
    vertex.set_cycles(20);
  }
  Program body;
  execute(body, set);
  repeat(program_, 3, body);
  graph_.host_write("x", x);
  graph_.host_read("y", y);

  Engine engine = compile();
  engine.write("x", Array::from({100}, std::vector<float>(100, 2)));
  engine.run();
  EXPECT_EQ(engine.read("y").values<float>()[8], 400);

  // Seven vertices on six workers take two turns. x goes out once, in 100 cycles, and two results come back.
  const TileProfile profile = engine.tile_profile();
  EXPECT_THAT(profile.steps[0], FieldsAre("9 vertices", "dots", 3, 2 * 20 * 6, 100 + 2, 2 * 50));
  EXPECT_EQ(profile.cycles, 3 * (240 + 102 + 100) + (100 + 50) + (9 + 50));
  EXPECT_THAT(profile.tile_cycles, ElementsAre(0, 3 * 240, 3 * 120, 0));
  EXPECT_THAT(to_html(profile), HasSubstr("1, with 720 cycles: 2.67 times the mean"));
  // A Dot is three fields of 16 bytes.
  EXPECT_THAT(profile.tile_bytes, ElementsAre(400, 36 + 7 * 48 + 400, 2 * 48 + 400 + 8, 0));
  EXPECT_THAT(profile.summary, AllOf(HasSubstr("Target:"), HasSubstr("Graph:"), HasSubstr("Memory Usage:"),
                                     HasSubstr("Execution:")));
}

TEST_F(ModelDevice, ACopyIsLocalOrExchanged) {
  const Tensor from = on_tile(0, 16);
  copy(program_, from, on_tile(0, 16));
  copy(program_, from, on_tile(3, 16));
  EXPECT_THAT(compile().tile_profile().steps,
              ElementsAre(FieldsAre("copy", "", 0, 8, 0, 0), FieldsAre("copy", "", 0, 0, 16, 50)));
}

TEST_F(ModelDevice, CopiesThroughViewsStayOnTheirTile) {
  const Tensor x = on_tile(3, 200).reshape({2, 100});
  copy(program_, x[0], x[1]);
  copy(program_, concat({on_tile(3, 100), on_tile(3, 100)}, 0), x);
  Engine engine = compile();
  engine.run();
  EXPECT_EQ(engine.tile_profile().cycles, (400 + 800) / 8);
}

TEST_F(ModelDevice, NamesTheVariablesThatOverflowATile) {
  on_tile(1, 1024, "fits");
  on_tile(2, 100, "small");
  on_tile(2, 1000, "large");
  const TileProfile profile = compile().tile_profile();
  EXPECT_THAT(profile.overflows, ElementsAre(FieldsAre(2, "large", 4000), FieldsAre(2, "small", 400)));
  EXPECT_THAT(profile.summary, HasSubstr("tile 2: \"large\" takes 3.9 KiB"));
}

TEST_F(ModelDevice, NeedsTilesForVariablesAndVerticesButNotForResults) {
  test::add_test_codelets(graph_);
  const Tensor x = graph_.variable(DType::float32, {10}, "x");
  graph_.set_tile(x.slice(0, 0, 4), 0);
  graph_.host_read("sum", reduce(program_, Reduction::sum, add(program_, x, 1), {0}));
  EXPECT_REFUSED(compile(), "elements [4, 10) of the variable \"x\" have no tile");
  EXPECT_REFUSED(Engine(graph_, program_).tile_profile(), "only an Engine compiled for the device \"model\"");

  graph_.map_linearly(x);
  Engine engine = compile();
  engine.run();
  EXPECT_EQ(engine.read("sum").values<float>()[0], 10);

  const ComputeSet set = graph_.compute_set("loose");
  set.add("AddWorker", {{"x", x}});
  execute(program_, set);
  EXPECT_REFUSED(compile(), "compute set \"loose\": vertex 0 (AddWorker) has no tile");
}

}  // namespace
}  // namespace plait
