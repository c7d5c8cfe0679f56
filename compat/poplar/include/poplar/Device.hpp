#pragma once

#include "poplar/Target.hpp"

namespace poplar {

/// Every device is this computer, which any number of programs can share: attaching always succeeds.
class PLAIT_API Device {
 public:
  /// No device, good only for assigning to.
  Device() = default;

  static Device createCPUDevice(unsigned numTiles = 1);

  const Target& getTarget() const { return target_; }
  unsigned getId() const { return id_; }
  bool attach() const { return target_.getNumTiles() > 0; }
  void detach() const {}
  /// The same device, with only the first tiles of each IPU.
  Device createVirtualDevice(unsigned tilesPerIPU) const;

 private:
  friend class DeviceManager;
  friend struct IPUModel;
  Device(const Target& target, unsigned id) : target_(target), id_(id) {}

  Target target_;
  unsigned id_ = 0;
};

}  // namespace poplar
