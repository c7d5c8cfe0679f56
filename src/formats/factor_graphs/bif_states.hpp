// The names of states in BIF. Most writers do not quote them, even if they hold spaces or commas, as "very
// low" and "(40,90]" do.
#pragma once

#include <functional>
#include <set>
#include <string_view>
#include <vector>

#include "base/name_map.hpp"

namespace plait::formats {

/// Joins `words`, which lie in order in one text, into `count` names. If no way of
/// separating names gives that many, it returns the likeliest names.
std::vector<std::string_view> join_state_names(const std::vector<std::string_view>& words,
                                               std::int64_t count);

/// The states of one variable.
class StateNames {
 public:
  /// Returns false if a state has that name already.
  bool add(std::string_view name);
  /// Returns null if no state has that name.
  const std::int32_t* find(std::string_view name) const { return numbers_.find(name); }
  /// The longest name that `label`, the rest of a row's list of parents' states, begins with. Empty if none.
  std::string_view at_start_of(std::string_view label) const;

 private:
  NameMap<std::string_view, std::int32_t> numbers_;
  std::set<std::size_t, std::greater<>> lengths_;
};

}  // namespace plait::formats
