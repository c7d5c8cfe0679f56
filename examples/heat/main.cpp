// Heats a square plate along part of two edges, and writes its temperatures as a picture.
// usage: example_heat [FILE.pgm]
#include <algorithm>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <plait/script.hpp>
#include <string>

namespace {

constexpr std::int64_t kSide = 128;
constexpr std::int64_t kBandRows = 32;
constexpr std::int64_t kSteps = 4000;

// Temperatures, which are also the shades of grey in the picture.
constexpr float kCold = 20;
constexpr float kHot = 250;

plait::Array cold_plate_with_heaters() {
  plait::Array plate = plait::Array::uninitialized(plait::DType::float32, {kSide, kSide});
  const auto cells = plate.mutable_values<float>();
  std::ranges::fill(cells, kCold);
  for (std::int64_t i = kSide / 4; i < 3 * kSide / 4; ++i) cells[i] = cells[i * kSide] = kHot;
  return plate;
}

/// One time step. Whole rows are contiguous, so each vertex works on the grids in place.
plait::ComputeSet diffuse(plait::Graph& graph, const plait::Tensor& before, const plait::Tensor& after) {
  plait::ComputeSet bands = graph.compute_set("diffuse");
  for (std::int64_t begin = 1; begin < kSide - 1; begin += kBandRows) {
    const std::int64_t end = std::min(begin + kBandRows, kSide - 1);
    const plait::VertexRef band = bands.add("Diffuse");
    band.connect("before", before.slice(0, begin - 1, end + 1).flatten());
    band.connect("after", after.slice(0, begin, end).flatten());
    band.set("width", kSide);
  }
  return bands;
}

bool write_pgm(const std::string& path, const plait::Array& pixels) {
  std::ofstream file(path, std::ios::binary);
  file << "P5\n" << kSide << ' ' << kSide << "\n255\n";
  file.write(static_cast<const char*>(pixels.data()), pixels.size());
  file.close();
  return file.good();
}

}  // namespace

int main(int argc, char** argv) try {
  plait::Graph graph;
  graph.add_codelets(CODELETS);
  plait::Program program;
  plait::Script script(graph, program);
  const plait::Value start = script.input("plate", plait::DType::float32, {kSide, kSide});
  const plait::Variable even(start);
  const plait::Variable odd(start);

  // The two grids take turns, so nothing is copied from one step to the next.
  script.repeat(kSteps / 2, [&] {
    execute(script, diffuse(graph, even, odd));
    execute(script, diffuse(graph, odd, even));
  });
  graph.output("pixels", cast(round(even), plait::DType::uint8));

  plait::Engine engine(graph, program);
  const plait::Array pixels = engine.evaluate({{"plate", cold_plate_with_heaters()}}).at("pixels");

  const std::string path = argc > 1 ? argv[1] : "heat.pgm";
  if (!write_pgm(path, pixels)) throw plait::MachineError("cannot write " + path);
  std::cout << "wrote " << path << '\n';
} catch (const plait::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
