// What Python's `plait.matmul` runs on.
#pragma once

#include <memory>

#include "plait/array.hpp"
#include "plait/options.hpp"

namespace plait::graph {

/// Matrix products of arrays, each compiled when its shapes are first met. Copies share their plans, and any
/// number of threads may use them at once.
class Multiplier {
 public:
  struct Factor {
    const Array& stored;
    bool is_transposed = false;  ///< Whether the last two axes of `stored` are to be swapped.
  };

  explicit Multiplier(const Options& options = {});

  /// Multiplies by the rules of `matmul`.
  Array multiply(const Factor& a, const Factor& b) const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace plait::graph
