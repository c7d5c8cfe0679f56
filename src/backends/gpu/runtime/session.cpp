#include "backends/gpu/runtime/session.hpp"

#include <algorithm>

#include "backends/gpu/runtime/device.hpp"

namespace plait::gpu {
namespace {

using runtime::Address;

/// Returns enough bytes for a run to wait only once, up to a cap, since pinned memory is scarce.
std::size_t bytes_to_stage(const runtime::Plan& plan, const DevicePlan& work) {
  constexpr std::size_t kMost = 16 << 20;
  std::size_t bytes = align(Workspace::kControlBytes) + kAlignment;
  for (std::size_t port = 0; port < plan.inputs.size() + plan.outputs.size(); ++port)
    bytes += align(bytes_of_port(plan, port));
  const bool has_host_work = std::ranges::any_of(
      work.steps, [](const Work& step) { return std::holds_alternative<HostWork>(step); });
  return std::min(bytes + (has_host_work ? 2 * plan.bag_bytes : 0), kMost);
}

}  // namespace

Session::Session(const runtime::Plan& plan, const DevicePlan& work, Workspace& workspace)
    : plan_(&plan),
      work_(&work),
      workspace_(&workspace),
      staging_bytes_(bytes_to_stage(plan, work)),
      state_(work.device->driver().allocate(plan.state_bytes)),
      regions_(Address::kFirstPort + plan.inputs.size() + plan.outputs.size()),
      residents_(plan.inputs.size() + plan.outputs.size()),
      host_ports_(residents_.size()) {
  place(Address::kState, state_);
  for (const auto& constant : work.constants) regions_.push_back({{constant.get()}});
}

void Session::begin(Channel& channel) {
  channel_ = &channel;
  const std::size_t temporaries = plan_->bag_bytes - plan_->state_bytes;
  const auto& arena = workspace_->memory_for(Address::kArena, temporaries + plan_->scratch_bytes);
  place(Address::kArena, arena);
  place(Address::kScratch, arena, temporaries);
  if (has_state_) return;

  if (plan_->state_bytes > 0) queue().zero({state_.get()}, plan_->state_bytes);
  Batch initializers;
  for (const Launch& launch : work_->initializers) bind(launch, 0, initializers.calls.emplace_back());
  queue().run(initializers);
  has_state_ = true;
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

std::span<const runtime::PortMemory> Session::host_ports(std::span<const runtime::PortMemory> ports) {
  for (std::size_t port = 0; port < ports.size(); ++port) {
    Resident& resident = residents_[port];
    const runtime::AddressSpace* space = ports[port].space;
    resident.is_given = space != nullptr;
    host_ports_[port] = ports[port];
    if (space == nullptr) continue;
    if (space != work_->device->driver().address_space()) runtime::refuse_elsewhere(*space);
    if (resident.on_host == nullptr) resident.on_host = reserve_pages(bytes_of_port(*plan_, port));
    host_ports_[port] = {resident.on_host.get()};
  }
  return host_ports_;
}

/// A graph holds addresses, and callers bring new ones. So a small array is copied to or from the Workspace,
/// as is any that kernels could not take as it is.
void Session::take_resident(std::size_t port, const runtime::PortMemory& given) {
  constexpr std::size_t kCopiedInALaunch = 1 << 20;  // about what a device copies while the host launches
  constexpr std::size_t kDeviceAlignment = 256;
  Resident& resident = residents_[port];
  const std::uint32_t number = Address::kFirstPort + port;
  const std::size_t bytes = bytes_of_port(*plan_, port);
  resident.is_in_place = given.bytes == bytes &&
                         bytes + kCopiedInALaunch > kCopiedInALaunch * work_->steps.size() &&
                         reinterpret_cast<std::uintptr_t>(given.data) % kDeviceAlignment == 0;
  if (resident.is_in_place) {
    if (resident.view == nullptr || resident.address != given.data)
      resident.view = work_->device->driver().view(given.data, bytes);
    resident.address = given.data;
    return place(number, resident.view);
  }
  place(number, workspace_->memory_for(number, bytes));
  if (port >= plan_->inputs.size()) return;
  const Memory* memory = regions_[number].start.memory;
  if (given.bytes > 0) queue().upload(given.data, {memory}, given.bytes);
  if (given.bytes < bytes)
    queue().zero({memory, static_cast<std::int64_t>(given.bytes)}, bytes - given.bytes);
}

void Session::take_ports(const CommandList& list, std::span<const runtime::PortMemory> ports) {
  using Use = runtime::Mirror::Use;
  Driver& driver = work_->device->driver();
  if (std::ranges::any_of(residents_, &Resident::is_given)) queue().await_imports();
  for (std::size_t port = 0; port < ports.size(); ++port) {
    runtime::Mirror* const mirror = ports[port].mirror;
    const std::uint32_t number = Address::kFirstPort + port;
    const bool is_input = port < plan_->inputs.size();
    const bool is_used_on_host = list.host_regions.contains(number);
    if (is_resident(port)) {
      if (is_used_on_host || list.device_regions.contains(number)) take_resident(port, ports[port]);
      continue;
    }
    if (mirror != nullptr && is_input && is_used_on_host) mirror->use_on_host(Use::read);
    if (!list.device_regions.contains(number)) continue;

    const std::size_t bytes = bytes_of_port(*plan_, port);
    const std::shared_ptr<Memory> memory = mirror != nullptr
                                               ? mirror->use_on(driver, is_input ? Use::read : Use::write)
                                               : workspace_->memory_for(number, bytes);
    place(number, memory);
    if (mirror != nullptr && is_input && plan_->inputs[port].is_updated) mirror->use_on(driver, Use::write);
    if (mirror != nullptr) held_ports_.push_back(memory);
    if (mirror == nullptr && is_input) staging().upload(ports[port].data, regions_[number].start, bytes);
  }
}

void Session::return_ports(const CommandList& list, std::span<const runtime::PortMemory> ports) {
  for (std::size_t port = plan_->inputs.size(); port < ports.size(); ++port) {
    const std::uint32_t number = Address::kFirstPort + port;
    if (ports[port].mirror != nullptr || !list.device_regions.contains(number)) continue;
    const std::size_t bytes = bytes_of_port(*plan_, port);
    if (!is_resident(port)) {
      staging().download(regions_[number].start, ports[port].data, bytes);
    } else if (!residents_[port].is_in_place && bytes > 0) {
      queue().download(regions_[number].start, ports[port].data, bytes);
    }
  }
}

Batch& Session::batch_of(DeviceSteps& steps) const {
  const auto has_changed = [&](std::uint32_t region) { return regions_[region].changed_at > steps.bound_at; };
  Batch& batch = steps.batch;
  if (steps.bound_at != changes_ && (steps.bound_at < 0 || std::ranges::any_of(steps.regions, has_changed))) {
    batch.calls.resize(steps.members.size());
    for (std::size_t i = 0; i < batch.calls.size(); ++i) bind(steps.members[i], batch.calls[i]);
    batch.recordings.clear();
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
    bind(send != nullptr ? send->launch.value() : std::get<Launch>(work), step, call);
  }
}

}  // namespace plait::gpu
