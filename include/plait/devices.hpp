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

/// Plait's version, such as "0.1.0".
PLAIT_API std::string version();

}  // namespace plait
