#include <plait/ops.hpp>

#include <plait/plait.hpp>

#include "check.hpp"

using plait::Reduction;

PROGRAM(ops) {
  plait::Graph graph;
  plait::Program p;
  const auto is = [&](const plait::Tensor& result, std::initializer_list<double> expected) {
    plait::Program program = p;
    plait::send(program, plait::cast(program, result, plait::DType::float64), "result");
    plait::Engine engine(graph, program, {.threads = 1});
    const plait::Array values = plait::Array::zeros(plait::DType::float64, result.shape());
    engine.connect("result", values);
    engine.run();
    p = {};
    return holds(values, expected);
  };
  const plait::Tensor x = graph.constant(plait::Array::from<float>({2}, {-1.5, 2.5}));
  const plait::Tensor m = graph.constant(plait::Array::from<float>({2, 2}, {1, 4, 3, 2}));

  CHECK(is(neg(p, x), {1.5, -2.5}));
  CHECK(is(abs(p, x), {1.5, 2.5}));
  CHECK(is(sqrt(p, m[0]), {1, 2}));
  CHECK(is(exp(p, x), {std::exp(-1.5), std::exp(2.5)}));
  CHECK(is(log(p, m[0]), {0, std::log(4)}));
  CHECK(is(sin(p, x), {std::sin(-1.5), std::sin(2.5)}));
  CHECK(is(cos(p, x), {std::cos(-1.5), std::cos(2.5)}));
  CHECK(is(tanh(p, x), {std::tanh(-1.5), std::tanh(2.5)}));
  CHECK(is(erf(p, x), {std::erf(-1.5), std::erf(2.5)}));
  CHECK(is(sigmoid(p, x), {1 / (1 + std::exp(1.5)), 1 / (1 + std::exp(-2.5))}));
  CHECK(is(expm1(p, x), {std::expm1(-1.5), std::expm1(2.5)}));
  CHECK(is(tan(p, x), {std::tan(-1.5), std::tan(2.5)}));
  CHECK(is(atan(p, x), {std::atan(-1.5), std::atan(2.5)}));
  CHECK(is(sinh(p, x), {std::sinh(-1.5), std::sinh(2.5)}));
  CHECK(is(cosh(p, x), {std::cosh(-1.5), std::cosh(2.5)}));
  CHECK(is(asinh(p, x), {std::asinh(-1.5), std::asinh(2.5)}));
  CHECK(is(erfc(p, x), {std::erfc(-1.5), std::erfc(2.5)}));
  CHECK(is(log1p(p, div(p, x, 4)), {std::log1p(-0.375), std::log1p(0.625)}));
  CHECK(is(asin(p, div(p, x, 4)), {std::asin(-0.375), std::asin(0.625)}));
  CHECK(is(acos(p, div(p, x, 4)), {std::acos(-0.375), std::acos(0.625)}));
  CHECK(is(atanh(p, div(p, x, 4)), {std::atanh(-0.375), std::atanh(0.625)}));
  CHECK(is(acosh(p, m[0]), {0, std::acosh(4)}));
  CHECK(is(relu(p, x), {0, 2.5}));
  CHECK(is(floor(p, x), {-2, 2}));
  CHECK(is(ceil(p, x), {-1, 3}));
  CHECK(is(round(p, x), {-2, 2}));

  CHECK(is(add(p, x, x), {-3, 5}));
  CHECK(is(sub(p, 1, x), {2.5, -1.5}));
  CHECK(is(mul(p, x, 2U), {-3, 5}));
  CHECK(is(div(p, x, 0.5), {-3, 5}));
  CHECK(is(rem(p, x, 1), {-0.5, 0.5}));
  CHECK(is(pow(p, x, 2), {2.25, 6.25}));
  CHECK(is(atan2(p, x, -1), {std::atan2(-1.5, -1), std::atan2(2.5, -1)}));
  const plait::Tensor bytes = graph.constant(plait::Array::from<std::uint8_t>({2}, {3, 2}));
  CHECK(is(bitwise_xor(p, bitwise_or(p, bitwise_and(p, bytes, 1), 4), 6), {3, 2}));
  CHECK(is(shift_right(p, shift_left(p, bytes, 7), 6), {2, 0}));
  CHECK(is(minimum(p, x, plait::Operand(0)), {-1.5, 0}));
  CHECK(is(maximum(p, x, 0), {0, 2.5}));
  CHECK(is(clamp(p, x, -1, 1), {-1, 1}));
  CHECK(is(cast(p, x, plait::DType::uint8), {0, 2}));

  CHECK(is(logical_not(p, equal(p, x, 2.5)), {1, 0}));
  CHECK(is(logical_and(p, less(p, x, 2.5), less_equal(p, x, 2.5)), {1, 0}));
  CHECK(is(logical_or(p, less(p, x, 2.5), less_equal(p, x, 2.5)), {1, 1}));
  CHECK(is(where(p, less(p, x, 0), 7, x), {7, 2.5}));

  CHECK(is(reduce(p, Reduction::sum, m, {0, 1}), {10}));
  CHECK(is(reduce(p, Reduction::mean, m, {0}), {2, 3}));
  CHECK(is(reduce(p, Reduction::product, m, {-1}, true), {4, 6}));
  CHECK(is(reduce(p, Reduction::min, m, {0}), {1, 2}));
  CHECK(is(reduce(p, Reduction::max, m, {0}), {3, 4}));
  CHECK(is(argmax(p, m, 0), {1, 0}));
  CHECK(is(argmin(p, m, 0, true), {0, 1}));
  CHECK(is(softmax(p, x), {1 / (1 + std::exp(4)), 1 / (1 + std::exp(-4))}));
  CHECK(is(gather(p, m, graph.constant(plait::Array::from<int>({1}, {-1})), 1), {4, 2}));
  CHECK(is(matmul(p, m, x), {8.5, 0.5}));

  CHECK(is(cumsum(p, m, 0), {1, 4, 4, 6}));
  CHECK(is(cumprod(p, m, 1), {1, 4, 3, 6}));
  CHECK(is(sort(p, m), {1, 4, 2, 3}));
  CHECK(is(argsort(p, m, 0, true), {1, 0, 0, 1}));
  const plait::TopK top = top_k(p, m.flatten(), 2);
  CHECK(is(plait::concat({top.values, cast(p, top.indices, m.dtype())}, 0), {4, 3, 1, 2}));
  const plait::Tensor front = head(p, m.flatten(), 0, graph.arange(0, 3)[2]);
  const plait::Tensor length = cast(p, length_of(front, 0), m.dtype()).reshape({1});
  CHECK(open_axes(front) == plait::Axes{0});
  CHECK(is(plait::concat({pad_to_capacity(front, 9), length}, 0), {1, 4, 9, 9, 2}));

  CHECK(is(fft(p, m), {4, 6, -2, 2}));
  CHECK(is(ifft(p, m, 0), {2, 3, -1, 1}));
  CHECK(is(rfft(p, x), {1, 0, -4, 0}));
  CHECK(is(irfft(p, m, 2), {2, -1}));

  CHECK(is(scatter(p, m, graph.arange(1), x), {-1.5, 2.5, 3, 2}));
  const plait::Tensor columns = graph.arange(1, -1, -1).reshape({2, 1});
  CHECK(is(take_along_axis(p, m, columns, 1), {4, 3}));
  CHECK(is(put_along_axis(p, m, columns, 10, 1, Reduction::sum), {1, 14, 13, 2}));

  const plait::Tensor three = graph.arange(3);
  CHECK(is(pad(p, three, {2}, {1}, plait::PadMode::constant, 7), {7, 7, 0, 1, 2, 7}));
  CHECK(is(pad(p, three, {2}, {1}, plait::PadMode::edge), {0, 0, 0, 1, 2, 2}));
  CHECK(is(pad(p, three, {2}, {1}, plait::PadMode::reflect), {2, 1, 0, 1, 2, 1}));
  CHECK(is(pad(p, three, {2}, {1}, plait::PadMode::wrap), {1, 2, 0, 1, 2, 0}));
  CHECK(is(pad(p, three, {2}, {1}, plait::PadMode::symmetric), {1, 0, 0, 1, 2, 2}));

  const plait::Tensor line = m.reshape({1, 1, 4});
  const plait::Window window{.strides = {2}, .dilations = {1}, .pad_before = {1}, .pad_after = {1}};
  CHECK(is(conv(p, line, x.reshape({1, 1, 2}), window, 1), {2.5, 1.5, -3}));
  CHECK(is(conv_transpose(p, m[0].reshape({1, 1, 2}), x.reshape({1, 1, 2}), window, 1, {1}), {2.5, -6, 10}));
  CHECK(is(max_pool(p, line, {2}), {4, 4, 3}));
  CHECK(is(average_pool(p, line, {2}, window), {1, 3.5, 2}));
}
