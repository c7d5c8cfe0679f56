#include "ops/statistics.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "ops/movement.hpp"

namespace plait::ops {

std::vector<Type> Moments::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  expect_wide_float(name(), operands[0]);
  const Shape& shape = operands[0].shape;
  if (shape.size() != 3) fail("moments needs [batch, channels, pixels], not {}", shape);
  return {{operands[0].dtype, {shape[0], shape[1], 2}}};
}

double Moments::flops(Types operands) const {
  return 4 * static_cast<double>(element_count(operands[0].shape));
}

void Moments::evaluate(Views operands, Views results) const {
  const std::int64_t pixels = operands[0].layout->shape[2];
  visit_wide_float(results[0].dtype, [&]<class T>() {
    for_each_line(results[0].layout->shape, 2, [&](Index index) {
      const auto average = [&](const auto& term) {
        double sum = 0;
        for (index[2] = 0; index[2] < pixels; ++index[2]) sum += term(get<T>(operands[0], index));
        return sum / static_cast<double>(pixels);
      };
      const double mean = average([](double x) { return x; });
      const double variance = average([&](double x) { return (x - mean) * (x - mean); });
      put<T>(results[0], {index[0], index[1], 0}, mean);
      put<T>(results[0], {index[0], index[1], 1}, variance);
    });
  });
}

void Moments::decompose(const Primitives& p, std::span<ir::Object* const> operands) const {
  const auto mean_of = [&](ir::Object& x) -> ir::Object& {
    return p.map(Function::div, p.reduce(Reduce::Kind::sum, x, 2), static_cast<double>(x.shape()[2]));
  };
  ir::Object& mean = mean_of(*operands[0]);
  ir::Object& centred = p.map(Function::sub, {operands[0], &mean});
  p.apply(std::make_shared<Concat>(2), {&mean, &mean_of(p.map(Function::mul, {&centred, &centred}))});
}

std::vector<Type> LogSoftmax::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  expect_wide_float(name(), operands[0]);
  normalize_axis(axis_, operands[0].shape.size());
  return {operands[0]};
}

double LogSoftmax::flops(Types operands) const {
  return 5 * static_cast<double>(element_count(operands[0].shape));
}

void LogSoftmax::evaluate(Views operands, Views results) const {
  const std::int64_t length = results[0].layout->shape[axis_];
  visit_wide_float(results[0].dtype, [&]<class T>() {
    for_each_line(results[0].layout->shape, axis_, [&](Index index) {
      const auto each = [&](const auto& visit) {
        for (index[axis_] = 0; index[axis_] < length; ++index[axis_]) visit(get<T>(operands[0], index));
      };
      double peak = -HUGE_VAL;
      double sum = 0;
      each([&](double x) { peak = maximum(peak, x); });
      each([&](double x) { sum += std::exp(x - peak); });
      each([&, logarithm = std::log(sum)](double x) { put<T>(results[0], index, x - peak - logarithm); });
    });
  });
}

void LogSoftmax::decompose(const Primitives& p, std::span<ir::Object* const> operands) const {
  ir::Object& shifted =
      p.map(Function::sub, {operands[0], &p.reduce(Reduce::Kind::max, *operands[0], axis_)});
  ir::Object& sum = p.reduce(Reduce::Kind::sum, p.map(Function::exp, {&shifted}), axis_);
  p.map(Function::sub, {&shifted, &p.map(Function::log, {&sum})});
}

}  // namespace plait::ops
