// Building small programs in tests, and comparing what devices make of them.
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "base/element.hpp"
#include "plait/plait.hpp"
#include "support/refusal.hpp"

namespace plait::test {

/// A Graph and a Program, with values for the inputs. Inputs and outputs are named by number.
class Sample {
 public:
  explicit Sample(std::uint64_t seed = 1) : random_(seed) {}

  Tensor input(const Array& value);
  Tensor input(const Shape& shape, const std::vector<float>& values) {
    return input(Array::from(shape, values));
  }
  Tensor constant(const Shape& shape, const std::vector<float>& values) {
    return graph.constant(Array::from(shape, values));
  }

  /// Uniform in [-scale, scale].
  Array random(const Shape& shape, DType dtype = DType::float32, double scale = 1);
  Tensor random_input(const Shape& shape, DType dtype = DType::float32) {
    return input(random(shape, dtype));
  }
  Tensor random_constant(const Shape& shape, DType dtype = DType::float32) {
    return graph.constant(random(shape, dtype));
  }
  /// Uniform in [low, high].
  std::int64_t pick(std::int64_t low, std::int64_t high);
  bool one_in(std::int64_t count) { return pick(1, count) == 1; }

  void output(const Tensor& tensor) { graph.output(std::to_string(outputs_++), tensor); }

  /// Verifies the IR after each pass.
  Engine compile(Options options = {}) const;
  /// The outputs. Every array that the engine sees lies against a page that cannot be touched.
  std::vector<Array> run(const Options& options = {}) const;
  /// The IR after a pass, less the declarations of its Bags.
  std::string ir_after(const std::string& pass, Options options = {}) const;

  Graph graph;
  Program program;
  NamedArrays inputs;

 private:
  std::mt19937_64 random_;
  int outputs_ = 0;
};

/// The elements of `tensor` on the reference device, having checked that the cpu device agrees.
std::vector<double> values_of(const Sample& sample, const Tensor& tensor);

/// Whether the arrays have one type and shape, the same infinities and NaNs, and otherwise differ by no more
/// than `tolerance` times the larger of `floor` and the largest magnitude in `expected`.
::testing::AssertionResult is_close(const Array& actual, const Array& expected, double tolerance,
                                    double floor = 0);
/// Likewise, where each element may differ by `tolerance` times its own element of `scales`.
::testing::AssertionResult is_close(const Array& actual, const Array& expected, double tolerance,
                                    const Array& scales);
::testing::AssertionResult has_same_bits(const Array& actual, const Array& expected);

/// Checks that with `options` the cpu device is close to the reference on every instruction set that this
/// machine runs, and gives the same bits on one thread as on several.
void expect_cpu_agrees(const Sample& sample, double tolerance, Options options = {}, double floor = 0);

/// Calls `check` with the cpu device held to each instruction set in turn.
void for_each_instruction_set(const std::function<void()>& check);
/// Calls `check` without and then with VNNI, or NEON's dot products, where the processor has them.
void with_and_without_dot_products(const std::function<void()>& check);

}  // namespace plait::test
