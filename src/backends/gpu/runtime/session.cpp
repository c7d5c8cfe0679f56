#include "backends/gpu/runtime/session.hpp"

#include <algorithm>

#include "backends/gpu/runtime/device.hpp"
#include "base/shape.hpp"

namespace plait::gpu {
namespace {

using runtime::Address;

std::size_t bytes_of(const runtime::Plan::Port& port) {
  return element_count(port.type.shape) * size_of(port.type.dtype);
}

/// Returns enough bytes for a run to wait only once, up to a cap, since pinned memory is scarce.
std::size_t staging_bytes(const runtime::Plan& plan, const DevicePlan& work) {
  constexpr std::size_t kMost = 16 << 20;
  std::size_t bytes = align(Workspace::kControlBytes) + kAlignment;
  for (const auto* ports : {&plan.inputs, &plan.outputs}) {
    for (const runtime::Plan::Port& port : *ports) bytes += align(bytes_of(port));
  }
  const bool has_host_work = std::ranges::any_of(
      work.steps, [](const Work& step) { return std::holds_alternative<HostWork>(step); });
  return std::min(bytes + (has_host_work ? 2 * plan.bag_bytes : 0), kMost);
}

}  // namespace

Session::Session(const runtime::Plan& plan, const DevicePlan& work, Workspace& workspace)
    : plan_(&plan),
      work_(&work),
      workspace_(&workspace),
      staging_bytes_(staging_bytes(plan, work)),
      state_(work.device->driver().allocate(plan.state_bytes)),
      regions_(Address::kFirstPort + plan.inputs.size() + plan.outputs.size()) {
  place(Address::kState, state_);
  enter_workspace();
  for (const auto& constant : work.constants) regions_.push_back({{constant.get()}});

  if (plan.state_bytes > 0) queue().zero({state_.get()}, plan.state_bytes);
  Batch initializers;
  for (const Launch& launch : work.initializers) bind(launch, 0, initializers.calls.emplace_back());
  queue().run(initializers);
}

void Session::enter_workspace() {
  workspace_->reserve_staging(staging_bytes_);
  const std::size_t temporaries = plan_->bag_bytes - plan_->state_bytes;
  const auto& arena = workspace_->memory_for(Address::kArena, temporaries + plan_->scratch_bytes);
  place(Address::kArena, arena);
  place(Address::kScratch, arena, temporaries);
}

void Session::place(std::uint32_t region, const std::shared_ptr<Memory>& memory, std::size_t offset) {
  if (regions_[region].bound.lock() != memory)
    regions_[region] = {{memory.get(), static_cast<std::int64_t>(offset)}, memory, ++changes_};
}

Location Session::locate(const Pointer& pointer) const {
  Location location = pointer.table ? Location{pointer.table.get()} : regions_[pointer.address.region].start;
  location.offset += static_cast<std::int64_t>(pointer.address.offset);
  return location;
}

void Session::take_ports(const CommandList& list, std::span<const runtime::PortMemory> ports) {
  using Use = runtime::Mirror::Use;
  Driver& driver = work_->device->driver();
  for (std::size_t port = 0; port < ports.size(); ++port) {
    const auto [host, mirror] = ports[port];
    const std::uint32_t number = Address::kFirstPort + port;
    const bool is_input = port < plan_->inputs.size();
    if (mirror != nullptr && is_input && list.host_regions.contains(number)) mirror->use_on_host(Use::read);
    if (!list.device_regions.contains(number)) continue;

    const std::size_t bytes =
        bytes_of(is_input ? plan_->inputs[port] : plan_->outputs[port - plan_->inputs.size()]);
    const std::shared_ptr<Memory> memory = mirror != nullptr
                                               ? mirror->use_on(driver, is_input ? Use::read : Use::write)
                                               : workspace_->memory_for(number, bytes);
    place(number, memory);
    if (mirror != nullptr && is_input && plan_->inputs[port].is_updated) mirror->use_on(driver, Use::write);
    if (mirror != nullptr) held_ports_.push_back(memory);
    if (mirror == nullptr && is_input) staging().upload(host, regions_[number].start, bytes);
  }
}

void Session::return_ports(const CommandList& list, std::span<const runtime::PortMemory> ports) {
  for (std::size_t port = plan_->inputs.size(); port < ports.size(); ++port) {
    const std::uint32_t number = Address::kFirstPort + port;
    if (ports[port].mirror != nullptr || !list.device_regions.contains(number)) continue;
    staging().download(regions_[number].start, ports[port].host,
                       bytes_of(plan_->outputs[port - plan_->inputs.size()]));
  }
}

Batch& Session::batch_of(DeviceSteps& steps) const {
  const auto has_changed = [&](std::uint32_t region) { return regions_[region].changed_at > steps.bound_at; };
  Batch& batch = steps.batch;
  if (steps.bound_at != changes_ && (steps.bound_at < 0 || std::ranges::any_of(steps.regions, has_changed))) {
    batch.calls.resize(steps.members.size());
    for (std::size_t i = 0; i < batch.calls.size(); ++i) bind(steps.members[i], batch.calls[i]);
    batch.runs = 0;
    batch.recording = nullptr;
  }
  steps.bound_at = changes_;
  return batch;
}

void Session::bind(const Launch& launch, std::size_t step, Call& call) const {
  auto& [function, groups, group_size, pointers, words] = std::get<KernelCall>(call);
  function = launch.function.get();
  groups = launch.groups;
  group_size = launch.group_size;
  pointers = {control().memory};
  words = {static_cast<std::int64_t>(step)};
  for (const Pointer& pointer : launch.pointers) {
    const Location location = locate(pointer);
    pointers.push_back(location.memory);
    words.push_back(location.offset);
  }
  words.insert(words.end(), launch.words.begin(), launch.words.end());
}

void Session::bind(const DeviceSteps::Member& member, Call& call) const {
  if (const auto* exit = std::get_if<runtime::Break>(&member)) {
    Launch halt = work_->halt_if;
    halt.pointers = {exit->predicate.address};
    halt.words = {exit->when ? 1 : 0};
    return bind(halt, 0, call);
  }
  const std::size_t step = std::get<std::size_t>(member);
  const Work& work = work_->steps[step];
  if (const auto* gemm = std::get_if<Gemm>(&work)) {
    call = GemmCall{gemm->shape, locate(gemm->a), locate(gemm->b), locate(gemm->c)};
  } else {
    const auto* send = std::get_if<BufferedSend>(&work);
    bind(send != nullptr ? send->launch : std::get<Launch>(work), step, call);
  }
}

}  // namespace plait::gpu
