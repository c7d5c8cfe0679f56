#pragma once

#include <map>
#include <mutex>

#include "base/mutex.hpp"
#include "nn/onnx/stage.hpp"

namespace plait::nn::onnx {

/// Runs the steps that a network's first plan could not hold, since their shapes follow from the data.
///
/// It goes a step at a time. A cheap one is interpreted by the reference loops, so that a new number of
/// detections compiles nothing. A costly one starts a Stage, which is kept for the next time that its shapes
/// come up. The choice rests on shapes alone, so results do not depend on what ran before.
/// Any number of threads may use it at once.
class Host {
 public:
  using NodeList = std::vector<const ScheduledNode*>;

  explicit Host(const Schedule& schedule) : schedule_(&schedule) {}

  /// Runs `steps` of `subgraph`. `slots` must hold all that they read, except the subgraph's initializers.
  void run(const ScheduledGraph& subgraph, const NodeList& steps, SlotValues& slots,
           const Compiler& compiler);

 private:
  class Run;

  /// Some steps of a subgraph. What depends only on constants is worked out the first time that they run.
  struct Route {
    Mutex preparing;
    bool is_prepared = false;
    NodeList constant_steps;
    NodeList steps;
    std::vector<Slot> outputs;
    std::map<Slot, std::shared_ptr<const Computed>> constants;  // that `steps` read, or that are outputs
  };

  Route& route_for(const ScheduledGraph& subgraph, const NodeList& steps);

  const Schedule* schedule_;
  Mutex mutex_;
  std::map<const ScheduledGraph*, std::map<NodeList, Route>> routes_;
};

}  // namespace plait::nn::onnx
