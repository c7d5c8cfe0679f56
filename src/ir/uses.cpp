// The links between Bags, Objects and instructions, each kept right at both ends.
#include <algorithm>

#include "plait/experimental/ir.hpp"

namespace plait::ir {
namespace {

/// Points `slot`, a field of `user`, at `target`, and updates the use lists of the old and new targets.
template <class Target, class User>
void relink(Target*& slot, Target* target, UseList<User> Target::*list, std::type_identity_t<User>* user) {
  if (target != nullptr) (target->*list).insert(user);  // first, since it alone can fail
  if (slot != nullptr) (slot->*list).erase((slot->*list).find(user));
  slot = target;
}

template <class Uses>
std::vector<Instr*> distinct_users(const UseList<Instr>& direct, const UseList<Object>& objects, Uses uses) {
  std::vector<Instr*> users(direct.begin(), direct.end());
  for (const Object* object : objects) {
    users.insert(users.end(), (object->*uses)().begin(), (object->*uses)().end());
  }
  std::ranges::sort(users, ById());
  users.erase(std::unique(users.begin(), users.end()), users.end());
  return users;
}

std::vector<Bag*> bags_of(const std::vector<Object*>& objects, std::vector<Bag*> direct) {
  std::erase(direct, nullptr);
  for (const Object* object : objects) {
    if (object != nullptr) direct.push_back(&object->bag());
  }
  return direct;
}

std::size_t position_of(const Bag* bag, const std::vector<Bag*>& bags) {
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
  for (Object* object : UseList<Object>(objects_)) object->reset(other, object->layout());
}

void Bag::replace_with(Bag& other) {
  replace_all_deps_with(other);
  for (Instr* reader : UseList<Instr>(direct_readers_)) {
    reader->set_direct_read(position_of(this, reader->direct_reads()), &other);
  }
  for (Instr* writer : UseList<Instr>(direct_writers_)) {
    writer->set_direct_write(position_of(this, writer->direct_writes()), &other);
  }
}

void Object::reset(Bag& bag, Layout layout) {
  relink(bag_, &bag, &Bag::objects_, this);
  layout_ = std::move(layout);
}

Object::~Object() { relink<Bag>(bag_, nullptr, &Bag::objects_, this); }

void Instr::set_operand(std::size_t index, Object* object) {
  relink(operands_.at(index), object, &Object::readers_, this);
}

void Instr::set_result(std::size_t index, Object* object) {
  relink(results_.at(index), object, &Object::writers_, this);
}

void Instr::set_direct_read(std::size_t index, Bag* bag) {
  relink(direct_reads_.at(index), bag, &Bag::direct_readers_, this);
}

void Instr::set_direct_write(std::size_t index, Bag* bag) {
  relink(direct_writes_.at(index), bag, &Bag::direct_writers_, this);
}

std::vector<Bag*> Instr::reads() const { return bags_of(operands_, direct_reads_); }
std::vector<Bag*> Instr::writes() const { return bags_of(results_, direct_writes_); }

void Instr::erase() {
  for (std::size_t i = 0; i < operands_.size(); ++i) set_operand(i, nullptr);
  for (std::size_t i = 0; i < results_.size(); ++i) set_result(i, nullptr);
  for (std::size_t i = 0; i < direct_reads_.size(); ++i) set_direct_read(i, nullptr);
  for (std::size_t i = 0; i < direct_writes_.size(); ++i) set_direct_write(i, nullptr);
  if (parent() != nullptr) parent()->remove(*this);
}

bool Eval::can_write_over(const Bag& bag, std::size_t result, const Layout& layout) const {
  for (std::size_t slot = 0; slot < operands().size(); ++slot) {
    if (&operand(slot).bag() != &bag) continue;
    if (operand(slot).layout() != layout || !op_->can_overwrite(slot, result)) return false;
  }
  return true;
}

std::vector<Type> Eval::operand_types() const {
  std::vector<Type> types;
  for (const Object* operand : operands()) types.push_back(operand->type());
  return types;
}

}  // namespace plait::ir
