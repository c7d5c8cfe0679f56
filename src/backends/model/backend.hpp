#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "backends/cpu/backend.hpp"
#include "backends/model/summary.hpp"

namespace plait::model {

/// Computes on the cpu, and works out what the same steps would cost on the Module's tile machine.
class Backend final : public runtime::Backend {
 public:
  passes::Target target(Math math) const override { return {.math = math, .keeps_variables = true}; }
  void begin(const ir::Module& module) override;
  void lower(const ir::Instr& instr, runtime::PlanBuilder& builder) override;
  void finish(runtime::Plan& plan) override;

 private:
  /// Consecutive tiles that each compute for as long in one run of a step.
  struct Work {
    std::size_t step;
    std::size_t first_tile;
    std::size_t tiles;
    std::int64_t cycles;
  };

  void place(const ir::Bag& bag, const std::string& name);
  void place(const ir::Execute& execute);

  cpu::Backend cpu_;
  TileProfile profile_;
  Census census_;
  std::vector<Work> work_;
  std::vector<ir::Stream> streams_;
  std::vector<std::size_t> first_steps_;                      // for each profiled step, its first in the Plan
  std::vector<std::map<std::string, std::size_t>> holdings_;  // each tile's bytes, by variable
  std::vector<std::size_t> buffer_bytes_;                     // each tile's need in its most demanding step
  std::set<std::size_t> placed_;                              // Bags, by id
};

}  // namespace plait::model
