#pragma once

#include <string>
#include <vector>

#include "plait/export.hpp"

namespace plait {

struct DeviceInfo {
  std::string name;  ///< What `Options::device` takes.
  std::string description;
};

/// The devices that can be used on this machine.
PLAIT_API std::vector<DeviceInfo> devices();
/// The kinds of device that cannot be used here. Each description says what is missing.
PLAIT_API std::vector<DeviceInfo> missing_devices();

/// Plait's version, such as "0.1.0".
PLAIT_API std::string version();

}  // namespace plait
