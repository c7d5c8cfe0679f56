#pragma once

#include <mutex>
#include <vector>

#include "base/mutex.hpp"
#include "plait/engine.hpp"

namespace plait::graph {

/// A compiled program that any number of threads may run at once, each in an Engine of its own.
class EnginePool {
 public:
  explicit EnginePool(Engine prototype) : prototype_(std::move(prototype)) {}

  /// It never runs, so its arena is never touched.
  const Engine& prototype() const { return prototype_; }

  /// Calls `work` with an idle Engine, as its last user left it. If `work` throws, the Engine is dropped.
  template <class Work>
  auto with_engine(const Work& work) {
    Engine engine = take();
    if constexpr (std::is_void_v<decltype(work(engine))>) {
      work(engine);
      give_back(std::move(engine));
    } else {
      auto result = work(engine);
      give_back(std::move(engine));
      return result;
    }
  }

 private:
  Engine take() {
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      Engine engine = std::move(idle_.back());
      idle_.pop_back();
      return engine;
    }
    return prototype_.clone();
  }

  void give_back(Engine engine) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(engine));
  }

  Engine prototype_;
  Mutex mutex_;
  std::vector<Engine> idle_;
};

}  // namespace plait::graph
