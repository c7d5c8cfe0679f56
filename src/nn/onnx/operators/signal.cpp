// Fourier transforms, and the windows and filters that go with them.
#include <cmath>
#include <numbers>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

struct Transform {
  std::int64_t length;
  bool inverse;
  /// Only half of the spectrum of a real signal is wanted or, for an inverse, given.
  bool onesided;

  /// Along `axis` of x [..., 1 or 2], which is cut short or padded with zeros.
  Tensor apply(Program& program, Tensor x, int axis) const {
    if (length < 1) fail("the length of a transform must be at least 1, not {}", length);
    if (x.dim(-1) != 1 && x.dim(-1) != 2)
      fail("the last axis of the input must have 1 or 2 parts, not {}", x.dim(-1));
    const std::int64_t bins = onesided ? element_count({length}) / 2 + 1 : length;
    const std::int64_t wanted = inverse ? bins : length;
    if (x.dim(axis) > wanted) x = x.slice(axis, 0, wanted);
    if (x.dim(axis) < wanted) x = pad_axis(x, axis, 0, wanted - x.dim(axis));
    if (x.dim(-1) == 1 && onesided && !inverse) return rfft(program, move_axis(x, -1, 0)[0], axis);
    if (x.dim(-1) == 1) x = pad_axis(x, x.rank() - 1, 0, 1);
    if (!inverse) return fft(program, x, axis).slice(axis, 0, bins);
    if (!onesided) return ifft(program, x, axis);
    const Tensor signal = irfft(program, x, length, axis);
    return signal.reshape(splice(signal.shape(), signal.rank(), signal.rank(), {1}));
  }
};

Tensor fourier(Node& node, Program& program) {
  const Tensor x = node.input(0);
  expect_least_rank("the input", x, 2);
  const std::int64_t given = node.has_input(2) ? node.whole_number(2) : -2;
  const int axis = normalize_axis(node.opset() < 20 ? node.integer("axis", 1) : given, x.rank());
  if (axis == x.rank() - 1)
    fail("the last axis holds the real and imaginary parts, and cannot be transformed");
  Transform transform{x.dim(axis), node.flag("inverse"), node.flag("onesided")};
  if (transform.inverse && transform.onesided) transform.length = 2 * (x.dim(axis) - 1);
  if (node.has_input(1)) transform.length = node.whole_number(1);
  return transform.apply(program, x, axis);
}

Tensor short_time_fourier(Node& node, Program& program) {
  Tensor signal = node.input(0);
  if (signal.rank() == 2) signal = signal.reshape({signal.dim(0), signal.dim(1), 1});  // as PyTorch writes it
  expect_rank("the signal", signal, 3);
  const std::int64_t step = node.whole_number(1);
  const std::optional<Tensor> window = node.optional_input(2);
  if (window) expect_fixed(*window, "the window must be whole");
  expect_fixed(extent_of(signal, 2), "the parts must be whole");
  const std::int64_t length =
      node.has_input(3) ? node.whole_number(3)
                        : expect_fixed(window ? window->size() : extent_of(signal, 1), "it is one frame");
  if (step < 1 || length < 1 || is_at_most(length, extent_of(signal, 1)) == false)
    fail("frames of {} in steps of {} do not suit the signal {}", length, step, signal.shape());
  Tensor frames = graph::sliding_windows(signal, 1, length, step);
  if (window) frames = mul(program, frames, along(frames, 2, *window));
  return Transform{length, false, node.flag("onesided", true)}.apply(program, frames, 2);
}

Tensor table_of(Node& node, const Shape& shape, const std::vector<double>& values) {
  return node.constant(to_array(node.element_type("output_datatype", DType::float32), shape, values));
}

/// a0 - a1 cos(x) + a2 cos(2x), as x makes one turn.
Lowering cosine_window(double a0, double a1, double a2 = 0) {
  return [=](Node& node, Program& /*program*/) {
    const std::int64_t size = element_count({node.whole_number(0)});
    check_table(size);
    const auto period = static_cast<double>(node.flag("periodic", true) ? size : size - 1);
    std::vector<double> values(size);
    for (std::int64_t i = 0; i < size; ++i) {
      const double x = kTurn * static_cast<double>(i) / period;
      values[i] = a0 - a1 * std::cos(x) + a2 * std::cos(2 * x);
    }
    return table_of(node, {size}, values);
  };
}

Results hamming_window(Node& node, Program& program) {
  if (node.opset() < 29) return cosine_window(25.0 / 46, 21.0 / 46)(node, program);
  return cosine_window(node.real("alpha", 0.54F), node.real("beta", 0.46F))(node, program);
}

Tensor mel_weights(Node& node, Program& /*program*/) {
  const std::int64_t filters = node.whole_number(0);
  const std::int64_t length = element_count({node.whole_number(1)});
  const Shape shape = {length / 2 + 1, filters};
  check_table(element_count(shape));
  const auto mel = [&](std::size_t index) { return std::log1p(node.number(index) / 700); };
  const auto edge = [&, low = mel(3), high = mel(4), rate = node.number(2)](std::int64_t i) {
    const double hertz =
        700 * std::expm1(low + (high - low) * static_cast<double>(i) / static_cast<double>(filters + 2));
    return std::floor(static_cast<double>(length + 1) * hertz / rate);
  };
  std::vector<double> weights(element_count(shape));
  for (std::int64_t filter = 0; filter < filters; ++filter) {
    const double left = edge(filter);
    const double peak = edge(filter + 1);
    const double right = edge(filter + 2);
    for (std::int64_t bin = 0; bin < shape[0]; ++bin) {
      const double distance = static_cast<double>(bin) - peak;
      const double slope = distance == 0 ? 0 : distance / ((distance < 0 ? left : right) - peak);
      weights[bin * filters + filter] = std::max(1 - std::abs(slope), 0.0);
    }
  }
  return table_of(node, shape, weights);
}

}  // namespace

Operators signal_operators() {
  return {
      {"BlackmanWindow", cosine_window(0.42, 0.5, 0.08), kFixed, {0}},
      {"DFT", fourier, kFixed, {1, 2}},
      {"HammingWindow", hamming_window, kFixed, {0}},
      {"HannWindow", cosine_window(0.5, 0.5), kFixed, {0}},
      {"MelWeightMatrix", mel_weights, kFixed, {0, 1, 2, 3, 4}},
      {"STFT", short_time_fourier, kOpen, {1, 3}},
  };
}

}  // namespace plait::nn::onnx
