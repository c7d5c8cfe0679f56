#pragma once

#include "poplar/Device.hpp"

namespace poplar {

/// Offers Plait's `cpu` device in the place of hardware: as systems of 1, 2, 4, ... 64 IPUs of type "ipu2".
class PLAIT_API DeviceManager {
 public:
  DeviceManager();
  static DeviceManager createDeviceManager() { return {}; }

  unsigned getNumDevices() const { return static_cast<unsigned>(devices_.size()); }
  Device getDevice(unsigned id) const;
  std::vector<Device> getDevices() const { return devices_; }
  std::vector<Device> getDevices(TargetType type, unsigned numIPUs) const;

 private:
  std::vector<Device> devices_;
};

}  // namespace poplar
