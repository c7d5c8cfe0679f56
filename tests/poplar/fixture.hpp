#pragma once

#include <gmock/gmock.h>

#include <poplar/Engine.hpp>
#include <poplar/IPUModel.hpp>
#include <poputil/TileMapping.hpp>

namespace fixture {

using Floats = std::vector<float>;
using Extents = std::vector<std::size_t>;

/// A Graph for an IPUModel, the stricter kind of device, and a program to fill.
struct OnModel : testing::Test {
  poplar::Device device = poplar::IPUModel().createDevice();
  poplar::Graph graph{device};
  poplar::program::Sequence prog;

  poplar::Tensor variable(const Extents& shape, const Floats& values,
                          const poplar::Type& type = poplar::FLOAT) {
    poplar::Tensor tensor = graph.addVariable(type, shape, poplar::VariableMappingMethod::LINEAR);
    graph.setInitialValue(tensor, values);
    return tensor;
  }

  /// 0, 1, 2, ... in row-major order.
  poplar::Tensor counting(const Extents& shape) {
    Floats values(
        std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies<std::size_t>()));
    std::iota(values.begin(), values.end(), 0);
    return variable(shape, values);
  }

  /// What `tensor` holds after one run of `prog`.
  template <class T = float>
  std::vector<T> after_run(const poplar::Tensor& tensor) {
    const std::string handle = "read " + std::to_string(++reads);
    graph.createHostRead(handle, tensor);
    poplar::Engine engine(graph, prog);
    engine.loadAndRun(device);
    std::vector<T> values(tensor.numElements());
    engine.readTensor(handle, values.data(), values.data() + values.size());
    return values;
  }

  int reads = 0;
};

}  // namespace fixture

/// Expects `statement` to throw an `Error` with `text` in its message.
#define EXPECT_ERROR(statement, Error, text) \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<Error>(testing::HasSubstr(text)))
