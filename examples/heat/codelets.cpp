#include <cstddef>
#include <plait/vertex.hpp>

/// One time step on a band of rows: each cell becomes the mean of its four neighbours.
class Diffuse : public plait::Vertex {
 public:
  /// The band, with the row above it and the row below.
  plait::Input<plait::Vector<float>> before;
  /// The band. An Output keeps what is not written, so the first and last columns stay as they are.
  plait::Output<plait::Vector<float>> after;
  std::size_t width;

  void compute() {
    for (std::size_t start = 0; start < after.size(); start += width) {
      const float* above = &before[start];
      const float* row = above + width;
      const float* below = row + width;
      float* result = &after[start];
      for (std::size_t x = 1; x < width - 1; ++x) {
        result[x] = 0.25F * (above[x] + below[x] + row[x - 1] + row[x + 1]);
      }
    }
  }
};
