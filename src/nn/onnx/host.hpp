#pragma once

#include <map>
#include <mutex>

#include "base/mutex.hpp"
#include "nn/onnx/stage.hpp"

namespace plait::nn::onnx {

/// Runs the steps that a network's first plan could not hold, since their shapes follow from the data.
///
/// It goes a step at a time. A light one is done on the spot by the reference loops, so that a new number of
/// detections compiles nothing. A heavy one starts a Stage, which is kept for the next time that its shapes
/// come up. The choice rests on shapes alone, so results do not depend on what ran before.
/// Any number of threads may use it at once.
class Host {
 public:
  using Steps = std::vector<const Step*>;

  explicit Host(const Schedule& schedule) : schedule_(&schedule) {}

  /// Runs `steps` of `block`. `frame` must hold all that they read, but for the block's initializers.
  void run(const Block& block, const Steps& steps, Frame& frame, const Compiler& compiler);

 private:
  class Run;

  /// Some steps of a block. What depends only on constants is worked out the first time that they run.
  struct Route {
    Mutex preparing;
    bool is_prepared = false;
    Steps constant_steps;
    Steps steps;
    std::vector<Slot> outputs;
    std::map<Slot, std::shared_ptr<const Computed>> constants;  // that `steps` read, or that are outputs
  };

  Route& route_for(const Block& block, const Steps& steps);

  const Schedule* schedule_;
  Mutex mutex_;
  std::map<const Block*, std::map<Steps, Route>> routes_;
};

}  // namespace plait::nn::onnx
