#include <algorithm>

#include "plait/experimental/ir.hpp"

namespace plait::ir {

template <class Base, class Derived>
Derived& Module::adopt(std::vector<std::unique_ptr<Base>>& pool, std::unique_ptr<Derived> entity) {
  Derived& adopted = *entity;
  adopted.id_ = next_id_++;
  pool.push_back(std::move(entity));
  return adopted;
}

void Module::attach(Instr& instr, const std::vector<Object*>& operands, const std::vector<Object*>& results) {
  instr.operands_.resize(operands.size());
  instr.results_.resize(results.size());
  for (std::size_t i = 0; i < operands.size(); ++i) instr.set_operand(i, operands[i]);
  for (std::size_t i = 0; i < results.size(); ++i) instr.set_result(i, results[i]);
}

Block& Module::create_block() { return adopt(blocks_, std::make_unique<Block>()); }

Bag& Module::create_bag(Bag::Kind kind, DType dtype, std::int64_t size) {
  return adopt(bags_, std::make_unique<Bag>(kind, dtype, size));
}

Bag& Module::create_constant(Array value) { return adopt(bags_, std::make_unique<Bag>(std::move(value))); }

Object& Module::create_object(Bag& bag, Layout layout) {
  Object& object = adopt(objects_, std::unique_ptr<Object>(new Object));
  object.reset(bag, std::move(layout));
  return object;
}

Object& Module::create_temporary(DType dtype, Layout layout) {
  Bag& bag = create_bag(Bag::Kind::temporary, dtype, layout.size());
  return create_object(bag, std::move(layout));
}

Eval& Module::create_eval(std::shared_ptr<const Op> op, const std::vector<Object*>& operands,
                          const std::vector<Object*>& results) {
  Eval& eval = adopt(instrs_, std::make_unique<Eval>(std::move(op)));
  attach(eval, operands, results);
  return eval;
}

Copy& Module::create_copy(Object& from, Object& into) {
  Copy& copy = adopt(instrs_, std::make_unique<Copy>());
  attach(copy, {&from}, {&into});
  return copy;
}

Shuffle& Module::create_shuffle() { return adopt(instrs_, std::make_unique<Shuffle>()); }

void Module::add_input(std::string name, Object& object) {
  object.is_port_ = true;
  inputs_.push_back({std::move(name), &object});
}

void Module::add_output(std::string name, Object& object) {
  object.is_port_ = true;
  outputs_.push_back({std::move(name), &object});
}

std::vector<Bag*> Module::bags() const {
  std::vector<Bag*> bags;
  bags.reserve(bags_.size());
  for (const auto& bag : bags_) bags.push_back(bag.get());
  return bags;
}

std::vector<Instr*> Module::instructions() const {
  std::vector<Instr*> instructions;
  for (const Block* block = head(); block != nullptr; block = block->next()) {
    for (Instr* instr = block->head(); instr != nullptr; instr = instr->next()) instructions.push_back(instr);
  }
  return instructions;
}

void Module::collect_garbage() {
  for (const auto& instr : instrs_) {
    if (instr->parent() == nullptr || instr->parent()->parent() == nullptr) instr->erase();
  }
  std::erase_if(instrs_, [](const auto& instr) { return instr->parent() == nullptr; });
  std::erase_if(objects_, [](const auto& object) { return !object->is_used(); });
  std::erase_if(bags_, [](const auto& bag) { return bag->objects().empty() && !bag->is_used_directly(); });
}

}  // namespace plait::ir
