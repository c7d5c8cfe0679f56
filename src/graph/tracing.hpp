// What a front end that traces functions, such as plait.jit, needs beyond the public interface.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plait/array.hpp"
#include "plait/graph.hpp"
#include "plait/options.hpp"

namespace plait::graph {

/// The plans of one function, within the bounds of a PlanCache. The caller knows which arguments each is for.
/// Any number of threads may use it at once.
class FunctionPlans {
 public:
  /// A plan that the cache may drop at any time.
  struct Plan {
    std::weak_ptr<void> entry;
  };

  explicit FunctionPlans(const Options& options);

  Plan compile(const Graph& graph, const Program& program) const;

  /// Takes the inputs and returns the outputs in the Graph's order, unless the plan has been dropped.
  /// The inputs must be aligned, and have the Graph's types and shapes.
  std::optional<std::vector<Array>> run(const Plan& plan, const std::vector<Array>& inputs) const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

/// Names the work that is added from now on, in profiles and messages.
void set_label(Graph& graph, const std::string& label);

/// Copies as if all the values were read before any variable is written, as in Python's `a, b = b, a`.
void copy_together(Program& program, std::vector<Tensor> values, const std::vector<Tensor>& variables);

/// The positions that int64 `indices` mean along an axis. One out of range is an error at run time.
Tensor positions_along(Program& program, const Tensor& indices, std::int64_t extent);

}  // namespace plait::graph
