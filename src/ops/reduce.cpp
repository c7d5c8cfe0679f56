#include "ops/reduce.hpp"

#include <functional>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "ops/function.hpp"

namespace plait::ops {
namespace {

/// The elements along one axis.
template <class T>
struct Line {
  Line(const HostView& view, const Index& first, int axis)
      : data(view.data),
        start(view.layout->at(first)),
        stride(view.layout->strides[axis]),
        length(view.layout->shape[axis]) {}

  T operator[](std::int64_t i) const { return load<T>(data, start + i * stride); }

  template <class Number, class Combine>
  Number fold(Number value, Combine combine) const {
    for (std::int64_t i = 0; i < length; ++i) value = combine(value, convert<Number>((*this)[i]));
    return value;
  }

  template <class Beats>
  std::int64_t find_best(Beats beats) const {
    std::int64_t best = 0;
    for (std::int64_t i = 1; i < length && !is_nan((*this)[best]); ++i) {
      if (beats((*this)[i], (*this)[best]) || is_nan((*this)[i])) best = i;
    }
    return best;
  }

  const std::byte* data;
  std::int64_t start;
  std::int64_t stride;
  std::int64_t length;
};

template <class T>
void reduce_line(Reduce::Kind kind, const Line<T>& line, const HostView& result, const Index& index) {
  const T top = std::is_same_v<T, bool> ? convert<T>(true) : convert<T>(HUGE_VAL);
  const T bottom = std::is_same_v<T, bool> ? convert<T>(false) : convert<T>(-HUGE_VAL);
  switch (kind) {
    case Reduce::Kind::sum: return put<T>(result, index, line.fold(Accumulator<T>{0}, std::plus()));
    case Reduce::Kind::product: return put<T>(result, index, line.fold(Accumulator<T>{1}, std::multiplies()));
    case Reduce::Kind::min: return put<T>(result, index, line.fold(top, minimum<T>));
    case Reduce::Kind::max: return put<T>(result, index, line.fold(bottom, maximum<T>));
    case Reduce::Kind::argmin: return put<std::int64_t>(result, index, line.find_best(std::less()));
    case Reduce::Kind::argmax: return put<std::int64_t>(result, index, line.find_best(std::greater()));
  }
}

}  // namespace

std::string Reduce::name() const {
  static constexpr std::array kNames = {"sum", "product", "min", "max", "argmin", "argmax"};
  return kNames.at(static_cast<std::size_t>(kind_));
}

std::vector<Type> Reduce::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  Type result = operands[0];
  std::int64_t& extent = result.shape[normalize_axis(axis_, result.shape.size())];
  if (finds_position() && extent == 0)
    fail("{} has no answer for the empty axis {} of {}", name(), axis_, result.shape);
  if (finds_position()) result.dtype = DType::int64;
  extent = 1;
  return {result};
}

double Reduce::flops(Types operands) const { return static_cast<double>(element_count(operands[0].shape)); }

double Reduce::identity(Kind kind, DType dtype) {
  if (kind == Kind::sum || kind == Kind::product) return kind == Kind::sum ? 0 : 1;
  if (kind == Kind::min || kind == Kind::argmin) return HUGE_VAL;
  return dtype == DType::boolean ? 0 : -HUGE_VAL;
}

Reach Reduce::reach(Types operands, std::size_t /*operand*/, int axis) const {
  return axis == axis_ ? Reach::padded(identity(kind_, operands[0].dtype)) : Reach::aligned(axis);
}

void Reduce::evaluate(Views operands, Views results) const {
  visit_dtype(operands[0].dtype, [&]<class T>() {
    for_each_index(results[0].layout->shape, [&](const Index& index) {
      reduce_line(kind_, Line<T>(operands[0], index, axis_), results[0], index);
    });
  });
}

std::vector<Type> Softmax::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  expect_wide_float(name(), operands[0]);
  normalize_axis(axis_, operands[0].shape.size());
  return {operands[0]};
}

double Softmax::flops(Types operands) const {
  return 5 * static_cast<double>(element_count(operands[0].shape));  // max, subtract, exp, sum, divide
}

void Softmax::evaluate(Views operands, Views results) const {
  visit_wide_float(operands[0].dtype, [&]<class T>() {
    for_each_line(results[0].layout->shape, axis_, [&](Index index) {
      const Line<T> line(operands[0], index, axis_);
      const auto peak = line.fold(-HUGE_VAL, maximum<double>);
      const auto total = line.fold(0.0, [&](double sum, double x) { return sum + std::exp(x - peak); });
      for (; index[axis_] < line.length; ++index[axis_]) {
        put<T>(results[0], index, std::exp(line[index[axis_]] - peak) / total);
      }
    });
  });
}

}  // namespace plait::ops
