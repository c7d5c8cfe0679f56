#include <cstddef>
#include <plait/vertex.hpp>

/// One row of a matrix times a vector.
class Dot : public plait::Vertex {
 public:
  plait::Input<plait::Vector<float>> row;
  plait::Input<plait::Vector<float>> vector;
  plait::Output<float> product;

  void compute() {
    float sum = 0;
    for (std::size_t i = 0; i < row.size(); ++i) sum += row[i] * vector[i];
    *product = sum;
  }
};
