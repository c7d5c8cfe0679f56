// Uses an installed Plait: a graph program, a network, a solver, an inference, and an error that crosses the
// library's edge.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <plait/bp.hpp>
#include <plait/nn.hpp>
#include <plait/plait.hpp>
#include <plait/sparse.hpp>
#include <vector>

namespace {

using plait::Array;
using plait::DType;

bool squares_a_matrix() {
  plait::Graph graph;
  plait::Program program;
  const plait::Tensor x = graph.input("x", DType::float32, {2, 2});
  graph.output("y", matmul(program, x, x));
  const auto outputs =
      plait::Engine(graph, program).evaluate({{"x", Array::from<float>({2, 2}, {1, 2, 3, 4})}});
  return std::ranges::equal(outputs.at("y").values<float>(), std::vector<float>{7, 10, 15, 22});
}

bool runs_a_network(const plait::nn::Model& digits) {
  const auto outputs = digits.run({{"image", Array::zeros(DType::float32, {3, 1, 8, 8})}});
  return outputs.at("probabilities").shape() == plait::Shape{3, 10};
}

bool refuses_a_missing_input(const plait::nn::Model& digits) {
  try {
    digits.run({});
  } catch (const plait::InputError&) {
    return true;
  }
  return false;
}

bool solves_a_system() {
  const plait::sparse::Matrix a(plait::sparse::Csr{2, 2, Array::from<int>({3}, {0, 1, 2}),
                                                   Array::from<int>({2}, {1, 0}),
                                                   Array::from<double>({2}, {2, 4})});
  const plait::sparse::Solution solution = plait::sparse::Solver(a).solve(Array::from<double>({2}, {6, 4}));
  return std::ranges::equal(solution.x.values<double>(), std::vector<double>{1, 3});
}

bool infers_a_marginal() {
  plait::bp::FactorGraph graph;
  graph.add_variable("coin", 2);
  graph.add_tables(Array::from<std::int64_t>({1, 1}, {0}), Array::from<double>({1, 2}, {1, 3}));
  return std::abs(plait::bp::Solver(graph).run().marginals->values<double>()[1] - 0.75) < 1e-12;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const plait::nn::Model digits(argv[1]);
  const bool works = squares_a_matrix() && solves_a_system() && infers_a_marginal() &&
                     runs_a_network(digits) && refuses_a_missing_input(digits);
  std::cout << "the CMake package of Plait " << plait::version() << (works ? " works\n" : " is broken\n");
  return works ? 0 : 1;
}
