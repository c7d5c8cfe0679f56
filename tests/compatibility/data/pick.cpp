#include <plait/vertex.hpp>

#ifndef POSITION
#define POSITION 0
#endif

struct Pick : plait::Vertex {
  plait::Input<plait::Vector<double>> x;
  plait::Output<double> y;

  void compute() const { y = x[POSITION]; }
};
