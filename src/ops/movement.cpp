#include "ops/movement.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"

namespace plait::ops {

std::vector<ir::Layout> Concat::places(const ir::Instr& instr) const {
  std::vector<ir::Layout> places;
  std::int64_t begin = 0;
  for (const ir::Object* part : instr.operands()) {
    places.push_back(instr.result().layout().slice(axis_, begin, part->shape()[axis_]));
    begin += part->shape()[axis_];
  }
  return places;
}

std::string Concat::attributes() const { return fmt::format("axis={}", axis_); }

std::vector<Type> Concat::infer(Types operands) const {
  if (operands.empty()) fail("concat needs at least one tensor");
  expect_same_dtype(name(), operands);
  Type result = operands[0];
  normalize_axis(axis_, result.shape.size());
  for (const Type& part : operands.subspan(1)) {
    Shape others = part.shape;
    if (others.size() == result.shape.size()) others[axis_] = result.shape[axis_];
    if (others != result.shape) {
      fail("concat along axis {} needs the other extents to agree, but got {} and {}", axis_,
           operands[0].shape, part.shape);
    }
    result.shape[axis_] += part.shape[axis_];
    element_count(result.shape);
  }
  return {result};
}

void Concat::evaluate(Views operands, Views results) const {
  std::int64_t begin = 0;
  for (const HostView& part : operands) {
    copy(part, results[0], begin * results[0].layout->strides[axis_]);
    begin += part.layout->shape[axis_];
  }
}

void Gather::refuse(std::int64_t index, std::int64_t extent) {
  fail("gather: index {} is out of range for an axis of extent {}", index, extent);
}

std::string Gather::attributes() const { return fmt::format("axis={}", axis_); }

std::vector<Type> Gather::infer(Types operands) const {
  expect_operands(name(), operands, 2);
  if (operands[1].dtype != DType::int64 || operands[1].shape.size() != 1) {
    fail("gather needs a vector of int64 indices, not {} {}", operands[1].dtype, operands[1].shape);
  }
  Type result = operands[0];
  result.shape[normalize_axis(axis_, result.shape.size())] = operands[1].shape[0];
  return {result};
}

void Gather::evaluate(Views operands, Views results) const {
  visit_dtype(results[0].dtype, [&]<class T>() {
    for_each_index(results[0].layout->shape, [&](const Index& index) {
      Index source = index;
      source[axis_] =
          position(get<std::int64_t>(operands[1], {index[axis_]}), operands[0].layout->shape[axis_]);
      put<T>(results[0], index, get<T>(operands[0], source));
    });
  });
}

}  // namespace plait::ops
