#include "passes/plan_memory.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "ir/table.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

/// Best-fit allocation of offsets in an arena that grows as needed.
class Arena {
 public:
  std::size_t take(std::size_t bytes) {
    if (bytes == 0) return 0;
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(holes_.find(offset));
      if (size > bytes) add(offset + bytes, size - bytes);
      return offset;
    }
    if (bytes > kLargest - top_)
      fail("the program needs more than {} of memory, past any limit", format_bytes(kLargest));
    return std::exchange(top_, top_ + bytes);
  }

  void give_back(std::size_t offset, std::size_t bytes) {
    if (bytes == 0) return;
    if (const auto after = holes_.find(offset + bytes); after != holes_.end()) bytes += remove(after);
    if (auto before = holes_.lower_bound(offset); before != holes_.begin()) {
      if (--before; before->first + before->second == offset) {
        offset = before->first;
        bytes += remove(before);
      }
    }
    if (offset + bytes == top_) {
      top_ = offset;
    } else {
      add(offset, bytes);
    }
  }

 private:
  using Holes = std::map<std::size_t, std::size_t>;  // offset to size
  static constexpr std::size_t kLargest = std::size_t{1} << 60;

  void add(std::size_t offset, std::size_t size) {
    holes_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  std::size_t remove(Holes::iterator hole) {
    const auto [offset, size] = *hole;
    by_size_.erase({size, offset});
    holes_.erase(hole);
    return size;
  }

  Holes holes_;
  std::set<std::pair<std::size_t, std::size_t>> by_size_;
  std::size_t top_ = 0;
};

std::vector<ir::Bag*> transients_of(const ir::Instr& instr) {
  std::vector<ir::Bag*> bags = instr.reads();
  std::ranges::copy(instr.writes(), std::back_inserter(bags));
  std::erase_if(bags, [](const ir::Bag* bag) { return !is_transient(*bag); });
  return bags;
}

/// Whether `born`, which `instr` writes, may have the memory of `bag`, which it reads for the last time.
bool can_inherit(const ir::Instr& instr, const ir::Bag& born, const ir::Bag& bag) {
  const auto* eval = instr.as<ir::Eval>();
  if (eval == nullptr || born.kind() != Kind::temporary || bag.dtype() != born.dtype() ||
      bag.size() != born.size())
    return false;
  const std::vector<ir::Bag*> written = instr.writes();
  if (std::ranges::count(written, &bag) > 0) return false;
  const auto slot =
      std::ranges::find(instr.results(), &born, [](const ir::Object* result) { return &result->bag(); });
  return eval->can_write_over(bag, slot - instr.results().begin(), (*slot)->layout());
}

class Planner {
 public:
  Planner(const ir::Module& module, bool in_place) : in_place_(in_place) {
    const std::vector<ir::Bag*> bags = module.bags();
    for (ir::Bag* bag : bags) {
      if (bag->kind() == Kind::state && !bag->is_external)
        bag->set_arena_offset(arena_.take(align(bag->size_bytes())));
    }
    ir::Table<const ir::Instr*> last_user = last_users(module);
    for (const ir::Bag* bag : std::views::reverse(bags)) {
      if (const ir::Instr* last = last_user[*bag])
        next_to_die_[*bag] = std::exchange(first_to_die_[*last], bag);
    }
  }

  void place(const ir::Block& block) {
    for (const ir::Instr* instr = block.head(); instr != nullptr; instr = instr->next()) {
      std::vector<const ir::Bag*> dying;
      for (const ir::Bag* bag = first_to_die_[*instr]; bag != nullptr; bag = next_to_die_[*bag])
        dying.push_back(bag);
      for (ir::Bag* born : instr->writes()) {
        if (!is_transient(*born) || born->arena_offset()) continue;
        const auto donor = std::ranges::find_if(
            dying, [&](const ir::Bag* bag) { return in_place_ && can_inherit(*instr, *born, *bag); });
        born->set_arena_offset(donor != dying.end() ? *(*donor)->arena_offset()
                                                    : arena_.take(align(born->size_bytes())));
        if (donor != dying.end()) dying.erase(donor);
      }
      for (const ir::Block* inner : instr->blocks()) place(*inner);
      for (const ir::Bag* bag : dying) arena_.give_back(*bag->arena_offset(), align(bag->size_bytes()));
    }
  }

 private:
  bool in_place_;
  Arena arena_;
  // For each instruction, a list of the Bags that it is the last to use.
  ir::Table<const ir::Bag*> first_to_die_;
  ir::Table<const ir::Bag*> next_to_die_;
};

}  // namespace

ir::Table<const ir::Instr*> last_users(const ir::Module& module) {
  ir::Table<const ir::Instr*> last_user;
  for (const ir::Instr* instr : module.instructions()) {
    for (ir::Bag* bag : transients_of(*instr)) {
      const ir::Instr*& last = last_user[*bag];
      const ir::Block* home = (last != nullptr ? last : instr)->parent();
      for (last = instr; last->parent() != home;) last = last->parent()->owner();
    }
  }
  return last_user;
}

void plan_memory(ir::Module& module, const Target& target) {
  Planner planner(module, target.optimize);
  for (const ir::Block* program = module.head(); program != nullptr; program = program->next())
    planner.place(*program);
}

}  // namespace plait::passes
