#include "ops/norm.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"

namespace plait::ops {

Fields Norm::fields() const {
  return {{"axis", form_.axis}, {"epsilon", form_.epsilon}, {"scale", form_.scale}, {"bias", form_.bias}};
}

std::vector<Type> Norm::infer(Types operands) const {
  expect_operands(name(), operands, form_.bias_slot() + (form_.bias ? 1 : 0));
  expect_same_dtype(name(), operands);
  expect_wide_float(name(), operands[0]);
  const Shape& shape = operands[0].shape;
  const Shape line = {shape[normalize_axis(form_.axis, shape.size())]};
  for (const Type& vector : operands.subspan(1)) {
    if (vector.shape != line) fail("{} needs a scale and bias of {}, not {}", name(), line, vector.shape);
  }
  return {operands[0]};
}

double Norm::flops(Types operands) const {
  const std::size_t each = (form_.centers ? 4 : 2) + operands.size();
  return static_cast<double>(each) * static_cast<double>(element_count(operands[0].shape));
}

void Norm::evaluate(Views operands, Views results) const {
  const int axis = form_.axis;
  const std::int64_t length = results[0].layout->shape[axis];
  visit_wide_float(operands[0].dtype, [&]<class T>() {
    for_each_line(results[0].layout->shape, axis, [&](Index index) {
      const auto average = [&](const auto& term) {
        double sum = 0;
        for (index[axis] = 0; index[axis] < length; ++index[axis]) sum += term(get<T>(operands[0], index));
        return sum / static_cast<double>(length);
      };
      const double mean = form_.centers ? average([](double x) { return x; }) : 0;
      const double variance = average([&](double x) { return (x - mean) * (x - mean); });
      for (index[axis] = 0; index[axis] < length; ++index[axis]) {
        double y = (get<T>(operands[0], index) - mean) / std::sqrt(variance + form_.epsilon);
        if (form_.scale) y *= get<T>(operands[Form::kScaleSlot], {index[axis]});
        if (form_.bias) y += get<T>(operands[form_.bias_slot()], {index[axis]});
        put<T>(results[0], index, y);
      }
    });
  });
}

void Norm::decompose(const Primitives& p, std::span<ir::Object* const> operands) const {
  const Shape& shape = operands[0]->shape();
  const auto mean_of = [&](ir::Object& x) -> ir::Object& {
    return p.map(Function::div, p.reduce(Reduce::Kind::sum, x, form_.axis),
                 static_cast<double>(shape[form_.axis]));
  };
  const auto along_lines = [&](const ir::Object& vector) {
    ir::Layout layout{shape, Shape(shape.size()), vector.layout().offset};
    layout.strides[form_.axis] = vector.layout().strides[0];
    return &p.view(vector, layout);
  };

  ir::Object* y = operands[0];
  if (form_.centers) y = &p.map(Function::sub, {y, &mean_of(*y)});
  ir::Object& variance = p.map(Function::add, mean_of(p.map(Function::mul, {y, y})), form_.epsilon);
  y = &p.map(Function::div, {y, &p.map(Function::sqrt, {&variance})});
  if (form_.scale) y = &p.map(Function::mul, {y, along_lines(*operands[Form::kScaleSlot])});
  if (form_.bias) p.map(Function::add, {y, along_lines(*operands[form_.bias_slot()])});
}

}  // namespace plait::ops
