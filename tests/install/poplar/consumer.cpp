// A Poplar program. It takes a codelet file, and includes no standard header of its own.
#include <poplar/Engine.hpp>
#include <poplar/IPUModel.hpp>
#include <popops/ElementWise.hpp>
#include <popops/codelets.hpp>

using namespace poplar;

int main(int argc, char** argv) {
  if (argc != 2) return EXIT_FAILURE;
  const Device device = IPUModel().createDevice();
  Graph graph(device);
  graph.addCodelets(argv[1]);
  popops::addCodelets(graph);

  const Tensor sides = graph.addConstant<float>(FLOAT, {2}, {3, 4});
  const Tensor length = graph.addVariable(FLOAT, {}, VariableMappingMethod::LINEAR, "length");
  graph.setTileMapping(sides, 0);
  const ComputeSet dot = graph.addComputeSet("dot");
  graph.setTileMapping(
      graph.addVertex(dot, "DotProductVertex", {{"a", sides}, {"b", sides}, {"out", length}}), 0);
  program::Sequence prog{program::Execute(dot)};
  popops::sqrtInPlace(graph, length, prog);
  graph.createHostRead("length", length);

  Engine engine(graph, prog);
  float result = 0;
  try {
    engine.readTensor("length", &result);
    return EXIT_FAILURE;
  } catch (const poplar_error&) {  // from across the library's edge
    engine.loadAndRun(device);
  }
  engine.readTensor("length", &result);
  const bool works = std::fabs(result - 5) < 1e-6;
  std::cout << "Poplar on Plait " << (works ? "works" : "is broken") << " with " << argv[1] << '\n';
  return works ? EXIT_SUCCESS : EXIT_FAILURE;
}
