// Means and variances in one pass through memory. Each chunk is measured twice while it is in the cache, and
// the chunks are then merged in order by Chan's formula.
#include "ops/statistics.hpp"

#include "backends/cpu/families.hpp"
#include "kernels/normalize.hpp"

namespace plait::cpu {

bool lower_moments(const ir::Instr& instr, PlanBuilder& builder) {
  constexpr std::int64_t kChunkElements = 4096;
  constexpr std::int64_t kLeastRows = 32;
  if (ops::op_of<ops::Moments>(instr) == nullptr || instr.result().dtype() != DType::float32 ||
      instr.operand(0).layout().size() == 0)
    return false;
  const Placed operand = builder.place(instr.operand(0));
  const Placed into = builder.place(instr.result());
  const Placed from =
      stage_operand(builder, operand, is_contiguous(operand.layout, 2) || operand.layout.strides[1] == 1,
                    Layout::row_major(operand.layout.shape));
  const std::int64_t batch = from.layout.shape[0];
  const std::int64_t channels = from.layout.shape[1];
  const std::int64_t pixels = from.layout.shape[2];
  // A chunk has one plane's pixels, or else all the channels of its pixels.
  const std::int64_t width = is_contiguous(from.layout, 2) ? 1 : channels;
  const std::int64_t length = std::max(kChunkElements / width, kLeastRows);
  const std::int64_t chunks = ceil_div(pixels, length);
  const std::int64_t items = batch * channels / width * chunks;
  const Address partials = builder.scratch(items * 2 * width * sizeof(float));
  const auto size_of_chunk = [=](std::int64_t chunk) { return std::min(length, pixels - chunk * length); };

  const auto measure = [=, moments = normalize_kernels().moments](const Frame& frame, Range range) {
    const Shape& strides = from.layout.strides;
    for (std::int64_t item = range.begin; item < range.end; ++item) {
      const std::int64_t plane = item / chunks * width;
      const float* first = frame.at<const float>(from.origin()) + plane / channels * strides[0] +
                           plane % channels * strides[1] + item % chunks * length * strides[2];
      moments({first, strides[2]}, size_of_chunk(item % chunks), width,
              frame.at<float>(partials) + item * 2 * width);
    }
  };
  add_split_step(builder, {"moments"}, items, static_cast<double>(size_of_chunk(0) * width) / 4, measure);

  const auto merge = [=](const Frame& frame, Range planes) {
    for (std::int64_t plane = planes.begin; plane < planes.end; ++plane) {
      const float* partial =
          frame.at<const float>(partials) + plane / width * chunks * 2 * width + plane % width;
      const auto average = [&](const auto& total_of) {
        double sum = 0;
        for (std::int64_t chunk = 0; chunk < chunks; ++chunk)
          sum += total_of(static_cast<double>(size_of_chunk(chunk)), partial[2 * chunk * width],
                          partial[(2 * chunk + 1) * width]);
        return sum / static_cast<double>(pixels);
      };
      const double mean =
          average([](double count, double own_mean, double /*squares*/) { return count * own_mean; });
      const double variance = average([&](double count, double own_mean, double squares) {
        return squares + count * (own_mean - mean) * (own_mean - mean);
      });
      float* result =
          frame.at<float>(into.base) + into.layout.at(ops::Index{plane / channels, plane % channels});
      result[0] = static_cast<float>(mean);
      result[into.layout.strides[2]] = static_cast<float>(variance);
    }
  };
  add_split_step(builder, {.kernel = "merge moments", .share = 0}, batch * channels,
                 static_cast<double>(30 + 8 * chunks), merge);
  return true;
}

}  // namespace plait::cpu
