#include <plait/vertex.hpp>

using plait::InOut;
using plait::Input;
using plait::Output;
using plait::Vector;

template <class T>
struct Arithmetic : plait::Vertex {
  Input<T> x;
  InOut<T> y;
  T gain = 1;

  bool compute() const {
    y += x;
    y *= gain;
    y -= 1;
    y /= 2;
    y %= 8;
    y <<= 2;
    y |= 3;
    y &= 14;
    y ^= 8;
    y >>= 1;
    return *y >= 0;
  }
};
template struct Arithmetic<int>;

struct WeightedSums : plait::MultiVertex {
  Input<plait::VectorList<double, plait::VectorListLayout::DELTANELEMENTS>> rows;
  Vector<Output<double>> sums;
  Vector<double, plait::VectorLayout::SPAN, 8> weights;

  void compute(unsigned worker) const {
    for (std::size_t row = worker; row < rows.size(); row += num_workers()) {
      sums[row] = rows[row].empty() ? -1 : 0;
      for (const double x : rows[row]) sums[row] += x * *(weights.data() + row);
    }
  }
};
