#pragma once

#include <string>

#include "runtime/backend.hpp"

namespace plait::cpu {

/// SIMD kernels for the best instruction set that this processor has.
class Backend final : public runtime::Backend {
 public:
  passes::Target target(Math math) const override;
  void lower(const ir::Instr& instr, runtime::PlanBuilder& builder) override;
};

/// The name of the instruction set in use, such as "AVX2".
std::string instruction_set();

}  // namespace plait::cpu
