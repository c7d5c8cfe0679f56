#include "base/heap.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

#include "base/huge_pages.hpp"

namespace plait {

// glibc maps a large block by itself until one as large has been freed, up to 32 MiB. From then on such
// blocks extend the heap, which keeps twice that much when they are freed, and keeps the advice with it.
void prefer_huge_heap(std::size_t bytes) {
  constexpr std::size_t kLeastBytes = std::size_t{6} << 20;
  constexpr std::size_t kMostBlockBytes = std::size_t{28} << 20;
  if (bytes < kLeastBytes) return;
  const std::size_t size = std::min(bytes / 2, kMostBlockBytes);
  void* volatile const larger = std::malloc(size + size / 8);  // which the compiler may then not leave out
  std::free(larger);
  const std::array blocks = {static_cast<std::byte*>(std::malloc(size)),
                             static_cast<std::byte*>(std::malloc(size))};
  // They lie end to end, and a huge page may span the two.
  const auto gap = reinterpret_cast<std::uintptr_t>(blocks[1]) - reinterpret_cast<std::uintptr_t>(blocks[0]);
  for (std::byte* const block : blocks) {
    if (block != nullptr) prefer_huge_pages(block, block == blocks[0] && gap - size < 64 ? gap + size : size);
    std::free(block);
  }
}

}  // namespace plait
