// Convolutions and popnn, against their definitions as plain loops and formulas.
#include <poplin/ConvUtil.hpp>
#include <poplin/Convolution.hpp>
#include <popnn/BatchNorm.hpp>
#include <popnn/LayerNorm.hpp>
#include <popnn/LogSoftmax.hpp>
#include <popnn/Loss.hpp>
#include <popnn/NonLinearity.hpp>
#include <popnn/Pooling.hpp>
#include <popnn/codelets.hpp>
#include <random>

#include "fixture.hpp"

namespace {

using namespace fixture;
using namespace poplar;
using namespace poplar::program;
using poplin::ConvParams;
using popnn::NonLinearityType;
using popnn::PoolingType;
using poputil::poplibs_error;
using Doubles = std::vector<double>;

/// For each position of a transformed dimension, the position that it came from, or -1 for a zero.
std::vector<int> sources(std::size_t size, const ConvParams::InputTransform& transform, unsigned d) {
  std::vector<int> line(transform.paddingLower[d], -1);
  for (unsigned i = transform.truncationLower[d]; i < size - transform.truncationUpper[d]; ++i) {
    if (i > transform.truncationLower[d]) line.insert(line.end(), transform.dilation[d] - 1, -1);
    line.push_back(static_cast<int>(i));
  }
  line.insert(line.end(), transform.paddingUpper[d], -1);
  if (transform.flip[d]) std::reverse(line.begin(), line.end());
  return line;
}

/// One product in a convolution, by the flat positions of its output, input and weight.
struct Term {
  std::size_t out, in, weight;
};

/// Each of `terms` with one more dimension, whose own terms and sizes are given.
std::vector<Term> extended(const std::vector<Term>& terms, const std::vector<Term>& more, const Term& sizes) {
  std::vector<Term> all;
  for (const Term& a : terms) {
    for (const Term& b : more)
      all.push_back({a.out * sizes.out + b.out, a.in * sizes.in + b.in, a.weight * sizes.weight + b.weight});
  }
  return all;
}

std::vector<Term> terms_of(const ConvParams& p) {
  std::vector<Term> terms;
  const std::size_t inputs = p.inputChannelsPerConvGroup;
  for (std::size_t b = 0; b < p.batchSize; ++b) {
    for (std::size_t o = 0; o < p.getNumOutputChans(); ++o) {
      const std::size_t first = b * p.getNumInputChans() + o / p.outputChannelsPerConvGroup * inputs;
      for (std::size_t i = 0; i < inputs; ++i)
        terms.push_back({b * p.getNumOutputChans() + o, first + i, o * inputs + i});
    }
  }
  const ConvParams::OutputTransform& t = p.outputTransform;
  for (unsigned d = 0; d < p.getNumFieldDims(); ++d) {
    const std::vector<int> in = sources(p.inputFieldShape[d], p.inputTransform, d);
    const std::vector<int> kernel = sources(p.kernelShape[d], p.kernelTransform, d);
    std::vector<Term> line;
    std::size_t out = t.paddingLower[d];
    for (std::size_t at = t.truncationLower[d]; at + kernel.size() + t.truncationUpper[d] <= in.size();
         at += t.stride[d], ++out) {
      for (std::size_t k = 0; k < kernel.size(); ++k) {
        if (in[at + k] >= 0 && kernel[k] >= 0)
          line.push_back({out, static_cast<std::size_t>(in[at + k]), static_cast<std::size_t>(kernel[k])});
      }
    }
    terms = extended(terms, line, {out + t.paddingUpper[d], p.inputFieldShape[d], p.kernelShape[d]});
  }
  return terms;
}

struct Layers : Expecting {
  /// Small integers, so that every sum is exact.
  Floats fill(const Tensor& tensor) {
    Floats values(tensor.numElements());
    for (float& value : values) value = static_cast<float>(below(7)) - 3;
    graph.setInitialValue(tensor, values);
    return values;
  }

  unsigned below(unsigned end) { return random() % end; }

