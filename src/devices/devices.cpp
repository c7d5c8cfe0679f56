#include "plait/devices.hpp"

#include "backends/cpu/backend.hpp"
#include "backends/gpu/backend.hpp"
#include "backends/gpu/runtime/device.hpp"
#include "backends/model/backend.hpp"
#include "backends/reference/backend.hpp"
#include "base/fail.hpp"
#include "base/machine.hpp"
#include "devices/open.hpp"

namespace plait {

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> list = {
      {"cpu", fmt::format("{} kernels; cores: {}; memory: {}", cpu::instruction_set(), available_cores(),
                          format_bytes(available_memory()))},
      {"reference", "plain loops on one thread, with no optimisation: slow, and defines what is right"},
      {"model", "runs on the cpu, and estimates the cycles and memory of a tile machine"},
  };
  for (const gpu::Platform* platform : gpu::platforms()) {
    for (std::size_t ordinal = 0; ordinal < platform->devices.size(); ++ordinal) {
      const gpu::Properties& device = platform->devices[ordinal].properties;
      list.push_back({fmt::format("{}:{}", platform->name, ordinal),
                      fmt::format("{}{}; compute units: {}; memory: {}{}", device.name,
                                  device.is_cpu ? ", a CPU" : "", device.compute_units,
                                  format_bytes(device.memory), device.has_float64 ? "" : "; no float64")});
    }
  }
  return list;
}

std::vector<DeviceInfo> missing_devices() {
  std::vector<DeviceInfo> list;
  for (const gpu::Platform* platform : gpu::platforms()) {
    if (platform->devices.empty()) list.push_back({platform->name, platform->absence});
  }
  return list;
}

std::unique_ptr<runtime::Backend> open_device(const Options& options) {
  const std::string& name = options.device;
  if (name == "cpu") return std::make_unique<cpu::Backend>();
  if (name == "reference") return std::make_unique<reference::Backend>();
  if (name == "model") return std::make_unique<model::Backend>();
  if (gpu::Device* device = gpu::Device::open(name))
    return std::make_unique<gpu::Backend>(*device, options.warn);
  fail("there is no device {:?}; this build has cpu, reference, model, cuda[:N], opencl[:N]", name);
}

std::string version() { return PLAIT_VERSION; }

}  // namespace plait
