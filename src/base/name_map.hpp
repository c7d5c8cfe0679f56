#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

namespace plait {

/// A map from the names in a file, which only grows. It is two arrays, so it stays in the cache, where the
/// nodes of a standard map would lie scattered among all else that the reader makes.
///
/// `Name` is std::string or std::string_view. A pointer to a Value lasts until the next `insert`.
template <class Name, class Value>
class NameMap {
 public:
  /// In the order of insertion.
  const std::vector<std::pair<Name, Value>>& entries() const { return entries_; }

  /// Null if there is none.
  const Value* find(std::string_view name) const {
    const std::uint32_t number = slots_[slot_for(name, hash_of(name))].number;
    return number != 0 ? &entries_[number - 1].second : nullptr;
  }
  Value* find(std::string_view name) { return const_cast<Value*>(std::as_const(*this).find(name)); }

  /// Returns the name's Value, and whether it is new. An old one is left as it is.
  std::pair<Value*, bool> insert(std::string_view name, Value value) {
    if (2 * entries_.size() >= slots_.size()) grow();
    const std::uint32_t hash = hash_of(name);
    Slot& slot = slots_[slot_for(name, hash)];
    const bool is_new = slot.number == 0;
    if (is_new) {
      entries_.emplace_back(name, std::move(value));
      slot = {hash, static_cast<std::uint32_t>(entries_.size())};
    }
    return {&entries_[slot.number - 1].second, is_new};
  }

 private:
  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t number = 0;  ///< Of its entry, from 1; 0 if it is free.
  };

  static std::uint32_t hash_of(std::string_view name) { return std::hash<std::string_view>()(name); }

  /// The one that has `name`, or else where that would go.
  std::size_t slot_for(std::string_view name, std::uint32_t hash) const {
    for (std::size_t at = hash;; ++at) {
      at &= slots_.size() - 1;
      const Slot& slot = slots_[at];
      if (slot.number == 0 || (slot.hash == hash && entries_[slot.number - 1].first == name)) return at;
    }
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.number != 0) slots_[slot_for(entries_[slot.number - 1].first, slot.hash)] = slot;
    }
  }

  std::vector<std::pair<Name, Value>> entries_;
  std::vector<Slot> slots_ = std::vector<Slot>(8);  // a power of two, and at most half taken
};

}  // namespace plait
