#include "ops/fused.hpp"

#include <numeric>

#include "ops/elementwise.hpp"

namespace plait::ops {
namespace {

void decompose_softmax(const Primitives& p, ir::Object& x, int axis) {
  ir::Object& shifted = p.map(Function::sub, {&x, &p.reduce(Reduce::Kind::max, x, axis)});
  ir::Object& powers = p.map(Function::exp, {&shifted});
  p.map(Function::div, {&powers, &p.reduce(Reduce::Kind::sum, powers, axis)});
}

}  // namespace

ir::Object& Primitives::apply(const std::shared_ptr<const ir::Op>& op,
                              const std::vector<ir::Object*>& operands) const {
  std::vector<Type> types(operands.size());
  std::ranges::transform(operands, types.begin(), &ir::Object::type);
  const Type type = op->infer(types).front();
  ir::Object& result = module_->create_temporary(type.dtype, ir::Layout::row_major(type.shape));
  ir::Eval& eval = module_->create_eval(op, operands, {&result});
  eval.label = position_->label;
  position_->parent()->insert(position_, eval);
  return view(result, result.layout());
}

ir::Object& Primitives::map(Function function, const std::vector<ir::Object*>& operands) const {
  std::vector<ir::Object*> spread;
  std::vector<DType> dtypes;
  for (const ir::Object* operand : operands) {
    spread.push_back(&view(*operand, operand->layout().broadcast_to(operands[0]->shape())));
    dtypes.push_back(operand->dtype());
  }
  return apply(std::make_shared<Elementwise>(function, result_dtype(function, dtypes)), spread);
}

ir::Object& Primitives::map(Function function, ir::Object& x, double number) const {
  return map(function, {&x, &constant(x.dtype(), number)});
}

ir::Object& Primitives::reduce(Reduce::Kind kind, ir::Object& x, int axis) const {
  return apply(std::make_shared<Reduce>(kind, axis), {&x});
}

ir::Object& Primitives::softmax(ir::Object& x, int axis) const {
  return apply(std::make_shared<Softmax>(axis), {&x});
}

ir::Object& Primitives::copy(ir::Object& x) const {
  ir::Object& result = module_->create_temporary(x.dtype(), ir::Layout::row_major(x.shape()));
  ir::Copy& copy = module_->create_copy(x, result);
  copy.label = position_->label;
  position_->parent()->insert(position_, copy);
  return view(result, result.layout());
}

ir::Object& Primitives::positions(const Shape& shape, int axis) const {
  const Array table = Array::uninitialized(DType::int64, {shape[axis]});
  const std::span values = table.mutable_values<std::int64_t>();
  std::iota(values.begin(), values.end(), 0);
  ir::Layout layout{shape, Shape(shape.size())};
  layout.strides[axis] = 1;
  return module_->create_object(module_->create_constant(table), layout);
}

ir::Object& Primitives::constant(DType dtype, double number) const {
  return module_->create_object(module_->create_constant(plait::to_array(dtype, {}, std::vector{number})),
                                {});
}

ir::Object& Primitives::view(const ir::Object& x, ir::Layout layout) const {
  return module_->create_object(x.bag(), std::move(layout));
}

bool is_fused(const ir::Instr& instr) {
  return op_of<Fused>(instr) != nullptr || op_of<Softmax>(instr) != nullptr;
}

void decompose(ir::Module& module, ir::Instr& instr) {
  const Primitives primitives(module, instr);
  if (const auto* softmax = op_of<Softmax>(instr)) {
    decompose_softmax(primitives, instr.operand(0), softmax->axis());
  } else {
    op_of<Fused>(instr)->decompose(primitives, instr.operands());
  }
  if (ir::Object& last = instr.prev()->result(); last.shape() != instr.result().shape())
    primitives.copy(primitives.view(last, last.layout().reshape(instr.result().shape()).value()));
  instr.prev()->set_result(0, &instr.result());
  instr.erase();
}

}  // namespace plait::ops
