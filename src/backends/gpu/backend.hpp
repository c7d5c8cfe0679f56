#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "backends/gpu/lowering/merging.hpp"
#include "backends/gpu/runtime/work.hpp"
#include "runtime/backend.hpp"

namespace plait::gpu {

/// Lowers instructions to kernels for CUDA and OpenCL. An instruction that has no kernel runs on the cpu back
/// end, between transfers.
class Backend final : public runtime::Backend {
 public:
  Backend(Device& device, const Options& options);

  passes::Target target(Math math) const override;
  void lower(const ir::Instr& instr, runtime::PlanBuilder& builder) override;
  void finish(runtime::Plan& plan) override;

 private:
  void add_steps(const ir::Instr& instr, runtime::PlanBuilder& builder);
  void compile_kernels(const runtime::Plan& plan);
  void upload_constants(const runtime::Plan& plan);
  void count_tables(runtime::Plan& plan) const;
  void report_host_work() const;

  std::shared_ptr<DevicePlan> work_ = std::make_shared<DevicePlan>();
  LaunchMerger merger_{*work_};
  std::size_t max_memory_;
  std::vector<std::size_t> host_steps_;
  std::map<std::string, int> host_work_;  // counts the instructions left to the host, by kind
};

}  // namespace plait::gpu
