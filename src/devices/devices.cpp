#include "plait/devices.hpp"

#include "backends/cpu/backend.hpp"
#include "backends/gpu/backend.hpp"
#include "backends/gpu/drivers/cuda_toolkit.hpp"
#include "backends/gpu/runtime/device.hpp"
#include "backends/model/backend.hpp"
#include "backends/reference/backend.hpp"
#include "base/fail.hpp"
#include "base/machine.hpp"
#include "devices/open.hpp"
#include "devices/sharing.hpp"

namespace plait {

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> list = {
      {"cpu", fmt::format("{} kernels; cores: {}; memory: {}", cpu::instruction_set(), available_cores(),
                          format_bytes(available_memory()))},
      {"reference", "plain loops on one thread, with no optimisation: slow, and defines what is right"},
      {"model", "runs on the cpu, and estimates the cycles and memory of a tile machine"},
  };
  for (const auto& platform : gpu::platforms()) {
    for (std::size_t ordinal = 0; ordinal < platform->devices.size(); ++ordinal) {
      const auto& [device, open, describe_libraries] = platform->devices[ordinal];
      list.push_back({fmt::format("{}:{}", platform->name, ordinal),
                      fmt::format("{}{}; compute units: {}; memory: {}{}", device.name,
                                  device.is_cpu ? ", a CPU" : "", device.compute_units,
                                  format_bytes(device.memory), device.has_float64 ? "" : "; no float64")});
      if (describe_libraries != nullptr) list.back().description += "; " + describe_libraries();
    }
  }
  return list;
}

std::vector<DeviceInfo> missing_devices() {
  std::vector<DeviceInfo> list;
  for (const auto& platform : gpu::platforms()) {
    if (platform->devices.empty()) list.push_back({platform->name, platform->absence});
  }
  return list;
}

std::unique_ptr<runtime::Backend> open_device(const Options& options) {
  const std::string& name = options.device;
  if (name == "cpu") return std::make_unique<cpu::Backend>();
  if (name == "reference") return std::make_unique<reference::Backend>();
  if (name == "model") return std::make_unique<model::Backend>();
  if (gpu::Device* device = gpu::Device::open(name)) return std::make_unique<gpu::Backend>(*device, options);
  fail("there is no device {:?}; this build has cpu, reference, model, cuda[:N], opencl[:N]", name);
}

runtime::AddressSpace& address_space_of(const std::string& device) {
  const gpu::Device* opened = gpu::Device::open(device);
  runtime::AddressSpace* space = opened != nullptr ? opened->driver().address_space() : nullptr;
  if (space == nullptr) fail("only cuda shares arrays with other libraries, not {}", device);
  return *space;
}

void set_package_folders(std::vector<std::string> folders) {
  gpu::cuda::set_package_folders(std::move(folders));
}

std::string version() { return PLAIT_VERSION; }

}  // namespace plait
