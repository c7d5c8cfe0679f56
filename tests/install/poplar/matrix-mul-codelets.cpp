// One element of a matrix-vector product.
#include <poplar/Vertex.hpp>

struct DotProductVertex : poplar::Vertex {
  poplar::Input<poplar::Vector<float>> a;
  poplar::Input<poplar::Vector<float>> b;
  poplar::Output<float> out;

  void compute() {
    float total = 0;
    for (std::size_t i = 0; i < a.size(); ++i) total += a[i] * b[i];
    *out = total;
  }
};