  ConvParams random_convolution(unsigned rank) {
    ConvParams p(below(3) == 0 ? HALF : FLOAT, FLOAT, 1 + below(2), Extents(rank), Extents(rank),
                 1 + below(2), 1 + below(3), 1 + below(2));
    for (unsigned d = 0; d < rank; ++d) {
      p.inputFieldShape[d] = 11 + below(2);
      p.kernelShape[d] = 3;
      for (ConvParams::InputTransform* t : {&p.inputTransform, &p.kernelTransform}) {
        for (auto* list : {&t->truncationLower, &t->truncationUpper, &t->paddingLower, &t->paddingUpper})
          (*list)[d] = below(2);
        t->dilation[d] = 1 + below(2);
        t->flip[d] = below(2) == 0;
      }
      ConvParams::OutputTransform& t = p.outputTransform;
      for (auto* list : {&t.truncationLower, &t.truncationUpper, &t.paddingLower, &t.paddingUpper})
        (*list)[d] = below(2);
      t.stride[d] = 1 + below(3);
    }
    return p;
  }

  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): the test must repeat
};

TEST_F(Layers, ConvolutionsAndTheirGradientsTakeEveryTransform) {
  for (const unsigned rank : {0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3}) {
    const ConvParams params = random_convolution(rank);
    const Tensor in = poplin::createInput(graph, params);
    const Tensor weights = poplin::createWeights(graph, params);
    const Tensor slopes = poplin::createConvOutput(graph, params);
    const Floats x = fill(in);
    const Floats w = fill(weights);
    const Floats dy = fill(slopes);
    Doubles y(dy.size());
    Doubles dx(x.size());
    Doubles dw(w.size());
    for (const Term& term : terms_of(params)) {
      y.at(term.out) += x[term.in] * w[term.weight];
      dx[term.in] += dy[term.out] * w[term.weight];
      dw[term.weight] += dy[term.out] * x[term.in];
    }
    expect(poplin::convolution(graph, in, weights, params, false, prog), y);
    expect(poplin::convolution(graph, slopes, weights, poplin::getGradientParams(params), true, prog), dx);
    expect(poplin::calculateWeightDeltas(graph, slopes, in, params, prog), dw);
  }
}

TEST_F(Layers, AConvolutionLearns) {
  ConvParams params(FLOAT, 1, {3}, {2}, 1, 2, 1);
  const Tensor in = variable({1, 1, 3}, {1, 2, 4});
  const Tensor weights = variable({1, 2, 1, 2}, {1, 10, -1, 0});
  const Tensor out = poplin::createConvOutput(graph, params);
  const Tensor biases = poplin::createBiases(graph, out);
  const Tensor slopes = variable({1, 2, 2}, {1, 1, 0, 3});
  poplin::convolutionBiasUpdate(graph, slopes, biases, 0.5F, {}, prog);
  poplin::convolutionWithOutput(graph, in, weights, out, params, false, prog);
  poplin::addBias(graph, out, biases, prog);
  expect(out, {22, 43, 0.5, -0.5});
  poplin::convolutionWeightUpdate(graph, slopes, weights, in, params, variable({}, {-1}), prog);
  const Tensor turned = counting({1, 1, 2, 2});
  poplin::weightsTransposeChansFlipXY(graph, weights, turned, prog);
  expect(turned, {4, -2, -12, -7});

  EXPECT_ERROR(poplin::convolution(graph, out, weights, params, false, prog), poplibs_error, "{1,1,3}");
  params.outputTransform.stride = {1, 1};
  EXPECT_ERROR(params.validate(), poplibs_error, "has 2");
}

