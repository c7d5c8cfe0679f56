#include <algorithm>

#include "ir/constant.hpp"
#include "plait/experimental/ir.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, bytes)
#endif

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

void* Entity::operator new(std::size_t bytes, std::pmr::memory_resource& memory) {
  return memory.allocate(bytes, alignof(Entity));
}

// NOLINTNEXTLINE(misc-new-delete-overloads): the only `new` takes the memory too
void Entity::operator delete([[maybe_unused]] void* entity, [[maybe_unused]] std::size_t bytes) {
  ASAN_POISON_MEMORY_REGION(entity, bytes);
}

Bag::Bag(Array value) : Bag(Kind::constant, value.dtype(), value.size()) {
  constant_ = std::make_shared<Constant>(std::move(value));
}

const Array& Bag::value() const {
  static const Array kNone;
  return constant_ != nullptr ? constant_->value() : kNone;
}

std::vector<Instr*> Block::instructions() const {
  std::vector<Instr*> instructions;
  list_instructions(*this, instructions);
  return instructions;
}

template <class Derived, class Base, class... Arguments>
Derived& Module::create(Pool<Base>& pool, Arguments&&... arguments) {
  std::unique_ptr<Derived> entity(new (pool.memory) Derived(std::forward<Arguments>(arguments)...));
  static_assert(alignof(Derived) == alignof(Entity));
  Derived& created = *entity;
  created.id_ = next_id_++;
  pool.entities.push_back(std::move(entity));
  return created;
}

template <class Target>
Instr::Slots<Target> Module::create_slots(Instr& instr, std::size_t count) {
  if (count == 0) return {};
  std::pmr::polymorphic_allocator<> allocator(&slots_);
  const Instr::Slots<Target> slots{{allocator.allocate_object<Target*>(count), count},
                                   allocator.allocate_object<Use<Instr>>(count)};
  std::uninitialized_fill_n(slots.targets.data(), count, nullptr);
  std::uninitialized_fill_n(slots.uses, count, Use<Instr>{{}, &instr});
  return slots;
}

void Module::attach(Instr& instr, const std::vector<Object*>& operands, const std::vector<Object*>& results) {
  instr.operands_ = create_slots<Object>(instr, operands.size());
  instr.results_ = create_slots<Object>(instr, results.size());
  for (std::size_t i = 0; i < operands.size(); ++i) instr.set_operand(i, operands[i]);
  for (std::size_t i = 0; i < results.size(); ++i) instr.set_result(i, results[i]);
}

void Module::attach_directly(Instr& instr, const std::vector<Bag*>& reads, const std::vector<Bag*>& writes) {
  instr.direct_reads_ = create_slots<Bag>(instr, reads.size());
  instr.direct_writes_ = create_slots<Bag>(instr, writes.size());
  for (std::size_t i = 0; i < reads.size(); ++i) instr.set_direct_read(i, reads[i]);
  for (std::size_t i = 0; i < writes.size(); ++i) instr.set_direct_write(i, writes[i]);
}

void Module::add_blocks(Instr& instr, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) instr.blocks_.emplace_back(&create_block())->owner_ = &instr;
}

Block& Module::create_block() { return create<Block>(blocks_); }

Bag& Module::create_bag(Bag::Kind kind, DType dtype, std::int64_t size) {
  return create<Bag>(bags_, kind, dtype, size);
}

Bag& Module::create_constant(Array value) { return create<Bag>(bags_, std::move(value)); }

Object& Module::create_object(Bag& bag, Layout layout) {
  auto& object = create<Object>(objects_);
  object.reset(bag, std::move(layout));
  return object;
}

Object& Module::create_temporary(DType dtype, Layout layout) {
  Bag& bag = create_bag(Bag::Kind::temporary, dtype, layout.size());
  return create_object(bag, std::move(layout));
}

Eval& Module::create_eval(std::shared_ptr<const Op> op, const std::vector<Object*>& operands,
                          const std::vector<Object*>& results) {
  auto& eval = create<Eval>(instrs_, std::move(op));
  attach(eval, operands, results);
  return eval;
}

Copy& Module::create_copy(Object& from, Object& into) {
  auto& copy = create<Copy>(instrs_);
  attach(copy, {&from}, {&into});
  return copy;
}

Shuffle& Module::create_shuffle() {
  auto& shuffle = create<Shuffle>(instrs_);
  attach_directly(shuffle, {nullptr}, {nullptr});
  return shuffle;
}

Execute& Module::create_execute(std::shared_ptr<const VertexSet> vertices, const std::vector<Bag*>& reads,
                                const std::vector<Bag*>& writes) {
  auto& execute = create<Execute>(instrs_, std::move(vertices));
  attach_directly(execute, reads, writes);
  return execute;
}

Transfer& Module::create_transfer(std::size_t stream, Object& tensor) {
  const bool incoming = streams.at(stream).is_incoming();
  auto& transfer = create<Transfer>(instrs_);
  transfer.stream = stream;
  if (incoming) {
    attach(transfer, {}, {&tensor});
  } else {
    attach(transfer, {&tensor}, {});
  }
  return transfer;
}

Loop& Module::create_loop(std::optional<std::int64_t> count) {
  auto& loop = create<Loop>(instrs_);
  loop.count = count;
  add_blocks(loop, 1);
  return loop;
}

Switch& Module::create_switch(Object& selector, std::vector<std::int64_t> cases) {
  auto& branch = create<Switch>(instrs_);
  attach(branch, {&selector}, {});
  add_blocks(branch, cases.size() + 1);
  branch.cases = std::move(cases);
  return branch;
}

Break& Module::create_break(Object& predicate, bool when) {
  auto& exit = create<Break>(instrs_);
  attach(exit, {&predicate}, {});
  exit.when = when;
  return exit;
}

void Module::add_input(std::string name, Object& object) {
  object.is_port_ = true;
  inputs_.push_back({std::move(name), &object});
}

void Module::add_output(std::string name, Object& object, std::vector<int> open_axes) {
  object.is_port_ = true;
  outputs_.push_back({std::move(name), &object, std::move(open_axes)});
}

std::vector<Bag*> Module::bags() const {
  std::vector<Bag*> bags;
  bags.reserve(bags_.entities.size());
  for (const auto& bag : bags_.entities) bags.push_back(bag.get());
  return bags;
}

std::vector<Instr*> Module::instructions() const {
  std::vector<Instr*> instructions;
  instructions.reserve(instrs_.entities.size());
  for (const Block* block = head(); block != nullptr; block = block->next()) {
    list_instructions(*block, instructions);
  }
  return instructions;
}

void Module::collect_garbage() {
  bool has_dead = false;
  for (const auto& instr : instrs_.entities) {
    if (is_in_program(*instr)) continue;
    instr->erase();
    has_dead = true;
  }
  if (has_dead) {
    std::erase_if(blocks_.entities, [](const auto& block) {
      return block->owner() != nullptr && block->owner()->parent() == nullptr;
    });
    std::erase_if(instrs_.entities, [](const auto& instr) { return instr->parent() == nullptr; });
  }
  std::erase_if(objects_.entities, [](const auto& object) { return !object->is_used(); });
  std::erase_if(bags_.entities,
                [](const auto& bag) { return bag->objects().empty() && !bag->is_used_directly(); });
}

}  // namespace plait::ir
