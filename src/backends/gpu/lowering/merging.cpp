#include "backends/gpu/lowering/merging.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace plait::gpu {

Launch launch_for(const ir::Instr& instr, Launch launch) {
  const ir::Instr* owner = instr.parent()->owner();
  if (owner == nullptr || owner->as<ir::Loop>() == nullptr) launch.source.insert(0, "#define NEVER_HALTED\n");
  return launch;
}

void LaunchMerger::begin(const ir::Instr& instr) {
  if (instr.prev() != instr_) carrier_.reset();  // control flow lies between them
  instr_ = &instr;
}

void LaunchMerger::offer(Kernel kernel, std::int64_t groups) {
  const std::size_t step = plan_->steps.size() - 1;
  const bool follows_carrier = carrier_ && carrier_->end == step;
  carrier_ = {std::move(kernel), groups, step, step + 1, instr_, follows_carrier};
}

Kernel* LaunchMerger::carrier_for(std::size_t tensors) {
  // Groups cannot wait for each other, so only a single one is known to have finished.
  const bool can_carry = carrier_ && carrier_->end == plan_->steps.size() && carrier_->groups == 1 &&
                         carrier_->kernel.has_room_for(tensors);
  return can_carry ? &carrier_->kernel : nullptr;
}

void LaunchMerger::merged(const std::string& name) {
  plan_->steps[carrier_->step] = launch_for(*instr_, carrier_->kernel.launch(carrier_->groups));
  std::pair entry(carrier_->step, name);
  if (names_.empty() || names_.back() != entry) names_.push_back(std::move(entry));
}

bool LaunchMerger::can_read(const ir::Object& object, std::size_t next) const {
  return carrier_ && carrier_->end == next && carrier_->kernel.has_room_for(1) &&
         (carrier_->groups == 1 || std::ranges::count(carrier_->instr->writes(), &object.bag()) == 0);
}

void LaunchMerger::merge_send() {
  const std::size_t step = plan_->steps.size() - 1;
  auto* send = std::get_if<BufferedSend>(&plan_->steps[step]);
  // A CommandList leaves room for one send after each launch.
  if (send == nullptr || !can_read(instr_->operand(0), step) || carrier_->step + 1 != step) return;
  Kernel& kernel = carrier_->kernel;
  kernel.declare("GLOBAL const u8* sent").pass("sent", send->range.address);
  kernel.declare("i32 sent_bytes").pass("sent_bytes", static_cast<std::int64_t>(send->range.bytes));
  kernel.append("append_send(control, step_number + 1, sent, sent_bytes);");
  send->launch.reset();
  ++carrier_->end;
  merged("send");
}

void LaunchMerger::merge_break(runtime::PlanBuilder& builder) {
  const auto* exit = instr_->next() != nullptr ? instr_->next()->as<ir::Break>() : nullptr;
  if (exit == nullptr || !can_read(exit->operand(0), plan_->steps.size())) return;
  // Several groups heed Control::halt_seen instead, which a kernel just before them must keep up to date.
  if (carrier_->groups > 1 && !carrier_->follows_carrier) return;
  Kernel& kernel = carrier_->kernel;
  if (carrier_->groups > 1) kernel.define("HEEDS_HALT_SEEN", 1);
  kernel.declare("GLOBAL const u8* predicate").pass("predicate", builder.place(exit->operand(0)));
  kernel.append(fmt::format("if (*predicate {} 0) control->halted = 1;", exit->when ? "!=" : "=="));
  plan_->steps_that_halt.insert(plan_->steps.size() - 1);
  merged("break");
}

void LaunchMerger::rename_steps(runtime::Plan& plan) const {
  for (const auto& [step, name] : names_) plan.steps[step].kernel += " + " + name;
}

}  // namespace plait::gpu
