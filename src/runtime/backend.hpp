#pragma once

#include <memory>

#include "passes/passes.hpp"
#include "runtime/plan_builder.hpp"

namespace plait::runtime {

/// Turns the instructions of one Module into steps for one device.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual passes::Target target(Math math) const = 0;

  /// Sees the Module as it was written, and may refuse it.
  virtual void begin(const ir::Module& /*module*/) {}
  /// Must take every valid instruction but control flow, in any layout. None has only empty results.
  virtual void lower(const ir::Instr& instr, PlanBuilder& builder) = 0;
  virtual void finish(Plan& /*plan*/) {}
};

/// Runs the passes on `module`, and lowers what they leave.
std::shared_ptr<const Plan> compile(ir::Module& module, Backend& backend, Options options,
                                    ConstantCache& cache);

}  // namespace plait::runtime
