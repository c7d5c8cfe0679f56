#include <plait/tiles.hpp>

#include <plait/plait.hpp>

#include "check.hpp"

PROGRAM(tiles) {
  CHECK(plait::TileMachine::mk1().tiles == 1216 && plait::TileMachine::mk2().tiles == 1472);
  plait::Graph graph({.tiles = 2,
                      .bytes_per_tile = 100,
                      .clock_hz = 1e9,
                      .workers = 6,
                      .exchange_bytes_per_cycle = 4,
                      .sync_cycles = 10});
  const plait::Tensor x = graph.variable(plait::DType::float32, {2, 50}, "x");
  graph.map_linearly(x);
  graph.host_read("x", x);
  const plait::TileMapping mapping = graph.tile_mapping(x);
  CHECK(mapping.at(1).at(0) == plait::Interval{.begin = 50, .end = 100});
  plait::Program program;
  plait::copy(program, x[0], x[1]);
  plait::Engine engine(graph, program, {.device = "model"});
  engine.run();

  const plait::TileProfile profile = engine.tile_profile();
  CHECK(profile.machine.tiles == 2 && profile.tile_bytes.at(1) >= 200 && profile.tile_cycles.size() == 2);
  const plait::TileProfile::Step step = profile.steps.at(0);
  CHECK(!step.kernel.empty() && step.label.empty() && step.runs == 1);
  CHECK(profile.cycles > 0 &&
        step.compute_cycles + step.exchange_cycles + step.sync_cycles <= profile.cycles);
  const plait::TileProfile::Overflow overflow = profile.overflows.at(0);
  CHECK(overflow.tile == 0 && overflow.variable == "x" && overflow.bytes == 200);
  CHECK(profile.summary.find("Memory Usage") != std::string::npos);
}
