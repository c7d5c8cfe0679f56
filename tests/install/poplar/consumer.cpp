// A Poplar program that includes no standard header of its own. It takes a codelet file, and saves what it
// compiles; or with no argument it loads that.
#include <poplar/Engine.hpp>
#include <poplar/IPUModel.hpp>
#include <popops/ElementWise.hpp>
#include <popops/codelets.hpp>

using namespace poplar;

namespace {

Executable compile_and_save(const Device& device, const char* codelets) {
  Graph graph(device);
  graph.addCodelets(codelets);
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

  Executable executable = compileGraph(graph, {prog});
  std::ofstream file("saved.poplar");
  executable.serialize(file);
  return executable;
}

}  // namespace

int main(int argc, char** argv) {
  const Device device = IPUModel().createDevice();
  Engine engine(argc == 2 ? compile_and_save(device, argv[1])
                          : Executable::deserialize(std::ifstream("saved.poplar")));
  float result = 0;
  try {
    engine.readTensor("length", &result);
    return EXIT_FAILURE;
  } catch (const poplar_error&) {  // from across the library's edge
    engine.loadAndRun(device);
  }
  engine.readTensor("length", &result);
  const bool works = std::fabs(result - 5) < 1e-6;
  std::cout << "Poplar on Plait " << (works ? "works" : "is broken") << " with "
            << (argc == 2 ? argv[1] : "a saved executable") << '\n';
  return works ? EXIT_SUCCESS : EXIT_FAILURE;
}
