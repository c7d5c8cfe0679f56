#pragma once

#include <cstdint>
#include <functional>
#include <plait/array.hpp>

namespace bench {

/// What a set-up leaves to be run.
struct Workload {
  std::function<void(const plait::Array&)> load;
  std::function<void()> run;
  std::function<plait::Array()> answer;
};

// Each works on float32, and takes the same arguments so that one table can list them.

/// Writes twice the [size, 4] elements that it loads, with a vertex and three mapping calls for each row.
Workload many_vertices(std::int64_t size, std::int64_t steps, int threads);

/// Adds 1 to each of `size` elements in a Repeat, with a vertex for each element, or with an op and a copy.
Workload repeated_vertex(std::int64_t size, std::int64_t steps, int threads);
Workload repeated_op(std::int64_t size, std::int64_t steps, int threads);

/// An even number of steps of the heat example's stencil on [size, size] cells.
Workload plait_stencil(std::int64_t size, std::int64_t steps, int threads);
Workload openmp_stencil(std::int64_t size, std::int64_t steps, int threads);

}  // namespace bench
