#pragma once

#include <cstddef>
#include <functional>

#include "base/weak_cache.hpp"

namespace plait::runtime {

/// Lets the Plans of one model share what they derive from its constants, such as packed weights.
struct ConstantCache {
  WeakCache<std::byte> buffers;
  /// Whether Plans for other shapes are expected, which would want the same weights.
  bool expects_more_plans = false;
  /// Whether most runs will have a single row, so that reading the weights takes most of their time.
  bool generates_tokens = false;
  /// If set, it is called before a Plan makes a buffer, with the bytes of all that this Plan has had to make.
  std::function<void(std::size_t bytes)> make_room;
};

}  // namespace plait::runtime
