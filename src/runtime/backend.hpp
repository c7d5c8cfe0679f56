#pragma once

#include <memory>

#include "passes/passes.hpp"
#include "runtime/plan_builder.hpp"

namespace plait::runtime {

/// Turns instructions into steps for one device.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual passes::Target target(Math math) const = 0;
  /// Must take every valid instruction, in any layout. At least one result has elements.
  virtual void lower(const ir::Instr& instr, PlanBuilder& builder) const = 0;
};

/// Adds a step that runs the reference loop of `instr` on one thread.
void lower_to_reference(const ir::Instr& instr, PlanBuilder& builder);

/// Runs the passes on `module`, and lowers what they leave.
std::shared_ptr<const Plan> compile(ir::Module& module, const Backend& backend, Options options,
                                    ConstantCache& cache);

}  // namespace plait::runtime
