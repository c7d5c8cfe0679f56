#pragma once

#include "runtime/backend.hpp"

namespace plait::reference {

/// Runs the program as it was written, in the ops' own loops. It defines what is right.
class Backend final : public runtime::Backend {
 public:
  passes::Target target(Math math) const override { return {.optimize = false, .math = math}; }

  void lower(const ir::Instr& instr, runtime::PlanBuilder& builder) const override {
    runtime::lower_to_reference(instr, builder);
  }
};

}  // namespace plait::reference
