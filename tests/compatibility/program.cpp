#include <plait/program.hpp>

#include <plait/plait.hpp>
#include <sstream>

#include "check.hpp"

using plait::Program;

PROGRAM(program) {
  plait::Graph graph;
  const plait::Tensor x = graph.variable(plait::DType::int32, {1});
  const auto adding = [&](int amount) {
    Program step;
    plait::copy(step, plait::add(step, x, amount), x);
    return step;
  };
  Program condition;
  const plait::Tensor is_small = plait::less(condition, x, 10);

  Program program;
  plait::receive(program, "in", x);
  plait::append(program, adding(1));                                   // 2
  plait::repeat(program, 3, adding(2));                                // 8
  plait::repeat_while(program, condition, is_small, adding(7));        // 15
  plait::repeat_until(program, condition, is_small, adding(-4));       // 7
  plait::if_else(program, is_small, adding(100), adding(200));         // 107
  plait::switch_on(program, x, {{107, adding(1000)}}, adding(-1000));  // 1107
  plait::execute(program, graph.compute_set());
  plait::send(program, x, "out");
  plait::print(program, "x", x);

  plait::Engine engine(graph, program);
  const plait::Array buffer = plait::Array::from<int>({1}, {1});
  std::ostringstream printed;
  engine.connect("in", buffer.copy());
  engine.connect("out", buffer);
  engine.print_to(printed);
  engine.run();
  CHECK(holds<int>(buffer, {1107}) && printed.str() == "x: [1107]\n");
}
