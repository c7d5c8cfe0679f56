#pragma once

#include <vector>

#include "plait/experimental/ir.hpp"

namespace plait::ir {

/// Holds a T for each entity of a Module, at first the default. Entities that were made together are
/// neighbours here too, so a pass over a large program stays in the cache, as it would not in a hash table.
template <class T>
class Table {
 public:
  /// The reference lasts until the next call.
  T& operator[](const Entity& entity) {
    if (entity.id() >= values_.size()) values_.resize(entity.id() + 1);
    return values_[entity.id()];
  }

 private:
  std::vector<T> values_;
};

}  // namespace plait::ir
