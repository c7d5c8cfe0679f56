#pragma once

#include "poplar/Device.hpp"

namespace poplar {

/// A machine for Plait's `model` device. Change any member before `createDevice`.
struct PLAIT_API IPUModel {
  enum class RelativeSyncDelayType { AUTO, NO_DELAY };

  /// "ipu1" or "ipu2".
  explicit IPUModel(const char* version = "ipu2");

  Device createDevice() const;

  std::string IPUVersion;
  unsigned numIPUs = 1;
  unsigned tilesPerIPU;
  unsigned numWorkerContexts;
  unsigned memoryBytesPerTile;
  double tileClockFrequency;
  unsigned exchangeBytesPerCycle;
  unsigned dataPathWidth = 64;
  /// The cycles that a barrier costs.
  unsigned minIPUSyncDelay;
  /// This has no effect: a barrier reaches all tiles at once.
  RelativeSyncDelayType relativeSyncDelay = RelativeSyncDelayType::AUTO;
  /// This has no effect: code takes none of a tile's memory.
  bool compileIPUCode = true;

 private:
  friend class Device;
  friend class Target;
  Target target(TargetType type) const;
};

}  // namespace poplar
