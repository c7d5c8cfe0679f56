// Operators that make tensors from shapes, numbers and chance.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "graph/budget.hpp"
#include "graph/indexing.hpp"
#include "graph/lengths/symbolic.hpp"
#include "graph/placed_variable.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "ops/lengths.hpp"
#include "ops/seed.hpp"

namespace plait::nn::onnx {
namespace {

template <class T>
Array scalar(T value) {
  return Array::from<T>({}, {value});
}

Array constant_value(Node& node) {
  for (const std::string_view name :
       {"value", "value_floats", "value_ints", "value_string", "value_strings"}) {
    if (const auto value = node.find_elements(name)) return *value;
  }
  if (const auto value = node.find<float>("value_float")) return scalar(*value);
  if (const auto value = node.find<std::int64_t>("value_int")) return scalar(*value);
  node.check_all_read();
  fail("it has no value");
}

Tensor constant(Node& node, Program& /*program*/) { return node.constant(constant_value(node)); }

Tensor constant_of_shape(Node& node, Program& /*program*/) {
  const Array value = node.find<Array>("value").value_or(scalar(0.0F));
  return expand(node.constant(value).reshape({}), node.extents(0));
}

Tensor shape(Node& node, Program& /*program*/) {
  const Extents extents = extents_of(node.input(0));
  const std::int64_t rank = std::ssize(extents);
  const auto position = [&](std::string_view name, std::int64_t fallback) {
    const std::int64_t axis = node.integer(name, fallback);
    return extents.begin() + std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const auto start = position("start", 0);
  return graph::spell(node.input(0), {start, std::max(start, position("end", rank))});
}

Tensor size(Node& node, Program& /*program*/) {
  return graph::spell(node.input(0), {product(extents_of(node.input(0)))}).reshape({});
}

std::int64_t count_fixed_steps(Node& node) {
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
  return static_cast<std::int64_t>(std::max(steps, 0.0L));
}

Extent count_steps(Node& node) {
  const auto spelled = [&](std::size_t index) {
    return node.input(index).size() == 1 ? graph::spelled_by(node.input(index)) : std::nullopt;
  };
  const auto [start, limit, step] = std::array{spelled(0), spelled(1), spelled(2)};
  if (!start || !limit || !step || !step->front().is_fixed() || step->front() == 0)
    return count_fixed_steps(node);
  if (start->front().is_fixed() && limit->front().is_fixed()) return count_fixed_steps(node);
  const std::int64_t stride = std::max(step->front().constant(), -limits::kElements);
  const Extent span = stride > 0 ? limit->front() - start->front() : start->front() - limit->front();
  return greatest(floor_quotient(span + std::abs(stride) - 1, std::abs(stride)), 0);
}

/// Nothing bounds the length, so its capacity is a guess, which is checked.
Extent count_steps_at_run_time(Node& node, Program& program) {
  const auto read = [&](std::size_t index) {
    return as_type(program, node.input(index), DType::float64).reshape({});
  };
  const Tensor steps = ceil(program, div(program, sub(program, read(1), read(0)), read(2)));
  Guess& guess = node.scope().guess();
  guess.is_used = true;
  const auto check = std::make_shared<ops::CheckLengths>(guess.capacity, ops::CheckLengths::Limit::capacity);
  return graph::add_length(
      graph::apply(program, check, {cast(program, maximum(program, steps, 0), DType::int64)}),
      guess.capacity);
}

Results range(Node& node, Program& program) {
  const std::optional<Obstacle> obstacle = node.obstacle_to(std::array<std::size_t, 3>{0, 1, 2});
  const bool has_scalars =
      node.input(0).size() == 1 && node.input(1).size() == 1 && node.number_if_known(2).value_or(0) != 0;
  if (obstacle && !(node.may_make_lengths() && has_scalars && !obstacle->suits_key)) return *obstacle;
  const Tensor counts = graph::iota_beside(
      program, node.input(0), obstacle ? count_steps_at_run_time(node, program) : count_steps(node));
  const DType dtype = node.input(0).dtype();
  const DType stash = node.element_type("stash_type", DType::float32);
  const auto operand = [&](const Tensor& x) {
    return as_type(program, x, dtype == DType::float16 ? stash : dtype);
  };
  const Tensor offsets = mul(program, operand(counts), operand(node.input(2)));
  return as_type(program, add(program, operand(node.input(0)), offsets), dtype);
}

Tensor fresh_seed(Node& node, Program& program) {
  const auto next = std::make_shared<ops::NextSeed>();
  if (node.serves_one_run()) return graph::apply(program, next, {filled(node.graph(), DType::uint64, {}, 0)});
  const Tensor last = graph::placed_variable(node.graph(), DType::uint64, {});
  Tensor seed = graph::apply(program, next, {last});
  copy(program, seed, last);
  return seed;
}

/// Each element is a hash of its position, by SplitMix64, made normal by Box and Muller's method.
Tensor normal_noise(Node& node, Program& program, DType dtype, const Extents& extents) {
  dtype = node.element_type("dtype", dtype);
  const Tensor like = expand(filled(node.graph(), DType::uint64, {}, 0), extents);
  Tensor bits = fresh_seed(node, program);
  std::uint64_t stride = 0x9E3779B97F4A7C15;
  for (int axis = like.rank() - 1; axis >= 0; stride *= like.dim(axis--)) {
    const Tensor positions = as_type(program, positions_along(program, like, axis), DType::uint64);
    bits = add(program, bits, on_axis(mul(program, positions, stride), axis, like.rank()));
  }
  const auto mixed = [&](const Tensor& x, int shift) {
    return bitwise_xor(program, x, shift_right(program, x, shift));
  };
  bits = mul(program, mixed(bits, 30), std::uint64_t{0xBF58476D1CE4E5B9});
  bits = mixed(mul(program, mixed(bits, 27), std::uint64_t{0x94D049BB133111EB}), 31);

  const DType wide = dtype == DType::float64 ? dtype : DType::float32;
  const auto uniform = [&](const Tensor& half) {  // from just above 0 to 1
    return mul(program, add(program, cast(program, cast(program, half, DType::uint32), wide), 1), 0x1p-32);
  };
  const Tensor radius =
      sqrt(program, mul(program, log(program, uniform(shift_right(program, bits, 32))), -2));
  const Tensor normal = mul(program, radius, cos(program, mul(program, uniform(bits), 2 * std::numbers::pi)));
  return as_type(program, add(program, mul(program, normal, node.real("scale", 1)), node.real("mean", 0)),
                 dtype);
}

Tensor random_normal(Node& node, Program& program) {
  return normal_noise(node, program, DType::float32, graph::to_extents(node.get<Shape>("shape")));
}

Tensor random_normal_like(Node& node, Program& program) {
  return normal_noise(node, program, node.input(0).dtype(), extents_of(node.input(0)));
}

}  // namespace

Operators constant_operators() {
  return {
      {"Constant", constant},          {"ConstantOfShape", constant_of_shape, kOpen, {0}},
      {"RandomNormal", random_normal}, {"RandomNormalLike", random_normal_like, kOpen},
      {"Range", range, kOpen},         {"Shape", shape, kOpen},
      {"Size", size, kOpen},
  };
}

}  // namespace plait::nn::onnx
