#include "peaks.hpp"

#include <algorithm>

#include "plait/ops.hpp"
#include "timing.hpp"

namespace plait::cli {
namespace {

constexpr double kSecondsEach = 0.06;

/// Not zeros, whose pages the system may all back with one.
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
  engine.bind_output("product", Array::uninitialized(DType::float32, product.shape()));

  double best = 0;
  const Clock::time_point start = Clock::now();
  do {
    for (const StepProfile& step : engine.profile()) {
      // The other steps, if a device has any, pack or transfer.
      if (step.flops > 0 && step.seconds > 0) best = std::max(best, step.*work / step.seconds);
    }
  } while (seconds_since(start) < kSecondsEach);
  return best;
}

}  // namespace

double Peaks::least_seconds(const StepProfile& step) const {
  return std::max(step.flops / flops_per_second, step.bytes / bytes_per_second);
}

Peaks measure_peaks(const Options& options) {
  // The reference loops would take seconds, and have no roof to speak of.
  const std::int64_t scale = options.device == "reference" ? 1 : 8;
  return {best_rate({192 * scale, 64 * scale}, {64 * scale, 64 * scale}, &StepProfile::flops, options),
          best_rate({128 * scale * scale, 4096}, {4096, 1}, &StepProfile::bytes, options)};
}

}  // namespace plait::cli