TEST_F(Layers, NonLinearitiesHaveTheirSlopes) {
  popnn::addCodelets(graph);
  const Tensor x = variable({4}, {-3, -0.5, 0.75, 3});
  const auto check = [&](NonLinearityType type, bool takes_output, double (*f)(double)) {
    Doubles values;
    Doubles slopes;
    for (const double at : {-3.0, -0.5, 0.75, 3.0}) {
      values.push_back(f(at));
      slopes.push_back(2 * (f(at + 1e-5) - f(at - 1e-5)) / 2e-5);
    }
    const Tensor y = popnn::nonLinearity(graph, type, x, prog);
    expect(y, values);
    expect(popnn::nonLinearityInputGradient(graph, type, takes_output ? y : x, variable({4}, Floats(4, 2)),
                                            prog),
           slopes);
  };
  check(NonLinearityType::SIGMOID, true, [](double v) { return 1 / (1 + std::exp(-v)); });
  check(NonLinearityType::RELU, true, [](double v) { return std::max(v, 0.0); });
  check(NonLinearityType::TANH, true, std::tanh);
  check(NonLinearityType::HARD_SIGMOID, false,
        [](double v) { return std::min(std::max(v / 5 + 0.5, 0.0), 1.0); });
  check(NonLinearityType::SWISH, false, [](double v) { return v / (1 + std::exp(-v)); });
  check(NonLinearityType::GELU_ERF, false, [](double v) { return v * std::erfc(-v / std::sqrt(2.0)) / 2; });
  check(NonLinearityType::GELU, false,
        [](double v) { return v * (1 + std::tanh(0.7978845608 * (v + 0.044715 * v * v * v))) / 2; });

  const ComputeSet set = graph.addComputeSet();
  popnn::nonLinearityInPlace(graph, NonLinearityType::RELU, x, set);
  prog.add(Execute(set));
  expect(x, {0, 0, 0.75, 3});
}

TEST_F(Layers, SoftmaxIsAlongTheLastDimension) {
  const Tensor x = variable({2, 2}, {0, std::log(3.0F), 500, 500});
  expect(popnn::softmax(graph, x, prog), {0.25, 0.75, 0.5, 0.5});
  float scaling = 0;
  expect(popnn::scaledSoftmaxStable(graph, x, scaling, prog), {15500, 46500, 31000, 31000});
  EXPECT_EQ(scaling, 62000);
  popnn::logSoftmaxInPlace(graph, x, prog);
  expect(x, {std::log(0.25), std::log(0.75), std::log(0.5), std::log(0.5)});
  popnn::softmaxStableInPlace(graph, x, prog);
  expect(x, {0.25, 0.75, 0.5, 0.5});
  EXPECT_ERROR(popnn::nonLinearityInputGradient(graph, NonLinearityType::SOFTMAX, x, x, prog), poplibs_error,
               "calcLoss");
}

TEST_F(Layers, LossesCountAndMask) {
  const Tensor p = variable({3, 2}, {0.25, 0.75, 0.875, 0.125, 0.5, 0.5});
  const Tensor labels = variable({3}, {1, 1, -1}, UNSIGNED_INT);
  const Tensor loss = counting({3});
  const Tensor deltas = counting({3, 2});
  const Tensor correct = variable({1}, {10}, UNSIGNED_INT);
  prog.add(popnn::calcLoss(graph, p, labels, loss, deltas, correct, popnn::CROSS_ENTROPY_LOSS));
  expect(loss, {-std::log(0.75), std::log(8.0), 0});
  expect(deltas, {0.25, -0.25, 0.875, -0.875, 0, 0});
  prog.add(popnn::calcLoss(graph, p, labels, loss, deltas, popnn::SUM_SQUARED_LOSS));
  expect(loss, {0.0625, 0.765625, 0.25});
  expect(deltas, {0.25, -0.25, 0.875, -0.875, 0.5, 0.5});
  prog.add(popnn::calcLoss(graph, variable({3, 2}, {2, 6, 7, 1, 4, 4}), labels, loss, deltas,
                           variable({}, {4}), variable({}, {8}), correct, popnn::CROSS_ENTROPY_LOSS));
  expect(loss, {-std::log(0.75), std::log(8.0), 0});
  expect(deltas, {1, -1, 3.5, -3.5, 0, 0});
  expect(correct, {12});

  expect(popnn::argMax(graph, p, prog), {1, 0, 0});
  expect(popnn::argMin(graph, p, prog), {0, 1, 0});
  Tensor indices;
  expect(popnn::topK(graph, p.reshape({2, 3}), indices, 2, true, prog), {0.875, 0.75, 0.5, 0.5});
  expect(indices, {2, 1, 1, 2});
  EXPECT_ERROR(popnn::calcAccuracy(graph, p, correct, correct), poplibs_error, "{3}");
}

