#include <plait/devices.hpp>

#include "check.hpp"

PROGRAM(devices) {
  for (const char* name : {"cpu", "reference", "model"})
    CHECK(std::ranges::count(plait::devices(), name, &plait::DeviceInfo::name) == 1);
  for (const plait::DeviceInfo& device : plait::missing_devices()) CHECK(!device.description.empty());
  CHECK(std::ranges::count(plait::version(), '.') == 2);
}
