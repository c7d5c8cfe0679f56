// Arrays that stay on a device from run to run.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include "base/mutex.hpp"
#include "plait/array.hpp"

namespace plait::runtime {

/// One allocation on a device that has memory of its own.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;
  virtual std::size_t size_bytes() const = 0;
  // Both of these copy the whole allocation, and wait for the copy.
  virtual void read(void* host) const = 0;
  virtual void write(const void* host) = 0;
};

class DeviceHeap {
 public:
  virtual ~DeviceHeap() = default;
  /// Throws MachineError if the device is full.
  virtual std::shared_ptr<DeviceMemory> allocate(std::size_t bytes) = 0;
};

/// The elements of an Array, and their twin on the device that last used them. Either may be the newer, and
/// they cross only when the other is needed.
class Mirror {
 public:
  enum class Use : std::uint8_t { read, write };

  explicit Mirror(Array host) : host_(std::move(host)) {}

  void use_on_host(Use use);
  /// Returns the copy on the device. A caller that writes must fill it.
  std::shared_ptr<DeviceMemory> use_on(DeviceHeap& heap, Use use);

 private:
  void fetch();

  Array host_;
  Mutex mutex_;
  const DeviceHeap* heap_ = nullptr;
  std::shared_ptr<DeviceMemory> twin_;
  bool host_is_current_ = true;
  bool twin_is_current_ = false;
};

/// `array`, which is writable, with a Mirror that its copies and reshapes share. An Engine on a GPU uploads
/// it only when it has changed, and leaves there what it writes. So host code calls `fetched` or `touched`
/// before it looks, unless nothing ever writes the array.
Array mirrored(const Array& array);

/// The Mirror of `array`, or null for an ordinary Array.
Mirror* mirror_of(const Array& array);

/// `array`, with elements that are current on the host: for reading, and for writing.
const Array& fetched(const Array& array);
const Array& touched(const Array& array);

/// A view of `array`, and of any Mirror or AddressSpace, that keeps nothing alive. It is writable if `use`
/// says so.
Array lent(const Array& array, Mirror::Use use = Mirror::Use::read);

}  // namespace plait::runtime
