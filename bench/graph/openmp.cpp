// The loop of examples/heat/codelets.cpp, as one would write it in OpenMP.
#include <algorithm>
#include <utility>

#include "workloads.hpp"

namespace bench {
namespace {

void diffuse(float* even, float* odd, std::int64_t side, std::int64_t steps, int threads) {
#pragma omp parallel num_threads(threads)
  {
    float* before = even;
    float* after = odd;
    for (std::int64_t step = 0; step < steps; ++step) {
#pragma omp for schedule(static)
      for (std::int64_t y = 1; y < side - 1; ++y) {
        const float* row = before + y * side;
        const float* above = row - side;
        const float* below = row + side;
        float* result = after + y * side;
        for (std::int64_t x = 1; x < side - 1; ++x) {
          result[x] = 0.25F * (above[x] + below[x] + row[x - 1] + row[x + 1]);
        }
      }
      std::swap(before, after);
    }
  }
}

}  // namespace

Workload openmp_stencil(std::int64_t size, std::int64_t steps, int threads) {
  // Plait's allocator, so that both sides have the same alignment and the same size of page.
  const plait::Array grids = plait::Array::zeros(plait::DType::float32, {2, size, size});
  float* even = grids.mutable_values<float>().data();
  float* odd = even + size * size;
  return {.load =
              [=](const plait::Array& start) {
                std::ranges::copy(start.values<float>(), even);
                std::ranges::copy(start.values<float>(), odd);
              },
          .run = [=] { diffuse(even, odd, size, steps, threads); },
          .answer =
              [=] {
                return plait::Array::borrow(grids.dtype(), {size, size}, even, grids.owner());
              }};
}

}  // namespace bench
