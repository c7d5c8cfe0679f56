#include <plait/codelet_archive.hpp>

#include <plait/plait.hpp>

#include "check.hpp"

PROGRAM(codelet_archive) {
  const std::string archive = plait::archive_codelets("fields.cpp", {"Arithmetic<int>", "Elsewhere<int>"});
  CHECK(plait::archive_codelet_source(archive) == archive);

  plait::Graph graph;
  graph.add_codelet_source(archive);
  const plait::Tensor y = graph.variable(plait::DType::int32, {});
  graph.output("y", y);
  const plait::ComputeSet set = graph.compute_set();
  set.add("Arithmetic<int>", {{"x", graph.constant(plait::Array::from<int>({}, {9}))}, {"y", y}})
      .set("gain", 3);
  plait::Program program;
  plait::execute(program, set);
  CHECK(holds<int>(plait::Engine(graph, program).evaluate({}).at("y"), {7}));
  CHECK(throws<plait::InputError>([&] { set.add("Arithmetic<short>"); }));
}
