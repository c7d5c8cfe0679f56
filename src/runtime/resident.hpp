// Arrays that lie only on a device, as other libraries' tensors do. `data()` is then the device's address,
// which host code may compare but never read: it calls `on_host` first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "plait/array.hpp"

namespace plait::runtime {

/// The memory of a device that shares its addresses with other libraries. It lasts as long as the process.
class AddressSpace {
 public:
  virtual ~AddressSpace() = default;

  /// The name is such as "cuda:0".
  virtual std::string device() const = 0;
  /// The stream that another library must make wait for its work on an array, before Plait uses that.
  virtual std::uintptr_t import_stream() const = 0;

  virtual std::shared_ptr<void> reserve(std::size_t bytes) = 0;
  // Both wait until they are done. Either side of a copy may be on the host.
  virtual void copy(void* into, const void* from, std::size_t bytes) = 0;
  virtual void zero(void* where, std::size_t bytes) = 0;
};

/// A writable Array for an address in `space`. `owner` may be null.
Array resident(AddressSpace& space, DType dtype, Shape shape, void* address,
               std::shared_ptr<const void> owner);

/// Null for an Array on the host, and likewise in what follows.
AddressSpace* space_of(const Array& array);

Array uninitialized_in(AddressSpace* space, DType dtype, Shape shape);
Array zeros_in(AddressSpace* space, DType dtype, Shape shape);

/// `array` itself if it is there already, or else a copy.
Array moved_to(AddressSpace* space, const Array& array);
inline Array on_host(const Array& array) { return moved_to(nullptr, array); }

/// Copies between arrays of one size, wherever they are. Does nothing if they are the same.
void copy_elements(const Array& from, const Array& into);

/// Like `front_of`, wherever the array is.
Array trimmed(const Array& array, const Shape& shape);

/// The InputError for an array that is given to work on another device.
[[noreturn]] void refuse_elsewhere(const AddressSpace& space);

}  // namespace plait::runtime
