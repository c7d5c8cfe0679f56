#include "support/programs.hpp"

#include <hwy/targets.h>

#include <cmath>
#include <cstring>
#include <set>

#include "backends/cpu/backend.hpp"
#include "base/shape.hpp"
#include "kernels/integer_gemm.hpp"
#include "support/guard_pages.hpp"

namespace plait::test {

Tensor Sample::input(const Array& value) {
  const std::string name = std::to_string(inputs.size());
  inputs[name] = value;
  return graph.input(name, value.dtype(), value.shape());
}

Array Sample::random(const Shape& shape, DType dtype, double scale) {
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = scale * (static_cast<double>(random_() >> 11) * 0x1p-52 - 1);
  return to_array(dtype, shape, values);
}

std::int64_t Sample::pick(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(random_() % (high - low + 1));
}

Engine Sample::compile(Options options) const {
  if (!options.after_pass) options.after_pass = [](const PassReport&) {};
  return {graph, program, options};
}

std::vector<Array> Sample::run(const Options& options) const {
  const bool at_end = options.threads != 2;
  Engine engine = compile(options);
  for (const auto& [name, value] : inputs) {
    const Array copy = guarded(value.dtype(), value.shape(), at_end);
    std::memcpy(copy.mutable_data(), value.data(), value.size_bytes());
    engine.bind_input(name, copy);
  }
  std::vector<Array> outputs;
  for (const auto& [name, dtype, shape] : engine.outputs()) {
    engine.bind_output(name, outputs.emplace_back(guarded(dtype, shape, at_end)));
  }
  engine.run();
  return outputs;
}

std::string Sample::ir_after(const std::string& pass, Options options) const {
  std::string text;
  options.after_pass = [&](const PassReport& report) {
    if (report.name == pass) text = report.ir.substr(report.ir.find("block {"));
  };
  compile(options);
  return text;
}

std::vector<double> values_of(const Sample& sample, const Tensor& tensor) {
  Graph graph = sample.graph;
  static int count = 0;
  graph.output("value " + std::to_string(count++), tensor);
  const Array expected = sample.run({.device = "reference"}).back();
  EXPECT_TRUE(is_close(sample.run().back(), expected, 1e-6));
  return to_vector<double>(expected);
}

::testing::AssertionResult is_close(const Array& actual, const Array& expected, double tolerance,
                                    double floor) {
  double scale = floor;
  for (const double value : to_vector<double>(expected))
    scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
  return is_close(actual, expected, tolerance,
                  Array::from(expected.shape(), std::vector(expected.size(), scale)));
}

::testing::AssertionResult is_close(const Array& actual, const Array& expected, double tolerance,
                                    const Array& scales) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure() << "the types or shapes differ";
  }
  const std::vector<double> got = to_vector<double>(actual);
  const std::vector<double> wanted = to_vector<double>(expected);
  const std::vector<double> scale = to_vector<double>(scales);
  for (std::size_t i = 0; i < got.size(); ++i) {
    const bool both_nan = std::isnan(got[i]) && std::isnan(wanted[i]);
    const bool is_near =
        std::isfinite(got[i] - wanted[i]) && std::abs(got[i] - wanted[i]) <= tolerance * scale[i];
    if (got[i] != wanted[i] && !both_nan && !is_near) {
      return ::testing::AssertionFailure()
             << "element " << i << " of " << got.size() << " is " << got[i] << ", not " << wanted[i];
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult has_same_bits(const Array& actual, const Array& expected) {
  if (actual.size_bytes() == expected.size_bytes() &&
      std::memcmp(actual.data(), expected.data(), actual.size_bytes()) == 0) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "the bits differ";
}

void expect_cpu_agrees(const Sample& sample, double tolerance, Options options, double floor) {
  const std::vector<Array> expected = sample.run({.device = "reference"});
  for_each_instruction_set([&] {
    options.threads = 1;
    const std::vector<Array> alone = sample.run(options);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      ASSERT_TRUE(is_close(alone[i], expected[i], tolerance, floor))
          << "output " << i << " of\n"
          << sample.ir_after("plan-memory", options) << sample.compile(options).describe();
    }
    for (const int threads : {2, 5}) {
      options.threads = threads;
      const std::vector<Array> shared = sample.run(options);
      for (std::size_t i = 0; i < alone.size(); ++i) {
        ASSERT_TRUE(has_same_bits(shared[i], alone[i])) << "output " << i << " of\n"
                                                        << sample.compile(options).describe();
      }
    }
  });
}

void for_each_instruction_set(const std::function<void()>& check) {
  static const std::int64_t supported = hwy::SupportedTargets() | HWY_SCALAR | HWY_EMU128;
  std::set<std::string> seen;
  // Lower bits are better targets. Without each in turn, dispatch falls to the next that was built.
  for (std::int64_t left = supported; left != 0; left &= left - 1) {
    hwy::SetSupportedTargetsForTest(left);
    if (const std::string name = cpu::instruction_set(); name != "Unknown" && seen.insert(name).second) {
      SCOPED_TRACE(name);
      check();
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

void with_and_without_dot_products(const std::function<void()>& check) {
  for (const bool is_allowed : {false, true}) {
    SCOPED_TRACE(is_allowed ? "with dot products" : "without dot products");
    cpu::allow_dot_products(is_allowed);
    check();
  }
}

}  // namespace plait::test
