#pragma once

#include "poplar/Type.hpp"
#include "poputil/exceptions.hpp"

namespace poplin {

/// Each list has an entry for each spatial dimension.
struct PLAIT_API ConvParams {
  /// What is done to the input or the kernel first, in this order.
  struct InputTransform {
    InputTransform(std::size_t dimensions = 0)
        : truncationLower(dimensions),
          truncationUpper(dimensions),
          dilation(dimensions, 1),
          paddingLower(dimensions),
          paddingUpper(dimensions),
          flip(dimensions) {}
    InputTransform(std::vector<unsigned> cutLower, std::vector<unsigned> cutUpper, std::vector<unsigned> step,
                   std::vector<unsigned> padLower, std::vector<unsigned> padUpper, std::vector<bool> flipped)
        : truncationLower(std::move(cutLower)),
          truncationUpper(std::move(cutUpper)),
          dilation(std::move(step)),
          paddingLower(std::move(padLower)),
          paddingUpper(std::move(padUpper)),
          flip(std::move(flipped)) {}

    std::vector<unsigned> truncationLower;
    std::vector<unsigned> truncationUpper;
    /// The step from one element to the next, with zeros between.
    std::vector<unsigned> dilation;
    std::vector<unsigned> paddingLower;
    std::vector<unsigned> paddingUpper;
    std::vector<bool> flip;
  };

  /// What is done to the result, in this order.
  struct OutputTransform {
    OutputTransform(std::size_t dimensions = 0)
        : truncationLower(dimensions),
          truncationUpper(dimensions),
          stride(dimensions, 1),
          paddingLower(dimensions),
          paddingUpper(dimensions) {}
    OutputTransform(std::vector<unsigned> cutLower, std::vector<unsigned> cutUpper,
                    std::vector<unsigned> step, std::vector<unsigned> padLower,
                    std::vector<unsigned> padUpper)
        : truncationLower(std::move(cutLower)),
          truncationUpper(std::move(cutUpper)),
          stride(std::move(step)),
          paddingLower(std::move(padLower)),
          paddingUpper(std::move(padUpper)) {}

    std::vector<unsigned> truncationLower;
    std::vector<unsigned> truncationUpper;
    std::vector<unsigned> stride;
    std::vector<unsigned> paddingLower;
    std::vector<unsigned> paddingUpper;
  };

  // The channels are those of one group.

  ConvParams() = default;
  ConvParams(const poplar::Type& type, std::size_t batch, const std::vector<std::size_t>& field,
             const std::vector<std::size_t>& kernel, std::size_t inputChannels, std::size_t outputChannels,
             std::size_t groups)
      : ConvParams(type, type, batch, field, kernel, inputChannels, outputChannels, groups) {}
  ConvParams(const poplar::Type& in, const poplar::Type& out, std::size_t batch,
             const std::vector<std::size_t>& field, const std::vector<std::size_t>& kernel,
             std::size_t inputChannels, std::size_t outputChannels, std::size_t groups)
      : ConvParams(in, out, batch, field, kernel, inputChannels, outputChannels, groups, field.size(),
                   field.size(), field.size()) {}
  ConvParams(const poplar::Type& in, const poplar::Type& out, std::size_t batch,
             std::vector<std::size_t> field, std::vector<std::size_t> kernel, std::size_t inputChannels,
             std::size_t outputChannels, std::size_t groups, InputTransform ofInput, InputTransform ofKernel,
             OutputTransform ofOutput)
      : inputType(in),
        outputType(out),
        batchSize(batch),
        inputFieldShape(std::move(field)),
        kernelShape(std::move(kernel)),
        inputChannelsPerConvGroup(inputChannels),
        outputChannelsPerConvGroup(outputChannels),
        numConvGroups(groups),
        inputTransform(std::move(ofInput)),
        kernelTransform(std::move(ofKernel)),
        outputTransform(std::move(ofOutput)) {}

  std::size_t getBatchSize() const { return batchSize; }
  std::size_t getNumConvGroups() const { return numConvGroups; }
  std::size_t getNumFieldDims() const { return inputFieldShape.size(); }
  std::size_t getNumInputChansPerConvGroup() const { return inputChannelsPerConvGroup; }
  std::size_t getNumOutputChansPerConvGroup() const { return outputChannelsPerConvGroup; }
  std::size_t getNumInputChans() const { return inputChannelsPerConvGroup * numConvGroups; }
  std::size_t getNumOutputChans() const { return outputChannelsPerConvGroup * numConvGroups; }
  std::vector<std::size_t> getInputFieldShape() const { return inputFieldShape; }
  std::vector<std::size_t> getKernelShape() const { return kernelShape; }
  std::vector<std::size_t> getOutputFieldShape() const;

  std::size_t getInputSize(unsigned dimension) const { return inputFieldShape.at(dimension); }
  unsigned getTransformedInputSize(unsigned dimension) const;
  unsigned getTransformedKernelSize(unsigned dimension) const;
  std::size_t getUntransformedOutputSize(unsigned dimension) const;
  std::size_t getOutputSize(unsigned dimension) const { return getOutputFieldShape().at(dimension); }

  /// Throws unless these describe a convolution.
  void validate() const;

  poplar::Type inputType;
  poplar::Type outputType;
  std::size_t batchSize = 0;
  std::vector<std::size_t> inputFieldShape;
  std::vector<std::size_t> kernelShape;
  std::size_t inputChannelsPerConvGroup = 0;
  std::size_t outputChannelsPerConvGroup = 0;
  std::size_t numConvGroups = 0;
  InputTransform inputTransform;
  InputTransform kernelTransform;
  OutputTransform outputTransform;
};

}  // namespace poplin
