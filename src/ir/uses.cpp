// The links between Bags, Objects and instructions, each kept right at both ends.
#include <algorithm>

#include "plait/experimental/ir.hpp"

namespace plait::ir {
namespace {

/// Points `slot` at `target`, and moves its `use` from the old target's list to the new one's.
template <class Target, class User>
void relink(Target*& slot, Use<User>& use, Target* target, UseList<User> Target::*list) {
  if (slot == target) return;
  if (target != nullptr) {
    (target->*list).append(use);
  } else {
    (slot->*list).remove(use);
  }
  slot = target;
}

template <class Slots, class Target>
void relink(const Slots& slots, std::size_t index, Target* target, UseList<Instr> Target::*list) {
  Target*& slot = slots.at(index);
  relink(slot, slots.uses[index], target, list);
}

template <class Uses>
std::vector<Instr*> distinct_users(const UseList<Instr>& direct, const UseList<Object>& objects, Uses uses) {
  std::vector<Instr*> users = direct.snapshot();
  for (const Object* object : objects) {
    for (Instr* user : (object->*uses)()) users.push_back(user);
  }
  std::ranges::sort(users, ById());
  users.erase(std::unique(users.begin(), users.end()), users.end());
  return users;
}

std::vector<Bag*> bags_of(std::span<Object* const> objects, std::span<Bag* const> direct) {
  std::vector<Bag*> bags;
  bags.reserve(direct.size() + objects.size());
  std::ranges::remove_copy(direct, std::back_inserter(bags), nullptr);
  for (const Object* object : objects) {
    if (object != nullptr) bags.push_back(&object->bag());
  }
  return bags;
}

void add_length_bags(const Instr& instr, std::vector<Bag*>& bags) {
  for (const std::span<Object* const> objects : {instr.operands(), instr.results()}) {
    for (const Object* object : objects) {
      if (object == nullptr) continue;
      for (const Length& length : object->lengths)
        std::ranges::transform(length.terms, std::back_inserter(bags), &Length::Term::bag);
    }
  }
}

std::size_t position_of(const Bag* bag, std::span<Bag* const> bags) {
  return std::ranges::find(bags, bag) - bags.begin();
}

}  // namespace

std::vector<Instr*> Bag::readers() const {
  return distinct_users(direct_readers_, objects_, &Object::readers);
}
std::vector<Instr*> Bag::writers() const {
  return distinct_users(direct_writers_, objects_, &Object::writers);
}

void Bag::replace_all_deps_with(Bag& other) {
  for (Object* object : objects_.snapshot()) object->reset(other, object->layout());
}

void Bag::replace_with(Bag& other) {
  replace_all_deps_with(other);
  for (Instr* reader : direct_readers_.snapshot()) {
    reader->set_direct_read(position_of(this, reader->direct_reads()), &other);
  }
  for (Instr* writer : direct_writers_.snapshot()) {
    writer->set_direct_write(position_of(this, writer->direct_writes()), &other);
  }
}

void Object::reset(Bag& bag, Layout layout) {
  relink(bag_, use_of_bag_, &bag, &Bag::objects_);
  layout_ = std::move(layout);
}

Object::~Object() { relink<Bag>(bag_, use_of_bag_, nullptr, &Bag::objects_); }

void Instr::set_operand(std::size_t index, Object* object) {
  relink(operands_, index, object, &Object::readers_);
}

void Instr::set_result(std::size_t index, Object* object) {
  relink(results_, index, object, &Object::writers_);
}

void Instr::set_direct_read(std::size_t index, Bag* bag) {
  relink(direct_reads_, index, bag, &Bag::direct_readers_);
}

void Instr::set_direct_write(std::size_t index, Bag* bag) {
  relink(direct_writes_, index, bag, &Bag::direct_writers_);
}

std::vector<Bag*> Instr::reads() const {
  std::vector<Bag*> bags = bags_of(operands(), direct_reads());
  add_length_bags(*this, bags);
  return bags;
}

std::vector<Bag*> Instr::writes() const { return bags_of(results(), direct_writes()); }

void Instr::erase() {
  for (std::size_t i = 0; i < operands().size(); ++i) set_operand(i, nullptr);
  for (std::size_t i = 0; i < results().size(); ++i) set_result(i, nullptr);
  for (std::size_t i = 0; i < direct_reads().size(); ++i) set_direct_read(i, nullptr);
  for (std::size_t i = 0; i < direct_writes().size(); ++i) set_direct_write(i, nullptr);
  if (parent() != nullptr) parent()->remove(*this);
}

Eval::Eval(std::shared_ptr<const Op> op) : op_(std::move(op)), op_type_(&typeid(void)) {
  if (const Op* attached = op_.get()) op_type_ = &typeid(*attached);
}

bool Eval::can_write_over(const Bag& bag, std::size_t result, const Layout& layout) const {
  std::vector<Bag*> lengths;
  add_length_bags(*this, lengths);
  if (std::ranges::count(lengths, &bag) > 0) return false;
  for (std::size_t slot = 0; slot < operands().size(); ++slot) {
    if (&operand(slot).bag() != &bag) continue;
    const auto [first, last] = operand(slot).layout().bounds();
    if (const auto [begin, end] = layout.bounds(); last <= begin || end <= first) continue;
    if (operand(slot).layout() != layout || !op_->can_overwrite(slot, result)) return false;
  }
  return true;
}

std::vector<Type> Eval::operand_types() const {
  std::vector<Type> types;
  types.reserve(operands().size());
  for (const Object* operand : operands()) types.push_back(operand->type());
  return types;
}

}  // namespace plait::ir
