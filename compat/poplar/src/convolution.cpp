// poplin's convolutions. Whatever of their transforms Plait's window cannot express is done to the operands.
#include "poplin/Convolution.hpp"

#include "libraries.hpp"
#include "poplin/ConvUtil.hpp"
#include "popops/ScaledAdd.hpp"

namespace poplin {
namespace {

using InputTransform = ConvParams::InputTransform;

constexpr std::int64_t minus(unsigned count) { return -std::int64_t{count}; }

unsigned transformed_size(std::size_t size, const InputTransform& transform, unsigned d) {
  const std::size_t cut = std::size_t{transform.truncationLower.at(d)} + transform.truncationUpper.at(d);
  if (cut > size) fail<poplibs_error>("cannot truncate ", size, " positions by ", cut);
  const std::size_t spread = size == cut ? 0 : (size - cut - 1) * transform.dilation.at(d) + 1;
  return spread + transform.paddingLower.at(d) + transform.paddingUpper.at(d);
}

/// The positions of the output after its truncation, and before its stride.
std::size_t truncated_output_size(const ConvParams& params, unsigned d) {
  const std::size_t size = params.getUntransformedOutputSize(d);
  const std::size_t cut =
      std::size_t{params.outputTransform.truncationLower[d]} + params.outputTransform.truncationUpper[d];
  if (cut >= size)
    fail<poplibs_error>("the convolution has no output in dimension ", d, ": ", size, " positions, less ",
                        cut);
  return size - cut;
}

Extents input_shape(const ConvParams& params) {
  return joined({params.batchSize, params.getNumInputChans()}, params.inputFieldShape);
}
Extents output_shape(const ConvParams& params) {
  return joined({params.batchSize, params.getNumOutputChans()}, params.getOutputFieldShape());
}
Extents weights_shape(const ConvParams& params) {
  return joined({params.numConvGroups, params.outputChannelsPerConvGroup, params.inputChannelsPerConvGroup},
                params.kernelShape);
}

/// The input as the kernel slides over it, but for the padding, which is added to `window`. Truncating the
/// output is the same as truncating this.
Tensor transformed_input(Sequence& prog, const Tensor& in, const ConvParams& params, plait::Window& window) {
  check_shape(in, input_shape(params), "the input");
  const InputTransform& transform = params.inputTransform;
  Tensor x = widen(prog, in);
  for (unsigned d = 0; d < params.getNumFieldDims(); ++d) {
    x = frame(prog, x, d + 2, minus(transform.truncationLower[d]), minus(transform.truncationUpper[d]));
    x = dilate(prog, x, d + 2, transform.dilation[d]);
    std::int64_t lower = transform.paddingLower[d];
    std::int64_t upper = transform.paddingUpper[d];
    if (transform.flip[d]) {
      x = x.reverse(d + 2);
      std::swap(lower, upper);
    }
    lower -= params.outputTransform.truncationLower[d];
    upper -= params.outputTransform.truncationUpper[d];
    if (lower < 0 || upper < 0) x = frame(prog, x, d + 2, std::exchange(lower, 0), std::exchange(upper, 0));
    window.pad_before.push_back(lower);
    window.pad_after.push_back(upper);
  }
  return x;
}

/// The weights as Plait takes them. Their dilation is added to `window`, unless they are padded after it.
Tensor transformed_weights(Sequence& prog, const Tensor& weights, const ConvParams& params,
                           plait::Window& window) {
  check_shape(weights, weights_shape(params), "the weights");
  const InputTransform& transform = params.kernelTransform;
  Tensor w = widen(prog, weights).flatten(0, 2);
  for (unsigned d = 0; d < params.getNumFieldDims(); ++d) {
    const bool is_padded = transform.paddingLower[d] > 0 || transform.paddingUpper[d] > 0;
    window.dilations.push_back(is_padded ? 1 : transform.dilation[d]);
    w = frame(prog, w, d + 2, minus(transform.truncationLower[d]), minus(transform.truncationUpper[d]));
    if (is_padded) w = dilate(prog, w, d + 2, transform.dilation[d]);
    w = frame(prog, w, d + 2, transform.paddingLower[d], transform.paddingUpper[d]);
    if (transform.flip[d]) w = w.reverse(d + 2);
  }
  return w;
}

/// Plait's convolution needs a field, so an empty one is given a dimension of 1.
Tensor correlate(Sequence& prog, const Tensor& x, const Tensor& w, const plait::Window& window,
                 std::size_t groups) {
  if (x.rank() == 2) return correlate(prog, x.expand({2}), w.expand({2}), window, groups).squeeze({2});
  return op::conv(prog, x, w, window, to_signed(groups));
}

Tensor transposed_and_flipped(const Tensor& weights) {
  Tensor result = weights.dimRoll(1, 2);
  for (unsigned d = 3; d < weights.rank(); ++d) result = result.reverse(d);
  return result;
}

}  // namespace

void ConvParams::validate() const {
  std::vector<std::size_t> counts = {kernelShape.size(),
                                     outputTransform.truncationLower.size(),
                                     outputTransform.truncationUpper.size(),
                                     outputTransform.stride.size(),
                                     outputTransform.paddingLower.size(),
                                     outputTransform.paddingUpper.size()};
  for (const InputTransform* t : {&inputTransform, &kernelTransform}) {
    counts.insert(counts.end(), {t->truncationLower.size(), t->truncationUpper.size(), t->dilation.size(),
                                 t->paddingLower.size(), t->paddingUpper.size(), t->flip.size()});
  }
  for (const std::size_t count : counts) {
    if (count != getNumFieldDims())
      fail<poplibs_error>("the field has ", getNumFieldDims(),
                          " dimensions, but a list in the ConvParams has ", count);
  }
  for (const auto* steps : {&inputTransform.dilation, &kernelTransform.dilation, &outputTransform.stride}) {
    if (std::ranges::count(*steps, 0U) > 0) fail<poplibs_error>("a stride or a dilation is 0");
  }
  for (unsigned d = 0; d < getNumFieldDims(); ++d) truncated_output_size(*this, d);
}

unsigned ConvParams::getTransformedInputSize(unsigned dimension) const {
  return transformed_size(inputFieldShape.at(dimension), inputTransform, dimension);
}

unsigned ConvParams::getTransformedKernelSize(unsigned dimension) const {
  return transformed_size(kernelShape.at(dimension), kernelTransform, dimension);
}

std::size_t ConvParams::getUntransformedOutputSize(unsigned dimension) const {
  const unsigned end = getTransformedInputSize(dimension) + 1;
  return end - std::min(end, getTransformedKernelSize(dimension));
}

Extents ConvParams::getOutputFieldShape() const {
  validate();
  Extents shape(getNumFieldDims());
  for (unsigned d = 0; d < shape.size(); ++d) {
    const std::size_t strided = (truncated_output_size(*this, d) - 1) / outputTransform.stride[d] + 1;
    shape[d] = outputTransform.paddingLower[d] + strided + outputTransform.paddingUpper[d];
  }
  return shape;
}

ConvParams getGradientParams(const ConvParams& params) {
  const InputTransform& in = params.inputTransform;
  const InputTransform& kernel = params.kernelTransform;
  const ConvParams::OutputTransform& out = params.outputTransform;
  // Each transform is undone. The weights will come flipped, so their ends change places.
  ConvParams back(
      params.inputType, params.outputType, params.batchSize, params.getOutputFieldShape(), params.kernelShape,
      params.outputChannelsPerConvGroup, params.inputChannelsPerConvGroup, params.numConvGroups,
      {out.paddingLower, out.paddingUpper, out.stride, out.truncationLower, out.truncationUpper, in.flip},
      {kernel.truncationUpper, kernel.truncationLower, kernel.dilation, kernel.paddingUpper,
       kernel.paddingLower, kernel.flip},
      {in.paddingLower, in.paddingUpper, in.dilation, in.truncationLower, in.truncationUpper});
  for (unsigned d = 0; d < params.getNumFieldDims(); ++d) {
    const unsigned reach = params.getTransformedKernelSize(d) - 1;
    const unsigned skipped = (truncated_output_size(params, d) - 1) % out.stride[d];
    back.inputTransform.paddingLower[d] += reach;
    back.inputTransform.paddingUpper[d] += reach + skipped;
    // Flipping both operands flips the result.
    back.kernelTransform.flip[d] = kernel.flip[d] != in.flip[d];
  }
  return back;
}

Tensor createInput(Graph& graph, const ConvParams& params, const DebugContext& debugContext,
                   const OptionFlags&, PlanningCache*) {
  return new_mapped(graph, params.inputType, input_shape(params), debugContext);
}

Tensor createWeights(Graph& graph, const ConvParams& params, const DebugContext& debugContext,
                     const OptionFlags&, PlanningCache*) {
  return new_mapped(graph, params.inputType, weights_shape(params), debugContext);
}

Tensor createConvOutput(Graph& graph, const ConvParams& params, const DebugContext& debugContext,
                        const OptionFlags&, PlanningCache*) {
  return new_mapped(graph, params.outputType, output_shape(params), debugContext);
}

Tensor createBiases(Graph& graph, const Tensor& activations, const DebugContext& debugContext) {
  return new_mapped(graph, activations.elementType(), {activations.dim(1)}, debugContext);
}

Tensor convolution(Graph& graph, const Tensor& in, const Tensor& weights, const ConvParams& params,
                   bool transposeAndFlipWeights, Sequence& prog, const DebugContext&, const OptionFlags&,
                   PlanningCache*) {
  params.validate();
  const ConvParams::OutputTransform& out = params.outputTransform;
  plait::Window window{.strides{out.stride.begin(), out.stride.end()}};
  const Tensor x = transformed_input(prog, in, params, window);
  const Tensor w = transformed_weights(
      prog, transposeAndFlipWeights ? transposed_and_flipped(weights) : weights, params, window);
  Tensor y = correlate(prog, x, w, window, params.numConvGroups);
  for (unsigned d = 0; d < params.getNumFieldDims(); ++d)
    y = frame(prog, y, d + 2, out.paddingLower[d], out.paddingUpper[d]);
  return result_as(graph, prog, y, params.outputType);
}

void convolutionWithOutput(Graph& graph, const Tensor& in, const Tensor& weights, const Tensor& out,
                           const ConvParams& params, bool transposeAndFlipWeights, Sequence& prog,
                           const DebugContext&, const OptionFlags&, PlanningCache*) {
  check_shape(out, output_shape(params), "the output");
  assign(prog, convolution(graph, in, weights, params, transposeAndFlipWeights, prog), out);
}

void addBias(Graph& graph, const Tensor& activations, const Tensor& biases, Sequence& prog,
             const DebugContext&) {
  popops::scaledAddTo(graph, activations, by_channel(biases, activations), 1, prog);
}

void weightsTransposeChansFlipXY(Graph&, const Tensor& weightsIn, const Tensor& weightsOut, Sequence& prog,
                                 const DebugContext&, const OptionFlags&) {
  const Tensor turned = transposed_and_flipped(weightsIn);
  check_shape(weightsOut, turned.shape(), "the transposed weights");
  assign(prog, turned, weightsOut);
}

Tensor calculateWeightDeltas(Graph& graph, const Tensor& zDeltas, const Tensor& activations,
                             const ConvParams& params, Sequence& prog, const DebugContext&,
                             const OptionFlags&, PlanningCache*) {
  check_shape(zDeltas, output_shape(params), "the output's gradient");
  const ConvParams::OutputTransform& out = params.outputTransform;
  const InputTransform& kernel = params.kernelTransform;
  const std::size_t groups = params.numConvGroups;

  // The output's gradient slides over the input as a kernel, and the batch takes the place of the channels.
  plait::Window window{.dilations{out.stride.begin(), out.stride.end()}};
  const Tensor x = transformed_input(prog, activations, params, window)
                       .reshapePartial(1, 2, {groups, params.inputChannelsPerConvGroup})
                       .dimShufflePartial({0, 2}, {2, 0})
                       .flatten(1, 3);
  Tensor z = widen(prog, zDeltas).dimRoll(1);
  for (unsigned d = 0; d < params.getNumFieldDims(); ++d)
    z = frame(prog, z, d + 2, minus(out.paddingLower[d]), minus(out.paddingUpper[d]));
  Tensor w = correlate(prog, x, z, window, groups).dimRoll(1);

  for (unsigned d = 0; d < params.getNumFieldDims(); ++d) {
    w = w.slice(0, params.getTransformedKernelSize(d), d + 2);
    if (kernel.flip[d]) w = w.reverse(d + 2);
    w = frame(prog, w, d + 2, minus(kernel.paddingLower[d]), minus(kernel.paddingUpper[d]));
    w = frame(prog, w.subSample(kernel.dilation[d], d + 2), d + 2, kernel.truncationLower[d],
              kernel.truncationUpper[d]);
  }
  return result_as(graph, prog, w.reshape(weights_shape(params)), params.outputType);
}

void convolutionWeightUpdate(Graph& graph, const Tensor& zDeltas, const Tensor& weights,
                             const Tensor& activations, const ConvParams& params, const TensorOrNumber& scale,
                             Sequence& prog, const DebugContext&, const OptionFlags&, PlanningCache*) {
  popops::scaledAddTo(graph, weights, calculateWeightDeltas(graph, zDeltas, activations, params, prog), scale,
                      prog);
}

void convolutionBiasUpdate(Graph& graph, const Tensor& zDeltas, const Tensor& biases,
                           const TensorOrNumber& scale, const OptionFlags&, Sequence& prog,
                           const DebugContext&) {
  popops::scaledAddTo(graph, biases, sum(prog, widen(prog, zDeltas), all_but_channels(zDeltas)), scale, prog);
}

}  // namespace poplin
