// The plans of one model, and the engines that run them.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "base/mutex.hpp"
#include "graph/engine_pool.hpp"

namespace plait::nn {

/// A network compiled for one set of input shapes. Any number of threads may use it at once.
class CompiledNetwork {
 public:
  /// `built_in` holds the inputs that decide a shape, which `engine` has as constants.
  CompiledNetwork(Engine engine, NamedArrays built_in)
      : engines_(std::move(engine)), built_in_(std::move(built_in)) {}

  // `inputs` must have all the network's inputs, with their declared types.
  bool fits(const NamedArrays& inputs) const;
  NamedArrays run(NamedArrays inputs);

  Engine new_engine() const { return engines_.prototype().clone(); }

  /// Of each of its engines.
  std::size_t arena_bytes() const;

 private:
  graph::EnginePool engines_;
  NamedArrays built_in_;
};

class PlanCache {
 public:
  using Entry = std::shared_ptr<CompiledNetwork>;

  /// The entry that fits `inputs`, from `compile` if there is none. Callers that find theirs never wait for
  /// another's compilation.
  Entry get(const NamedArrays& inputs, const std::function<Entry()>& compile);

 private:
  Entry find(const NamedArrays& inputs);
  /// Takes out those that are past the limits.
  std::list<Entry> evict();

  Mutex compiling_;
  Mutex mutex_;
  std::list<Entry> entries_;  // the most recently used first
};

}  // namespace plait::nn
