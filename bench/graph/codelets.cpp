#include <cstddef>
#include <plait/vertex.hpp>

class Double : public plait::Vertex {
 public:
  plait::Input<plait::Vector<float>> in;
  plait::Output<plait::Vector<float>> out;

  void compute() {
    for (std::size_t i = 0; i < in.size(); ++i) out[i] = 2 * in[i];
  }
};

class Increment : public plait::Vertex {
 public:
  plait::InOut<float> counter;

  void compute() { *counter += 1; }
};
