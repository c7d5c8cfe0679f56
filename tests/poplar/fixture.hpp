#pragma once

#include <gmock/gmock.h>

#include <fstream>
#include <poplar/Engine.hpp>
#include <poplar/IPUModel.hpp>
#include <popops/Cast.hpp>
#include <poputil/TileMapping.hpp>

namespace fixture {

using Floats = std::vector<float>;
using Extents = std::vector<std::size_t>;

template <class Error>
std::string message_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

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

/// The same Executable, after it has been written out and read back.
inline poplar::Executable saved_and_loaded(const poplar::Executable& executable) {
  std::stringstream file;
  executable.serialize(file);
  // The fuzzer starts from these.
  if (const char* folder = std::getenv("PLAIT_SAVED_EXECUTABLES")) {  // NOLINT(concurrency-mt-unsafe)
    const std::string test = testing::UnitTest::GetInstance()->current_test_info()->name();
    std::ofstream(folder + ('/' + test) + ".executable") << file.str();
  }
  return poplar::Executable::deserialize(file);
}

/// Checks all that a test expects at its end: in one run of `prog`, and in one of its saved Executable.
struct Expecting : OnModel {
  /// Copies what `tensor` holds at this point of `prog`. Floating-point numbers may be off by a few
  /// roundings.
  void expect(const poplar::Tensor& tensor, const std::vector<double>& values, int line = __builtin_LINE()) {
    const bool is_float = tensor.elementType().isFloatingPoint();
    graph.createHostRead(std::to_string(expectations.size()),
                         popops::cast(graph, tensor, is_float ? poplar::FLOAT : poplar::LONGLONG, prog));
    expectations.push_back({line, is_float, values});
    EXPECT_EQ(tensor.numElements(), values.size()) << "line " << line;
  }

  void TearDown() override {
    if (HasFailure()) return;
    poplar::Executable compiled = poplar::compileGraph(graph, {prog});
    check(saved_and_loaded(compiled));
    check(std::move(compiled));
  }

  void check(poplar::Executable executable) {
    poplar::Engine engine(std::move(executable));
    engine.loadAndRun(device);
    for (std::size_t i = 0; i < expectations.size(); ++i) {
      const Expectation& wanted = expectations[i];
      Floats floats(wanted.values.size());
      std::vector<long long> integers(wanted.values.size());
      engine.readTensor(std::to_string(i),
                        wanted.is_float ? static_cast<void*>(floats.data()) : integers.data());
      for (std::size_t j = 0; j < floats.size(); ++j) {
        const double value = wanted.values[j];
        const double got = wanted.is_float ? floats[j] : static_cast<double>(integers[j]);
        if (got == value) continue;
        ASSERT_NEAR(got, value, wanted.is_float ? 2e-6 * (1 + std::abs(value)) : 0)
            << "element " << j << ", line " << wanted.line;
      }
    }
  }

  struct Expectation {
    int line;
    bool is_float;
    std::vector<double> values;
  };
  std::vector<Expectation> expectations;
};

}  // namespace fixture

/// Expects `statement` to throw an `Error` with `text` in its message.
#define EXPECT_ERROR(statement, Error, text) \
  EXPECT_THAT(fixture::message_of<Error>([&] { statement; }), testing::HasSubstr(text))
