#include "plait/devices.hpp"

#include "backends/cpu/backend.hpp"
#include "backends/model/backend.hpp"
#include "backends/reference/backend.hpp"
#include "base/fail.hpp"
#include "base/machine.hpp"
#include "devices/open.hpp"

namespace plait {

std::vector<DeviceInfo> devices() {
  return {
      {"cpu", fmt::format("{} kernels; cores: {}; memory: {}", cpu::instruction_set(), available_cores(),
                          format_bytes(available_memory()))},
      {"reference", "plain loops on one thread, with no optimisation: slow, and defines what is right"},
      {"model", "runs on the cpu, and estimates the cycles and memory of a tile machine"},
  };
}

std::unique_ptr<runtime::Backend> open_device(const std::string& name) {
  if (name == "cpu") return std::make_unique<cpu::Backend>();
  if (name == "reference") return std::make_unique<reference::Backend>();
  if (name == "model") return std::make_unique<model::Backend>();
  std::vector<std::string> names;
  for (const DeviceInfo& device : devices()) names.push_back(device.name);
  fail("there is no device {:?}; this build has {}", name, fmt::join(names, ", "));
}

std::string version() { return PLAIT_VERSION; }

}  // namespace plait
