// Uses an installed Plait: a graph program, a network, and an error that crosses the library's edge.
#include <algorithm>
#include <iostream>
#include <plait/nn.hpp>
#include <plait/plait.hpp>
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

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const plait::nn::Model digits(argv[1]);
  const bool works = squares_a_matrix() && runs_a_network(digits) && refuses_a_missing_input(digits);
  std::cout << "the CMake package of Plait " << plait::version() << (works ? " works\n" : " is broken\n");
  return works ? 0 : 1;
}
