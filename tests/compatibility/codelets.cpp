#include <plait/codelets.hpp>

#include <plait/plait.hpp>

#include "check.hpp"

PROGRAM(codelets) {
  plait::compile_codelets({"pick.cpp"}, "pick.codelets", {.flags = {"-DPOSITION=2"}, .checked = true});
  const auto pick_from = [](const std::vector<double>& values) {
    plait::Graph graph;
    graph.add_codelets("pick.codelets");
    const plait::Tensor x = graph.constant(plait::Array::from({std::ssize(values)}, values));
    const plait::Tensor y = graph.variable(plait::DType::float64, {});
    graph.output("y", y);
    const plait::ComputeSet set = graph.compute_set();
    set.add("Pick", {{"x", x}, {"y", y}});
    plait::Program program;
    plait::execute(program, set);
    return plait::Engine(graph, program).evaluate({}).at("y");
  };
  CHECK(holds(pick_from({4, 5, 6}), {6}));
  CHECK(throws<plait::Error>([&] { pick_from({4, 5}); }));
}
