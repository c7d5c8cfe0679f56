#include "popnn/Pooling.hpp"

#include "libraries.hpp"

namespace popnn::pooling {
namespace {

Extents pooled_shape(const PoolParams& params) {
  return joined({params.batchSize, params.numChannels}, params.getOutputFieldShape());
}

/// The input with its truncation, and with its padding as zeros.
Tensor framed(Sequence& prog, Tensor x, const PoolParams& params) {
  for (unsigned d = 0; d < params.getNumFieldDims(); ++d)
    x = frame(prog, x, d + 2, params.inputTruncationOrPaddingLower[d],
              params.inputTruncationOrPaddingUpper[d]);
  return x;
}

Tensor pool_wide(Sequence& prog, const PoolParams& params, PoolingType type, Tensor x) {
  const plait::Shape kernel = to_shape(params.kernelShape);
  plait::Window window{.strides{params.stride.begin(), params.stride.end()}};
  if (type == PoolingType::SUM) {
    const std::int64_t area = std::reduce(kernel.begin(), kernel.end(), std::int64_t{1}, std::multiplies());
    return op::mul(prog, op::average_pool(prog, framed(prog, x, params), kernel, window), area);
  }
  for (unsigned d = 0; d < params.getNumFieldDims(); ++d) {
    const int lower = params.inputTruncationOrPaddingLower[d];
    const int upper = params.inputTruncationOrPaddingUpper[d];
    x = frame(prog, x, d + 2, std::min(lower, 0), std::min(upper, 0));
    window.pad_before.push_back(std::max(lower, 0));
    window.pad_after.push_back(std::max(upper, 0));
  }
  return (type == PoolingType::MAX ? op::max_pool : op::average_pool)(prog, x, kernel, window);
}

/// A position in the kernel.
struct Tap {
  /// The element that it meets in each window of a framed input.
  Tensor read(Tensor x, const PoolParams& params, const Extents& shape) const {
    for (unsigned d = 0; d < position.size(); ++d)
      x = x.slice(position[d], x.dim(d + 2), d + 2)
              .subSample(params.stride[d], d + 2)
              .slice(0, shape[d + 2], d + 2);
    return x;
  }

  /// Puts a value for each window at the element of the input that it meets there.
  Tensor spread(Sequence& prog, Tensor values, const PoolParams& params) const {
    for (unsigned d = 0; d < position.size(); ++d) {
      values = dilate(prog, values, d + 2, params.stride[d]);
      const std::int64_t lower = to_signed(position[d]) - params.inputTruncationOrPaddingLower[d];
      values = frame(prog, values, d + 2, lower,
                     to_signed(params.inputFieldShape[d]) - lower - to_signed(values.dim(d + 2)));
    }
    return values;
  }

  Extents position;
};

std::vector<Tap> taps_of(const Extents& kernel) {
  std::vector<Tap> taps(1);
  for (const std::size_t extent : kernel) {
    for (const Tap& shorter : std::exchange(taps, {})) {
      for (std::size_t i = 0; i < extent; ++i) taps.push_back({joined(shorter.position, {i})});
    }
  }
  return taps;
}

}  // namespace

Extents PoolParams::getOutputFieldShape() const {
  Extents shape(getNumFieldDims());
  for (const std::size_t count : {kernelShape.size(), stride.size(), inputTruncationOrPaddingLower.size(),
                                  inputTruncationOrPaddingUpper.size()}) {
    if (count != shape.size())
      fail<poplibs_error>("the field has ", shape.size(), " dimensions, but a list in the PoolParams has ",
                          count);
  }
  for (unsigned d = 0; d < shape.size(); ++d) {
    const std::int64_t size =
        to_signed(inputFieldShape[d]) + inputTruncationOrPaddingLower[d] + inputTruncationOrPaddingUpper[d];
    if (stride[d] == 0 || kernelShape[d] == 0 || std::cmp_less(size, kernelShape[d]))
      fail<poplibs_error>("cannot pool ", size, " positions by a kernel of ", kernelShape[d],
                          " and a stride of ", stride[d]);
    shape[d] = (size - kernelShape[d]) / stride[d] + 1;
  }
  return shape;
}

Tensor pool(Graph& graph, const PoolParams& params, const Tensor& in, Sequence& prog, const DebugContext&,
            const OptionFlags&) {
  pooled_shape(params);
  check_shape(in, joined({params.batchSize, params.numChannels}, params.inputFieldShape), "the input");
  return result_as(graph, prog, pool_wide(prog, params, params.poolingType, widen(prog, in)),
                   in.elementType());
}

Tensor poolInputGradient(Graph& graph, const PoolParams& params, const Tensor& in, const Tensor& pooled,
                         const Tensor& pooledGradient, bool useScaledGradient, Sequence& prog,
                         const DebugContext&, const OptionFlags&) {
  const Extents shape = pooled_shape(params);
  check_shape(in, joined({params.batchSize, params.numChannels}, params.inputFieldShape), "the input");
  check_shape(pooledGradient, shape, "the output's gradient");
  const bool is_max = params.poolingType == PoolingType::MAX;
  if (is_max) check_shape(pooled, shape, "the output");

  // For each tap, 1 in the windows whose result it has a part in.
  Tensor ones = scalar(graph, FLOAT, 1);
  poputil::broadcastToMatch(ones, in.shape());
  const Tensor is_input = framed(prog, ones, params);
  const Tensor x = framed(prog, in, params);
  const std::vector<Tap> taps = taps_of(params.kernelShape);
  std::vector<Tensor> parts;
  for (const Tap& tap : taps) {
    const Tensor part = tap.read(is_input, params, shape);
    parts.push_back(is_max ? op::where(prog, op::equal(prog, tap.read(x, params, shape), pooled), part, 0)
                           : part);
  }

  Tensor share = widen(prog, pooledGradient);
  if (is_max ? useScaledGradient : params.poolingType == PoolingType::AVG) {
    Tensor count = parts[0];
    for (const Tensor& part : std::span(parts).subspan(1)) count = op::add(prog, count, part);
    share = op::div(prog, share, op::maximum(prog, count, 1));
  }
  Tensor gradient = scalar(graph, FLOAT, 0);
  for (std::size_t i = 0; i < taps.size(); ++i)
    gradient = op::add(prog, gradient, taps[i].spread(prog, op::mul(prog, share, parts[i]), params));
  return result_as(graph, prog, gradient, in.elementType());
}

}  // namespace popnn::pooling
