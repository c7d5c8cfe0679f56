#pragma once

#include "poplar/OptionFlags.hpp"
#include "poplar/Type.hpp"
#include "poplar/exceptions.hpp"

namespace poplar {

/// IPU_MODEL runs on Plait's `model` device, and the others on `cpu`.
enum class TargetType { IPU, IPU_MODEL, CPU };

PLAIT_API std::string toString(TargetType type);

/// The tile machine that a Graph is built for.
class PLAIT_API Target {
 public:
  /// A machine with no tiles, good only for assigning to.
  Target() = default;

  static Target createCPUTarget();
  /// `system` is "ipu1" or "ipu2".
  static Target createIPUTarget(unsigned numIPUs, StringRef system, const OptionFlags& options = {});
  static Target createIPUTarget(unsigned numIPUs, unsigned tilesPerIPU, StringRef system,
                                const OptionFlags& options = {});

  TargetType getTargetType() const { return type_; }
  StringRef getTargetArchString() const { return arch_; }
  unsigned getNumIPUs() const { return ipus_; }
  unsigned getTilesPerIPU() const { return tiles_per_ipu_; }
  unsigned getNumTiles() const { return ipus_ * tiles_per_ipu_; }
  unsigned getNumWorkerContexts() const { return workers_; }
  unsigned getBytesPerTile() const { return bytes_per_tile_; }
  std::uint64_t getMemoryBytes() const { return std::uint64_t{bytes_per_tile_} * getNumTiles(); }
  double getTileClockFrequency() const { return clock_hz_; }
  unsigned getExchangeBytesPerCycle() const { return exchange_bytes_per_cycle_; }
  unsigned getMinIPUSyncDelay() const { return sync_cycles_; }

  /// The width is in bits.
  unsigned getDataPathWidth() const { return data_path_bits_; }
  std::size_t getTypeSize(const Type& type) const;
  unsigned getVectorWidth(const Type& type) const;
  unsigned getFloatVectorWidth() const { return getVectorWidth(FLOAT); }
  unsigned getHalfVectorWidth() const { return getVectorWidth(HALF); }

 private:
  friend class Device;
  friend struct IPUModel;
  friend struct detail::Access;
  TargetType type_ = TargetType::CPU;
  std::string arch_ = "cpu";
  unsigned ipus_ = 0;
  unsigned tiles_per_ipu_ = 0;
  unsigned workers_ = 0;
  unsigned bytes_per_tile_ = 0;
  double clock_hz_ = 0;
  unsigned exchange_bytes_per_cycle_ = 0;
  unsigned sync_cycles_ = 0;
  unsigned data_path_bits_ = 0;
};

// The host's side of a HALF stream or tensor holds IEEE binary16. These fill and read such buffers.

PLAIT_API void copyFloatToDeviceHalf(const Target& target, const float* from, void* into, std::size_t count);
PLAIT_API void copyDeviceHalfToFloat(const Target& target, const void* from, float* into, std::size_t count);

}  // namespace poplar
