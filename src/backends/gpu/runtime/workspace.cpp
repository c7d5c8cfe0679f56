#include "backends/gpu/runtime/workspace.hpp"

#include "backends/gpu/runtime/device.hpp"

namespace plait::gpu {

Workspace& Workspace::of(runtime::Workspace& whole, Device& device) {
  // In a forked child the driver's threads are gone, and releasing anything would wait for them.
  const auto destroy = [](const Workspace* part) {
    if (!part->device_->is_inherited()) delete part;
  };
  if (whole.device == nullptr) whole.device = std::shared_ptr<Workspace>(new Workspace(device), destroy);
  return static_cast<Workspace&>(*whole.device);
}

Workspace::Workspace(Device& device)
    : device_(&device),
      queue_(device.driver().create_queue()),
      control_(device.driver().allocate(kControlBytes)) {
  queue_->zero(control(), sizeof(Control));
}

void Workspace::reserve_staging(std::size_t bytes) {
  if (!staging_ || staging_->capacity() < bytes) staging_.emplace(device_->driver(), *queue_, bytes);
}

const std::shared_ptr<Memory>& Workspace::memory_for(std::uint32_t region, std::size_t bytes) {
  Allocation& held = regions_[region];
  if (held.memory == nullptr || held.bytes < bytes) {
    held = {};  // freed first, so that the old and new memory never coexist
    held = {device_->driver().allocate(bytes), bytes};
  }
  return held.memory;
}

void Workspace::release() {
  if (device_->is_inherited()) return;
  staging_.reset();
  regions_.clear();
}

}  // namespace plait::gpu
