#include "support/guard_pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "base/shape.hpp"

namespace plait::test {

Array guarded(DType dtype, const Shape& shape, bool at_end) {
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  const std::int64_t bytes = element_count(shape) * static_cast<std::int64_t>(size_of(dtype));
  const std::int64_t usable = round_up(bytes, page);
  void* pages = mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::byte* first = static_cast<std::byte*>(pages) + page;
  mprotect(first, usable, PROT_READ | PROT_WRITE);
  std::memset(first, 0x7b, usable);
  const std::shared_ptr<void> owner(pages, [=](void* start) { munmap(start, usable + 2 * page); });
  return Array::borrow(dtype, shape, first + (at_end ? usable - bytes : 0), owner);
}

}  // namespace plait::test
