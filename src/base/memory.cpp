#include "base/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/fail.hpp"
#include "base/huge_pages.hpp"
#include "base/machine.hpp"
#include "base/page_pool.hpp"
#include "base/shape.hpp"

namespace plait {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
/// From this size upwards a buffer is worth a system call.
constexpr std::size_t kLargeBuffer = 128 << 10;
/// From this size upwards, padding a buffer wastes little, and is quicker than `posix_memalign`.
constexpr std::size_t kLeastPadded = 8 << 10;
/// The most address space that a PagePool takes beyond what it has been asked for.
constexpr std::size_t kLongestSpare = 64 << 20;

void check_machine_holds(std::size_t bytes) {
  if (bytes > available_memory()) {
    fail("{} of memory is needed, which is past this machine's limit of {}", format_bytes(bytes),
         format_bytes(available_memory()));
  }
}

[[noreturn]] void fail_to_allocate(std::size_t bytes) {
  throw MachineError(fmt::format("out of memory: could not allocate {}", format_bytes(bytes)));
}

std::size_t alignment_for(std::size_t bytes) { return bytes >= kHugePage ? kHugePage : kAlignment; }

/// `padded` has `alignment_for(bytes)` bytes to spare.
Buffer aligned_part(const Buffer& padded, std::size_t bytes) {
  void* data = padded.get();
  std::size_t space = bytes + alignment_for(bytes);
  std::align(alignment_for(bytes), bytes, data, space);
  prefer_huge_pages(data, bytes);
  return {padded, static_cast<std::byte*>(data)};
}

std::byte* map_pages(std::size_t bytes) {
  void* start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) fail_to_allocate(bytes);
  return static_cast<std::byte*>(start);
}

Buffer own_pages(std::byte* start, std::size_t bytes) {
  return {start, [bytes](std::byte* data) { munmap(data, bytes); }};
}

}  // namespace

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (std::align(kHugePage, kHugePage, data, bytes) != nullptr)
    madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

Buffer allocate(std::size_t bytes) {
  check_machine_holds(bytes);
  void* data = nullptr;
  if (bytes < kLeastPadded) {
    if (posix_memalign(&data, kAlignment, std::max<std::size_t>(bytes, 1)) != 0) fail_to_allocate(bytes);
    return {static_cast<std::byte*>(data), std::free};
  }
  // posix_memalign would give the padding to small objects, which then keep the freed buffer from merging
  // with its neighbours. Results of ever new sizes would each leave a hole in the heap.
  data = std::malloc(bytes + alignment_for(bytes));
  if (data == nullptr) fail_to_allocate(bytes);
  return aligned_part({static_cast<std::byte*>(data), std::free}, bytes);
}

Buffer allocate_pages(std::size_t bytes) {
  if (bytes < kLargeBuffer) return allocate(bytes);
  check_machine_holds(bytes);
  return aligned_part(reserve_pages(bytes + alignment_for(bytes)), bytes);
}

Buffer reserve_pages(std::size_t bytes) {
  bytes = std::max<std::size_t>(bytes, 1);
  return own_pages(map_pages(bytes), bytes);
}

Buffer PagePool::allocate(std::size_t bytes) {
  if (bytes < kLargeBuffer) return plait::allocate(bytes);
  check_machine_holds(bytes);
  bytes = round_up(bytes, sysconf(_SC_PAGESIZE));
  if (bytes > bytes_left_) {
    release_rest();
    // A mapping has small pages at its ends, so each is longer than the last. A small model gets no huge
    // page, which it would not fill.
    const std::size_t room = bytes + std::min(2 * bytes_given_, kLongestSpare);
    next_ = map_pages(room);
    bytes_left_ = room;
    prefer_huge_pages(next_, room);
  }
  bytes_given_ += bytes;
  bytes_left_ -= bytes;
  return own_pages(std::exchange(next_, next_ + bytes), bytes);
}

void PagePool::release_rest() {
  if (bytes_left_ > 0) munmap(next_, std::exchange(bytes_left_, 0));
}

bool overlap(const Array& a, const Array& b) {
  const auto starts_inside = [](const Array& inner, const Array& outer) {
    return reinterpret_cast<std::uintptr_t>(inner.data()) - reinterpret_cast<std::uintptr_t>(outer.data()) <
           outer.size_bytes();
  };
  return a.size() > 0 && b.size() > 0 && (starts_inside(a, b) || starts_inside(b, a));
}

Array front_of(const Array& array, const Shape& shape) {
  const Array front = Array::borrow(array.dtype(), shape, array.mutable_data(), array.owner());
  return 2 * front.size() < array.size() ? front.copy() : front;
}

bool same_bits(const Array& a, const Array& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.data() == b.data() || a.size() == 0 || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0);
}

std::string format_bytes(std::size_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  static constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double size = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; size >= 1024; ++unit) size /= 1024;
  return fmt::format("{:.1f} {}", size, kUnits.at(unit));
}

}  // namespace plait
