#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/weak_cache.hpp"
#include "plait/array.hpp"

namespace plait::ir {

/// The elements of a constant Bag. A folded one is lazy: it is computed when it is first read, and then lets
/// go of its sources. So few intermediates exist at once, and none if a plan finds its packed weights in a
/// cache.
class Constant {
 public:
  using Sources = std::vector<std::shared_ptr<Constant>>;
  using Compute = std::function<Array(const Sources&)>;

  /// Up to this size, equal elements give equal keys, since such constants are often made anew for each plan.
  /// Larger ones belong to the model, and are known by their address.
  static constexpr std::size_t kLargestKeyedByValue = 16 << 10;

  explicit Constant(Array value) : value_(std::move(value)) {}
  /// `recipe` must describe `compute` fully.
  Constant(std::string_view recipe, Sources sources, Compute compute);

  const Array& value();

  /// The length of the longest chain of computations that `value` has yet to make.
  int depth() const { return depth_; }

  /// Identifies the elements without computing them.
  const CacheKey& key();
  /// Identifies what the method that `recipe` describes derives from `sources`, without computing them.
  static CacheKey key_of(std::string_view recipe, const Sources& sources);

 private:
  Array value_;
  std::optional<CacheKey> key_;
  Sources sources_;
  Compute compute_;  // empty once there is a value
  int depth_ = 0;
};

}  // namespace plait::ir
