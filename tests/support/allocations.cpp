#include "support/allocations.hpp"

#include <malloc.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

namespace {

std::atomic<std::int64_t> allocations = 0;
std::atomic<std::int64_t> doomed_allocation = -1;
std::atomic<std::int64_t> used_blocks = 0;
std::atomic<std::int64_t> used_bytes = 0;
std::atomic<std::int64_t> most_used_bytes = 0;

bool may_allocate() { return allocations++ != doomed_allocation; }

std::int64_t size_of_block(void* memory) { return static_cast<std::int64_t>(malloc_usable_size(memory)); }

void* counted(void* memory) {
  if (memory == nullptr) return nullptr;
  ++used_blocks;
  if (const std::int64_t used = used_bytes += size_of_block(memory); used > most_used_bytes)
    most_used_bytes = used;
  return memory;
}

void* allocate_aligned(std::size_t bytes, std::size_t alignment) {
  const std::size_t rounded = (bytes + alignment - 1) / alignment * alignment;
  return may_allocate() ? std::aligned_alloc(alignment, rounded) : nullptr;
}

}  // namespace

void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return counted(may_allocate() ? std::malloc(bytes) : nullptr);
}

void* operator new(std::size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept {
  if (memory == nullptr) return;
  --used_blocks;
  used_bytes -= size_of_block(memory);
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*bytes*/) noexcept { operator delete(memory); }

// Polymorphic memory resources ask in this way.
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  if (void* memory = counted(allocate_aligned(bytes, static_cast<std::size_t>(alignment)))) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { operator delete(memory); }
void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  operator delete(memory);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved
extern "C" int posix_memalign(void** memory, std::size_t alignment, std::size_t bytes) noexcept {
  *memory = allocate_aligned(bytes, alignment);
  return *memory != nullptr ? 0 : ENOMEM;
}

namespace plait::test {

std::int64_t count_allocations(const std::function<void()>& work) {
  const std::int64_t before = allocations;
  work();
  return allocations - before;
}

std::int64_t blocks_in_use() { return used_blocks; }
std::int64_t bytes_in_use() { return used_bytes; }

std::int64_t peak_bytes(const std::function<void()>& work) {
  const std::int64_t before = most_used_bytes = used_bytes.load();
  work();
  return most_used_bytes - before;
}

FailingAllocation::FailingAllocation(std::int64_t spared) { doomed_allocation = allocations + spared; }
FailingAllocation::~FailingAllocation() { doomed_allocation = -1; }

}  // namespace plait::test
