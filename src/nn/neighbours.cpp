#include "nn/neighbours.hpp"

#include <algorithm>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "nn/layers.hpp"

namespace plait::nn {
namespace {

/// For each of `count` windows, its taps on the input as a share of those on the padded input.
std::vector<double> coverage(const ops::Slide& slide, std::int64_t extent, std::int64_t count) {
  check_table(count);
  const ops::Slide from_corner{slide.kernel, slide.stride, slide.dilation};
  const std::int64_t padded = slide.pad_before + extent + slide.pad_after;
  std::vector<double> shares(count);
  for (std::int64_t i = 0; i < count; ++i) {
    shares[i] = static_cast<double>(slide.taps(i, extent).count()) /
                static_cast<double>(std::max<std::int64_t>(from_corner.taps(i, padded).count(), 1));
  }
  return shares;
}

}  // namespace

Tensor counting_padding(Graph& graph, Program& program, const Tensor& averages, const Tensor& x,
                        const ops::Window& slides) {
  std::optional<Tensor> share;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const ops::Slide& slide = slides[axis - 2];
    if (slide.pad_before + slide.pad_after == 0) continue;
    const std::int64_t count = averages.dim(axis);
    const Array shares = to_array(x.dtype(), {count}, coverage(slide, x.dim(axis), count));
    const Tensor line = along(averages, axis, graph.constant(shares));
    share = share ? mul(program, *share, line) : line;
  }
  return share ? mul(program, averages, *share) : averages;
}

Tensor damp(Program& program, const Tensor& x, const Tensor& mean_square, double alpha, double beta,
            double bias) {
  const Tensor base = add(program, mul(program, mean_square, alpha), bias);
  // exp and log are much faster than pow, but need a positive base.
  const bool positive = bias > 0 && alpha >= 0;
  if (positive && beta == 0.75) {  // the usual power, which two square roots give sooner still
    const Tensor root = sqrt(program, base);
    return div(program, x, mul(program, root, sqrt(program, root)));
  }
  return mul(program, x,
             positive ? exp(program, mul(program, log(program, base), -beta)) : pow(program, base, -beta));
}

Tensor local_response_norm(Program& program, const Tensor& x, std::int64_t size, double alpha, double beta,
                           double bias) {
  if (size < 1 || size > limits::kTerms) fail("size must be from 1 to {}, not {}", limits::kTerms, size);
  const Tensor squares = pad_axis(mul(program, x, x), 1, (size - 1) / 2, size / 2);
  Tensor sum = squares.slice(1, 0, x.dim(1));
  for (std::int64_t shift = 1; shift < size; ++shift) {
    sum = add(program, sum, squares.slice(1, shift, shift + x.dim(1)));
  }
  return damp(program, x, sum, alpha / static_cast<double>(size), beta, bias);
}

}  // namespace plait::nn
