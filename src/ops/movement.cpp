#include "ops/movement.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "ops/function.hpp"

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

ir::Layout Gather::spread(const ir::Layout& indices, const Shape& shape) const {
  if (indices.rank() > 1) return indices;
  ir::Layout each{shape, Shape(shape.size()), indices.offset};
  each.strides[axis_] = indices.strides[0];
  return each;
}

std::vector<Type> Gather::infer(Types operands) const {
  expect_operands(name(), operands, 2);
  Type result = operands[0];
  const Shape& indices = operands[1].shape;
  const int axis = normalize_axis(axis_, result.shape.size());
  const bool is_vector = indices.size() == 1;
  if (is_vector || indices.size() == result.shape.size()) result.shape[axis] = indices[is_vector ? 0 : axis];
  if (operands[1].dtype != DType::int64 || (!is_vector && indices != result.shape)) {
    fail("gather needs a vector of int64 indices, or one for each element, not {} {}", operands[1].dtype,
         indices);
  }
  return {result};
}

Reach Gather::reach(Types operands, std::size_t operand, int axis) const {
  if (operand == 0) return axis == axis_ ? Reach() : Reach::aligned(axis);
  return Reach::aligned(operands[1].shape.size() == 1 ? axis_ : axis);
}

void Gather::evaluate(Views operands, Views results) const {
  const ir::Layout& from = *operands[0].layout;
  const ir::Layout& into = *results[0].layout;
  const auto bytes = static_cast<std::int64_t>(size_of(results[0].dtype));
  const bool is_vector = operands[1].layout->rank() == 1;
  const auto copy_from = [&](const Index& index, int axis, std::int64_t count) {
    Index source = index;
    const auto given = get<std::int64_t>(operands[1], is_vector ? Index{index[axis_]} : index);
    source[axis_] = position("gather", given, from.shape[axis_]);
    copy_line(bytes, operands[0].data + from.at(source) * bytes, from.strides[axis],
              results[0].data + into.at(index) * bytes, into.strides[axis], count);
  };
  const int last = into.rank() - 1;
  if (axis_ == last || !is_vector || into.size() == 0)
    return for_each_index(into.shape, [&](const Index& index) { copy_from(index, last, 1); });
  for_each_line(into.shape, last, [&](const Index& index) { copy_from(index, last, into.shape[last]); });
}

}  // namespace plait::ops
