#include <algorithm>

#include "plait/experimental/ir.hpp"

namespace plait::ir {
namespace {

void list_instructions(const Block& block, std::vector<Instr*>& list) {
  for (Instr* instr = block.head(); instr != nullptr; instr = instr->next()) {
    list.push_back(instr);
    for (const Block* inner : instr->blocks()) list_instructions(*inner, list);
  }
}

bool is_in_program(const Instr& instr) {
  const Block* block = instr.parent();
  while (block != nullptr && block->owner() != nullptr) block = block->owner()->parent();
  return block != nullptr && block->parent() != nullptr;
}

}  // namespace

std::vector<Instr*> Block::instructions() const {
  std::vector<Instr*> instructions;
  list_instructions(*this, instructions);
  return instructions;
}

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

void Module::attach_directly(Instr& instr, const std::vector<Bag*>& reads, const std::vector<Bag*>& writes) {
  instr.direct_reads_.resize(reads.size());
  instr.direct_writes_.resize(writes.size());
  for (std::size_t i = 0; i < reads.size(); ++i) instr.set_direct_read(i, reads[i]);
  for (std::size_t i = 0; i < writes.size(); ++i) instr.set_direct_write(i, writes[i]);
}

void Module::add_blocks(Instr& instr, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) instr.blocks_.emplace_back(&create_block())->owner_ = &instr;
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

Shuffle& Module::create_shuffle() {
  Shuffle& shuffle = adopt(instrs_, std::make_unique<Shuffle>());
  attach_directly(shuffle, {nullptr}, {nullptr});
  return shuffle;
}

Execute& Module::create_execute(std::shared_ptr<const VertexSet> vertices, const std::vector<Bag*>& reads,
                                const std::vector<Bag*>& writes) {
  Execute& execute = adopt(instrs_, std::make_unique<Execute>(std::move(vertices)));
  attach_directly(execute, reads, writes);
  return execute;
}

Transfer& Module::create_transfer(std::size_t stream, Object& tensor) {
  const bool incoming = streams.at(stream).is_incoming();
  Transfer& transfer = adopt(instrs_, std::make_unique<Transfer>());
  transfer.stream = stream;
  incoming ? attach(transfer, {}, {&tensor}) : attach(transfer, {&tensor}, {});
  return transfer;
}

Loop& Module::create_loop(std::optional<std::int64_t> count) {
  Loop& loop = adopt(instrs_, std::make_unique<Loop>());
  loop.count = count;
  add_blocks(loop, 1);
  return loop;
}

Switch& Module::create_switch(Object& selector, std::vector<std::int64_t> cases) {
  Switch& branch = adopt(instrs_, std::make_unique<Switch>());
  attach(branch, {&selector}, {});
  add_blocks(branch, cases.size() + 1);
  branch.cases = std::move(cases);
  return branch;
}

Break& Module::create_break(Object& predicate, bool when) {
  Break& exit = adopt(instrs_, std::make_unique<Break>());
  attach(exit, {&predicate}, {});
  exit.when = when;
  return exit;
}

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
    list_instructions(*block, instructions);
  }
  return instructions;
}

void Module::collect_garbage() {
  for (const auto& instr : instrs_) {
    if (!is_in_program(*instr)) instr->erase();
  }
  std::erase_if(blocks_, [](const auto& block) {
    return block->owner() != nullptr && block->owner()->parent() == nullptr;
  });
  std::erase_if(instrs_, [](const auto& instr) { return instr->parent() == nullptr; });
  std::erase_if(objects_, [](const auto& object) { return !object->is_used(); });
  std::erase_if(bags_, [](const auto& bag) { return bag->objects().empty() && !bag->is_used_directly(); });
}

}  // namespace plait::ir
