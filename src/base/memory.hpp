#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "plait/array.hpp"

namespace plait {

/// A cache line, and the widest vector.
inline constexpr std::size_t kAlignment = 64;

constexpr std::size_t align(std::size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

using Buffer = std::shared_ptr<std::byte>;

/// Allocates uninitialised, aligned memory. Throws InputError if the machine could never hold so much, and
/// MachineError if it cannot now.
Buffer allocate(std::size_t bytes);

/// Like `allocate`, but a large buffer goes back to the system when it is freed. `malloc` would keep it for
/// the next request, which suits the results of a run but not plans, which come and go in all sizes.
Buffer allocate_pages(std::size_t bytes);

/// Reserves zeroed address space. It takes memory only where it is touched, and so may exceed the machine's
/// memory.
Buffer reserve_pages(std::size_t bytes);

/// Whether the two arrays share any byte.
bool overlap(const Array& a, const Array& b);

/// The first elements of a writable `array`, in `shape`. They are copied if it has many more.
Array front_of(const Array& array, const Shape& shape);

/// Whether they have one type and shape, and the same bytes.
bool same_bits(const Array& a, const Array& b);

/// A size for people to read, such as "1.5 MiB".
std::string format_bytes(std::size_t bytes);

}  // namespace plait