TEST_F(Layers, PoolingLeavesPaddingOut) {
  using namespace popnn::pooling;
  // The first row is cut off, and the windows take the columns {0, 1} and {1, 2, 3}.
  const Tensor in = variable({1, 1, 3, 4}, {9, 9, 9, 9, -1, -2, -3, -4, -5, -1, -7, -1});
  const Tensor slopes = variable({1, 1, 1, 2}, {12, 24});
  PoolParams params(PoolingType::MAX, {3, 4}, {2, 3}, {1, 2}, {-1, 1}, {0, 0}, 1, 1, FLOAT);
  const Tensor peaks = pool(graph, params, in, prog);
  expect(peaks, {-1, -1});
  expect(poolInputGradient(graph, params, in, peaks, slopes, false, prog),
         {0, 0, 0, 0, 12, 0, 0, 0, 0, 36, 0, 24});
  expect(poolInputGradient(graph, params, in, peaks, slopes, true, prog),
         {0, 0, 0, 0, 6, 0, 0, 0, 0, 18, 0, 12});
  params.poolingType = PoolingType::AVG;
  expect(pool(graph, params, in, prog), {-2.25, -3});
  expect(poolInputGradient(graph, params, in, peaks, slopes, false, prog),
         {0, 0, 0, 0, 3, 7, 4, 4, 3, 7, 4, 4});
  params.poolingType = PoolingType::SUM;
  expect(pool(graph, params, in, prog), {-9, -18});
  expect(poolInputGradient(graph, params, in, peaks, slopes, false, prog),
         {0, 0, 0, 0, 12, 36, 24, 24, 12, 36, 24, 24});
  params.kernelShape[0] = 3;
  EXPECT_ERROR(pool(graph, params, in, prog), poplibs_error, "kernel of 3");
}

TEST_F(Layers, NormsTakeTheirOwnAxes) {
  using namespace popnn;
  const Tensor x = variable({2, 4}, {1, 2, 5, 10, 3, 6, 13, 14});
  const Tensor gamma = variable({4}, {1, 2, 3, 4});
  const Tensor beta = variable({4}, Floats(4, 10));
  Tensor mean;
  Tensor inverse;
  std::tie(mean, inverse) = bn::batchNormStatistics(graph, x, 0, prog, false);
  expect(concat(mean, inverse), {2, 4, 9, 12, 1, 0.5, 0.25, 0.5});
  expect(bn::batchNormalise(graph, x, gamma, beta, mean, inverse, prog).first, {9, 8, 7, 6, 11, 12, 13, 14});
  expect(bn::batchNormStatistics(graph, x, 2, prog, true).second[0], {0.5});

  std::tie(mean, inverse) = gn::groupNormStatistics(graph, x, 0, prog, 2, false);
  expect(mean, {3, 6, 8, 10});
  expect(gn::groupNormWhiten(graph, x, mean, inverse, prog), {-1, -1, 1, 1, -1, -1, 1, 1});
  const OptionFlags adjacent{{"groupNormStridedChannelGrouping", "false"}};
  std::tie(mean, inverse) = gn::groupNormStatistics(graph, x, 0, prog, 2, false, false, FLOAT, "", adjacent);
  expect(gn::groupNormalise(graph, x, gamma, beta, mean, inverse, prog, "", adjacent).first,
         {9, 12, 7, 14, 9, 12, 7, 14});

  const Tensor row = x.slice(0, 1);
  std::tie(mean, inverse) = ln::layerNormStatistics(graph, row, 0, prog, false);
  expect(ln::layerNormWhiten(graph, row, mean, inverse, prog), {-1, -5.0 / 7, 1.0 / 7, 11.0 / 7});
  expect(ln::layerNormalise(graph, row, gamma, beta, mean, inverse, prog).first[0][0], {9});
  EXPECT_ERROR(gn::groupNormStatistics(graph, x, 0, prog, 3, false), poplibs_error, "3 groups");
}

}  // namespace
