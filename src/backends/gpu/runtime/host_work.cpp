#include "backends/gpu/runtime/host_work.hpp"

#include "backends/cpu/backend.hpp"
#include "backends/gpu/codegen/kernel.hpp"
#include "ir/vertex_set.hpp"

namespace plait::gpu {
namespace {

Range range_of(const ir::Object& object, runtime::PlanBuilder& builder) {
  const auto [first, end] = object.layout().bounds();
  const runtime::Address bag = builder.address_of(object.bag());
  const std::size_t width = size_of(object.dtype());
  return {{bag.region, bag.offset + first * width}, (end - first) * width};
}

HostWork crossings_of(const ir::Instr& instr, runtime::PlanBuilder& builder) {
  // Vertices hold the host's pointers, so they stay on the host.
  const ir::Bag* own =
      instr.as<ir::Execute>() != nullptr ? instr.direct_reads()[ir::VertexSet::kOwnSlot] : nullptr;
  const auto crosses = [&](const ir::Bag& bag) {
    return &bag != own && bag.kind() != ir::Bag::Kind::constant;
  };
  const auto whole = [&](const ir::Bag& bag) { return Range{builder.address_of(bag), bag.size_bytes()}; };

  HostWork work;
  for (const ir::Object* operand : instr.operands()) {
    if (crosses(operand->bag())) work.before.push_back(range_of(*operand, builder));
  }
  for (const ir::Object* result : instr.results()) {
    work.after.push_back(range_of(*result, builder));
    if (!result->layout().is_dense()) work.before.push_back(work.after.back());  // to preserve its gaps
  }
  for (const ir::Bag* bag : instr.direct_reads()) {
    if (crosses(*bag)) work.before.push_back(whole(*bag));
  }
  for (const ir::Bag* bag : instr.direct_writes()) {
    if (!crosses(*bag)) continue;
    work.after.push_back(whole(*bag));
    if (std::ranges::count(instr.direct_reads(), bag) == 0) work.before.push_back(whole(*bag));
  }
  return work;
}

/// Whether `instr` sends a few bytes that only the device has.
bool can_buffer(const ir::Instr& instr, const HostWork& work) {
  return instr.as<ir::Transfer>() != nullptr && !instr.operands().empty() && work.before.size() == 1 &&
         work.before[0].address.region < runtime::Address::kFirstPort &&
         work.before[0].bytes <= Control::kLargestBufferedSend;
}

}  // namespace

void lower_on_host(const ir::Instr& instr, runtime::PlanBuilder& builder, DevicePlan& plan) {
  const std::size_t first = builder.step_count();
  cpu::Backend().lower(instr, builder);
  if (builder.step_count() == first) return;
  HostWork work = crossings_of(instr, builder);
  if (can_buffer(instr, work)) {
    const Range range = work.before[0];
    Kernel kernel("control.cl", "buffer_send");
    kernel.pass("data", range.address).pass("bytes", static_cast<std::int64_t>(range.bytes));
    plan.steps.emplace_back(BufferedSend{range, kernel.launch(1, 1)});
    return;
  }
  plan.steps.resize(builder.step_count(), HostWork());
  std::get<HostWork>(plan.steps[first]).before = std::move(work.before);
  std::get<HostWork>(plan.steps.back()).after = std::move(work.after);
}

}  // namespace plait::gpu
