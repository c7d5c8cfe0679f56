#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

namespace plait {

/// An insert-only hash map, keyed on the names in a file. It is two arrays, so it stays in the cache, where
/// the nodes of a standard map would lie scattered among all else that the reader makes.
///
/// `Name` is std::string or std::string_view. A pointer to a value lasts until the next `insert`.
template <class Name, class T>
class NameMap {
 public:
  /// The entries are in the order of insertion.
  const std::vector<std::pair<Name, T>>& entries() const { return entries_; }

  /// Returns null if the name is absent.
  const T* find(std::string_view name) const {
    const std::uint32_t number = slots_[slot_for(name, hash_of(name))].number;
    return number != 0 ? &entries_[number - 1].second : nullptr;
  }
  T* find(std::string_view name) { return const_cast<T*>(std::as_const(*this).find(name)); }

  /// Returns the name's value, and whether it is new. An old one is left as it is.
  std::pair<T*, bool> insert(std::string_view name, T value) {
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
    std::uint32_t number = 0;  ///< The index of its entry plus 1, or 0 if the slot is free.
  };

  static std::uint32_t hash_of(std::string_view name) { return std::hash<std::string_view>()(name); }

  /// Returns the slot that holds `name`, or else the free slot where it would go.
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

  std::vector<std::pair<Name, T>> entries_;
  std::vector<Slot> slots_ = std::vector<Slot>(8);  // a power of two, and at most half taken
};

}  // namespace plait
