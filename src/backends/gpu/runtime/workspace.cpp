#include "backends/gpu/runtime/workspace.hpp"

#include "backends/gpu/runtime/device.hpp"
#include "base/shape.hpp"

namespace plait::gpu {

std::size_t bytes_of_port(const runtime::Plan& plan, std::size_t port) {
  const std::size_t inputs = plan.inputs.size();
  const ir::Type& type = (port < inputs ? plan.inputs[port] : plan.outputs[port - inputs]).type;
  return element_count(type.shape) * size_of(type.dtype);
}

Workspace& Workspace::of(runtime::Workspace& whole, Device& device) {
  // In a forked child the driver's threads are gone, and releasing anything would wait for them.
  const auto destroy = [](const Workspace* part) {
    if (!part->device_->is_inherited()) delete part;
  };
  if (whole.device == nullptr) whole.device = std::shared_ptr<Workspace>(new Workspace(device), destroy);
  return static_cast<Workspace&>(*whole.device);
}

Workspace::Workspace(Device& device) : device_(&device), control_(device.driver().allocate(kControlBytes)) {
  control_->write(std::vector<std::byte>(kControlBytes).data());
}

std::size_t Workspace::port_bytes(const runtime::Plan* next) const {
  const std::size_t ports = next != nullptr ? next->inputs.size() + next->outputs.size() : 0;
  std::size_t bytes = next != nullptr ? next->port_bytes : 0;
  for (const auto& [region, memory] : regions_) {
    if (region < runtime::Address::kFirstPort || memory == nullptr) continue;
    const std::size_t port = region - runtime::Address::kFirstPort;
    bytes +=
        memory->size_bytes() - std::min(memory->size_bytes(), port < ports ? bytes_of_port(*next, port) : 0);
  }
  return bytes;
}

const std::shared_ptr<Memory>& Workspace::memory_for(std::uint32_t region, std::size_t bytes) {
  std::shared_ptr<Memory>& held = regions_[region];
  if (held == nullptr || held->size_bytes() < bytes) {
    held = nullptr;  // first, so that the old and the new never coexist
    held = device_->driver().allocate(bytes);
  }
  return held;
}

void Workspace::release() {
  if (!device_->is_inherited()) regions_.clear();
}

}  // namespace plait::gpu
