#include <algorithm>

#include "base/machine.hpp"
#include "plait/ops.hpp"
#include "report/measure.hpp"

namespace plait {
namespace {

constexpr double kSecondsEach = 0.06;

/// Zeros would not do, since the system may back all their pages with one.
Array matrix_of_ones(const Shape& shape) {
  Array array = Array::uninitialized(DType::float32, shape);
  std::ranges::fill(array.mutable_values<float>(), 1.0F);
  return array;
}

/// The most `work` per second that the product of a matrix `left` and a constant `right` reaches.
double best_rate(const Shape& left, const Shape& right, double StepProfile::*work, const Options& options) {
  Graph graph;
  Program program;
  const Tensor product =
      matmul(program, graph.input("left", DType::float32, left), graph.constant(matrix_of_ones(right)));
  graph.output("product", product);
  Engine engine(graph, program, {.device = options.device, .threads = options.threads, .math = Math::strict});
  engine.bind_input("left", matrix_of_ones(left));
  report::bind_new_outputs(engine);

  double best = 0;
  const auto start = report::Clock::now();
  do {
    for (const StepProfile& step : engine.profile()) {
      // The other steps, if a device has any, pack or transfer.
      if (step.flops > 0 && step.seconds > 0) best = std::max(best, step.*work / step.seconds);
    }
  } while (report::seconds_since(start) < kSecondsEach);
  return best;
}

}  // namespace

Peaks measure_peaks(const Options& options) {
  // The reference loops would take seconds, and have no roof to speak of.
  const std::int64_t scale = options.device == "reference" ? 1 : 8;
  // On a busy machine only a product of under a millisecond has its cores to itself now and then.
  const int threads = thread_count(options.threads);
  const std::int64_t rows = options.device == "cpu" ? 192 * threads : 192 * scale;
  return {best_rate({rows, 64 * scale}, {64 * scale, 64 * scale}, &StepProfile::flops, options),
          best_rate({128 * scale * scale, 4096}, {4096, 1}, &StepProfile::bytes, options)};
}

}  // namespace plait
