// popnn's non-linearities and losses. HALF is computed in FLOAT.
#include <numbers>

#include "libraries.hpp"
#include "popnn/LogSoftmax.hpp"
#include "popnn/Loss.hpp"
#include "popnn/NonLinearity.hpp"
#include "popops/ElementWise.hpp"

namespace popnn {
namespace {

namespace pe = popops::expr;
using pe::_1;

/// Just under the largest HALF, so that small probabilities keep their digits.
constexpr float kSoftmaxScale = 62000;
constexpr double kGeluScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;

float scaling_of(NonLinearityType type) {
  return type == NonLinearityType::SOFTMAX_SCALED ? kSoftmaxScale : 1;
}

pe::Any gelu_tanh() { return pe::Tanh(kGeluScale * _1 * (1 + kGeluCubic * _1 * _1)); }

/// A softmax has no formula for one element.
std::optional<pe::Any> formula_of(NonLinearityType type) {
  switch (type) {
    case NonLinearityType::SIGMOID: return pe::Sigmoid(_1);
    case NonLinearityType::HARD_SIGMOID: return pe::Clamp(0.2 * _1 + 0.5, pe::Const(0), pe::Const(1));
    case NonLinearityType::RELU: return pe::UnaryOp(pe::UnaryOpType::RELU, _1);
    case NonLinearityType::TANH: return pe::Tanh(_1);
    case NonLinearityType::GELU: return 0.5 * _1 * (1 + gelu_tanh());
    case NonLinearityType::GELU_ERF: return pe::GeluErf(_1);
    case NonLinearityType::SWISH: return _1 * pe::Sigmoid(_1);
    default: return std::nullopt;
  }
}

pe::Any derivative_of(NonLinearityType type) {
  switch (type) {
    case NonLinearityType::SIGMOID: return _1 * (1 - _1);
    case NonLinearityType::HARD_SIGMOID: return pe::Select(pe::Const(0.2), pe::Const(0), pe::Abs(_1) <= 2.5);
    case NonLinearityType::RELU: return pe::Select(pe::Const(1), pe::Const(0), _1 > 0);
    case NonLinearityType::TANH: return 1 - _1 * _1;
    case NonLinearityType::GELU:
      return 0.5 * (1 + gelu_tanh()) +
             0.5 * kGeluScale * _1 * (1 - pe::Square(gelu_tanh())) * (1 + 3 * kGeluCubic * _1 * _1);
    case NonLinearityType::GELU_ERF:
      return 0.5 * (1 + pe::Erf(_1 / std::numbers::sqrt2)) + 0.5 * kGeluScale * _1 * pe::Exp(-0.5 * _1 * _1);
    case NonLinearityType::SWISH: return pe::Sigmoid(_1) * (1 + _1 * (1 - pe::Sigmoid(_1)));
    default: fail<poplibs_error>("a softmax has no gradient of its own: calcLoss gives that of its input");
  }
}

Tensor as_matrix(const Tensor& x) {
  if (x.rank() != 2) fail<poplibs_error>("the input must be a matrix, not the shape ", x.shapeToString());
  return x;
}

}  // namespace

Tensor nonLinearity(Graph& graph, NonLinearityType type, const Tensor& tensor, Sequence& prog,
                    const DebugContext&) {
  const Tensor x = widen(prog, tensor);
  const std::optional<pe::Any> formula = formula_of(type);
  const Tensor y = formula ? popops::map(graph, *formula, {x}, prog)
                           : scaled(prog, op::softmax(prog, x, -1), scaling_of(type));
  return result_as(graph, prog, y, tensor.elementType());
}

void nonLinearityInPlace(Graph& graph, NonLinearityType type, const Tensor& tensor, Sequence& prog,
                         const DebugContext&) {
  assign(prog, nonLinearity(graph, type, tensor, prog), tensor);
}

void nonLinearityInPlace(Graph& graph, NonLinearityType type, const Tensor& tensor, const ComputeSet& set,
                         const DebugContext&) {
  Sequence prog;
  nonLinearityInPlace(graph, type, tensor, prog);
  add_ops(set, prog);
}

Tensor nonLinearity(Graph& graph, NonLinearityType type, const Tensor& tensor, float& scaling, Sequence& prog,
                    const DebugContext&) {
  scaling = scaling_of(type);
  return nonLinearity(graph, type, tensor, prog);
}

void nonLinearityInPlace(Graph& graph, NonLinearityType type, const Tensor& tensor, float& scaling,
                         Sequence& prog, const DebugContext&) {
  assign(prog, nonLinearity(graph, type, tensor, scaling, prog), tensor);
}

Tensor nonLinearityInputGradient(Graph& graph, NonLinearityType type, const Tensor& activations,
                                 const Tensor& outGradient, Sequence& prog, const DebugContext&) {
  const Tensor x = widen(prog, activations);
  const Tensor gradient =
      popops::map(graph, derivative_of(type) * pe::_2, {x, widen(prog, outGradient)}, prog);
  return result_as(graph, prog, gradient, outGradient.elementType());
}

Tensor logSoftmax(Graph& graph, const Tensor& tensor, Sequence& prog, const DebugContext&) {
  const Tensor x = widen(prog, tensor);
  const Tensor shifted = op::sub(prog, x, op::reduce(prog, plait::Reduction::max, x, {-1}, true));
  const Tensor total = sum(prog, op::exp(prog, shifted), {-1}, true);
  return result_as(graph, prog, op::sub(prog, shifted, op::log(prog, total)), tensor.elementType());
}

void logSoftmaxInPlace(Graph& graph, const Tensor& tensor, Sequence& prog, const DebugContext&) {
  assign(prog, logSoftmax(graph, tensor, prog), tensor);
}

program::Program calcLoss(Graph& graph, const Tensor& outputs, const Tensor& expected, const Tensor& loss,
                          const Tensor& deltas, const Tensor& deltasScale, const Tensor& outputScaling,
                          LossType type, const DebugContext&) {
  using pe::_2, pe::_3, pe::_4;
  Sequence prog;
  const Tensor is_expected = is_label(graph, prog, expected, outputs);
  check_shape(deltas, outputs.shape(), "the deltas");
  check_shape(loss.flatten(), {outputs.dim(0)}, "the loss");
  const std::vector<Tensor> operands = {widen(prog, outputs), is_expected,
                                        widen(prog, outputScaling.reshape({})),
                                        widen(prog, deltasScale.reshape({}))};
  const pe::Any one_hot = pe::Cast(_2, FLOAT);
  Tensor terms;
  Tensor slopes;
  if (type == SUM_SQUARED_LOSS) {
    slopes = popops::map(graph, _1 - one_hot, operands, prog);
    terms = popops::map(graph, 0.5 * _1 * _1, {slopes}, prog);
  } else {
    // This keeps the loss finite where a probability has underflowed.
    const float least = outputs.elementType() == HALF ? 0x1p-24F : std::numeric_limits<float>::min();
    terms =
        popops::map(graph, pe::Select(pe::Log(_3) - pe::Log(_1 + least), pe::Const(0), _2), operands, prog);
    const Tensor labels = op::cast(prog, expected.reshape({outputs.dim(0), 1}), plait::DType::uint32);
    slopes = op::where(prog, op::equal(prog, labels, MASKED_LABEL_CODE), 0,
                       popops::map(graph, _4 / _3 * (_1 - one_hot * _3), operands, prog));
  }
  store(prog, sum(prog, terms, {1}), loss);
  store(prog, slopes, deltas);
  return prog;
}

program::Program calcLoss(Graph& graph, const Tensor& outputs, const Tensor& expected, const Tensor& loss,
                          const Tensor& deltas, LossType type, const DebugContext&) {
  const Tensor one = scalar(graph, FLOAT, 1);
  return calcLoss(graph, outputs, expected, loss, deltas, one, one, type);
}

program::Program calcAccuracy(Graph&, const Tensor& outputs, const Tensor& expected, const Tensor& numCorrect,
                              const DebugContext&) {
  check_shape(expected.flatten(), {as_matrix(outputs).dim(0)}, "the labels");
  check_shape(numCorrect.flatten(), {1}, "the count");
  Sequence prog;
  const Tensor labels = op::cast(prog, expected.flatten(), plait::DType::int64);
  const Tensor is_correct = op::equal(prog, op::argmax(prog, outputs, 1, false), labels);
  const Tensor count = sum(prog, op::cast(prog, is_correct, view(numCorrect).dtype()), {0});
  assign(prog, op::add(prog, numCorrect, count), numCorrect);
  return prog;
}

// The accuracy comes first, since the deltas may be written over the outputs.

program::Program calcLoss(Graph& graph, const Tensor& outputs, const Tensor& expected, const Tensor& loss,
                          const Tensor& deltas, const Tensor& numCorrect, LossType type,
                          const DebugContext&) {
  return Sequence{calcAccuracy(graph, outputs, expected, numCorrect),
                  calcLoss(graph, outputs, expected, loss, deltas, type)};
}

program::Program calcLoss(Graph& graph, const Tensor& outputs, const Tensor& expected, const Tensor& loss,
                          const Tensor& deltas, const Tensor& deltasScale, const Tensor& outputScaling,
                          const Tensor& numCorrect, LossType type, const DebugContext&) {
  return Sequence{calcAccuracy(graph, outputs, expected, numCorrect),
                  calcLoss(graph, outputs, expected, loss, deltas, deltasScale, outputScaling, type)};
}

Tensor argMax(Graph& graph, const Tensor& input, Sequence& prog, const DebugContext&) {
  return result_as(graph, prog, op::argmax(prog, as_matrix(input), 1, false), UNSIGNED_INT);
}

Tensor argMin(Graph& graph, const Tensor& input, Sequence& prog, const DebugContext&) {
  return result_as(graph, prog, op::argmin(prog, as_matrix(input), 1, false), UNSIGNED_INT);
}

Tensor topK(Graph& graph, const Tensor& input, Tensor& indices, unsigned k, bool /*sort*/, Sequence& prog,
            const DebugContext&) {
  if (k > as_matrix(input).dim(1)) fail<poplibs_error>("a row of ", input.dim(1), " has no ", k, " largest");
  const Tensor rows = input.expand({1});
  const Tensor order = op::argsort(prog, rows, 2, true).slice(0, k, 2);
  const Tensor values = op::take_along_axis(prog, rows, order, 2);
  indices = result_as(graph, prog, order, UNSIGNED_INT);
  return mapped(graph, values, input.elementType());
}

}  // namespace popnn
