// Tile machines: many small processors, each with its own memory, that compute and exchange data by turns.
// The `model` device estimates what a program would cost on one. Other devices check mappings, and ignore
// them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace plait {

struct TileMachine {
  int tiles = 1472;
  std::size_t bytes_per_tile = std::size_t{624} << 10;
  double clock_hz = 1330e6;
  /// Hardware threads on each tile, which take turns cycle by cycle.
  int workers = 6;
  /// The bytes that a tile can send in a cycle. It can receive as many in the same cycle.
  int exchange_bytes_per_cycle = 4;
  /// The least that a barrier of all tiles costs.
  int sync_cycles = 150;

  /// 1472 tiles of 624 KiB at 1330 MHz: the default.
  static TileMachine mk2() { return {}; }
  /// 1216 tiles of 256 KiB at 1600 MHz.
  static TileMachine mk1() {
    return {.tiles = 1216, .bytes_per_tile = std::size_t{256} << 10, .clock_hz = 1600e6};
  }
};

/// Elements [begin, end) of a tensor, in row-major order.
struct Interval {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  bool operator==(const Interval&) const = default;
};

/// For each tile, the parts of a tensor that lie on it.
using TileMapping = std::vector<std::vector<Interval>>;

/// What the `model` device reports.
struct TileProfile {
  struct Step {
    std::string kernel;  ///< The kernel's name, as in StepProfile.
    std::string label;
    std::int64_t runs = 0;  ///< How often it has run since the Engine was made.
    // These are the cycles of one run of the step.
    std::int64_t compute_cycles = 0;
    std::int64_t exchange_cycles = 0;
    std::int64_t sync_cycles = 0;
  };

  /// A variable's share of a tile that needs more memory than it has.
  struct Overflow {
    int tile = 0;
    std::string variable;
    std::size_t bytes = 0;
  };

  TileMachine machine;
  std::vector<Step> steps;
  std::vector<std::size_t> tile_bytes;
  std::vector<Overflow> overflows;  ///< Sorted by tile, and within a tile from the largest.
  /// The total cycles of all runs so far.
  std::int64_t cycles = 0;
  /// The whole profile as text, in the sections Target, Graph, Memory Usage and Execution.
  std::string summary;
  /// For each tile, the cycles that it has spent computing in all runs so far.
  std::vector<std::int64_t> tile_cycles{};
};

}  // namespace plait
