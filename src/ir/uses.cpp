// The links between Bags, Objects and instructions, each kept right at both ends.
#include <algorithm>

#include "plait/experimental/ir.hpp"

namespace plait::ir {
namespace {

/// Points `slot`, a field of `user`, at `target`, and updates the use lists of the old and new targets.
template <class Target, class User>
void relink(Target*& slot, Target* target, UseList<User> Target::*list, std::type_identity_t<User>* user) {
  if (slot != nullptr) (slot->*list).erase((slot->*list).find(user));
  slot = target;
  if (slot != nullptr) (slot->*list).insert(user);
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

std::vector<Bag*> bags_of(const std::vector<Object*>& objects) {
  std::vector<Bag*> bags;
  for (const Object* object : objects) {
    if (object != nullptr) bags.push_back(&object->bag());
  }
  return bags;
}

std::vector<Bag*> if_attached(Bag* bag) { return bag != nullptr ? std::vector{bag} : std::vector<Bag*>{}; }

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
  for (Instr* reader : UseList<Instr>(direct_readers_)) reader->as<Shuffle>()->set_from(&other);
  for (Instr* writer : UseList<Instr>(direct_writers_)) writer->as<Shuffle>()->set_into(&other);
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

std::vector<Bag*> Instr::reads() const { return bags_of(operands_); }
std::vector<Bag*> Instr::writes() const { return bags_of(results_); }

void Instr::erase() {
  for (std::size_t i = 0; i < operands_.size(); ++i) set_operand(i, nullptr);
  for (std::size_t i = 0; i < results_.size(); ++i) set_result(i, nullptr);
  if (parent() != nullptr) parent()->remove(*this);
}

std::vector<Type> Eval::operand_types() const {
  std::vector<Type> types;
  for (const Object* operand : operands()) types.push_back(operand->type());
  return types;
}

void Shuffle::set_from(Bag* bag) { relink(from_, bag, &Bag::direct_readers_, this); }
void Shuffle::set_into(Bag* bag) { relink(into_, bag, &Bag::direct_writers_, this); }

std::vector<Bag*> Shuffle::reads() const { return if_attached(from_); }
std::vector<Bag*> Shuffle::writes() const { return if_attached(into_); }

void Shuffle::erase() {
  set_from(nullptr);
  set_into(nullptr);
  Instr::erase();
}

}  // namespace plait::ir
