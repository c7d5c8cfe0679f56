#pragma once

#include "runtime/backend.hpp"
#include "runtime/plain_steps.hpp"

namespace plait::reference {

/// Runs the program as it was written, in the ops' own loops. It defines what is right.
class Backend final : public runtime::Backend {
 public:
  passes::Target target(Math math) const override { return {.optimize = false, .math = math}; }

  void lower(const ir::Instr& instr, runtime::PlanBuilder& builder) override {
    runtime::lower_plainly(instr, builder, 1);
  }
};

}  // namespace plait::reference
