// Operators whose results depend on no tensor's elements at run time.
#include <algorithm>
#include <cmath>
#include <random>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "graph/budget.hpp"
#include "graph/indexing.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {
namespace {

template <class T>
Array scalar(T value) {
  return Array::from<T>({}, {value});
}

template <class T>
Array as_vector(const std::vector<T>& values) {
  return Array::from({std::ssize(values)}, values);
}

Array constant_value(Node& node) {
  if (const auto value = node.find<Array>("value")) return *value;
  if (const auto value = node.find<float>("value_float")) return scalar(*value);
  if (const auto value = node.find<std::int64_t>("value_int")) return scalar(*value);
  if (const auto values = node.find<std::vector<float>>("value_floats")) return as_vector(*values);
  if (const auto values = node.find<Shape>("value_ints")) return as_vector(*values);
  node.check_all_read();
  fail("it has no value");
}

Tensor constant(Node& node, Program& /*program*/) { return node.constant(constant_value(node)); }

Tensor constant_of_shape(Node& node, Program& /*program*/) {
  const Array value = node.find<Array>("value").value_or(scalar(0.0F));
  return node.constant(value).reshape({}).broadcast_to(node.integers(0));
}

Tensor shape(Node& node, Program& /*program*/) {
  const Shape& extents = node.input(0).shape();
  const std::int64_t rank = std::ssize(extents);
  const auto position = [&](std::string_view name, std::int64_t fallback) {
    const std::int64_t axis = node.integer(name, fallback);
    return extents.begin() + std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto start = position("start", 0);
  return node.constant(as_vector(Shape(start, std::max(start, position("end", rank)))));
}

Tensor size(Node& node, Program& /*program*/) { return node.constant(scalar(node.input(0).size())); }

Tensor range(Node& node, Program& program) {
  // A double cannot hold every int64.
  const auto read = [&](std::size_t index) -> long double {
    const double rounded = node.number(index);
    if (is_integer(node.input(index).dtype())) return node.integers(index).front();
    return rounded;
  };
  const long double steps = std::ceil((read(1) - read(0)) / read(2));
  if (read(2) == 0 || !(steps <= limits::kElements)) {
    fail("the range from {} to {} in steps of {} is past the limit of {} elements", node.number(0),
         node.number(1), node.number(2), limits::kElements);
  }
  const Tensor counts = graph::iota(node.graph(), program, static_cast<std::int64_t>(std::max(steps, 0.0L)));
  const DType dtype = node.input(0).dtype();
  const DType stash = node.element_type("stash_type", DType::float32);
  const auto operand = [&](const Tensor& x) {
    return as_type(program, x, dtype == DType::float16 ? stash : dtype);
  };
  const Tensor offsets = mul(program, operand(counts), operand(node.input(2)));
  return as_type(program, add(program, operand(node.input(0)), offsets), dtype);
}

Tensor normal_noise(Node& node, DType dtype, const Shape& shape) {
  if (!node.serves_one_run()) node.leave_to_host("it draws new numbers at each run");
  thread_local std::mt19937_64 generator(std::random_device{}());
  const double mean = node.real("mean", 0);
  const double scale = node.real("scale", 1);
  dtype = node.element_type("dtype", dtype);
  graph::Budget::spend(static_cast<double>(element_count(shape) * size_of(dtype)));
  const Array noise = Array::uninitialized(dtype, shape);
  std::normal_distribution normal;
  visit_dtype(noise.dtype(), [&]<class T>() {
    for (std::int64_t i = 0; i < noise.size(); ++i)
      store(noise.mutable_data(), i, convert<T>(mean + scale * normal(generator)));
  });
  return node.constant(noise);
}

Tensor random_normal(Node& node, Program& /*program*/) {
  return normal_noise(node, DType::float32, node.get<Shape>("shape"));
}

Tensor random_normal_like(Node& node, Program& /*program*/) {
  return normal_noise(node, node.input(0).dtype(), node.input(0).shape());
}

}  // namespace

Operators constant_operators() {
  return {
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"RandomNormal", random_normal},
      {"RandomNormalLike", random_normal_like},
      {"Range", range},
      {"Shape", shape},
      {"Size", size},
  };
}

}  // namespace plait::nn::onnx
