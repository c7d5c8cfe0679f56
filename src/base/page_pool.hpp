#pragma once

#include <cstddef>

#include "base/memory.hpp"

namespace plait {

/// Like `allocate_pages`, but lays buffers side by side, so that they share huge pages. Most of a network's
/// weights are too small for one of their own. Each buffer still goes back to the system when it is freed,
/// and may outlive the pool.
class PagePool {
 public:
  PagePool() = default;
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;
  ~PagePool() { release_rest(); }

  Buffer allocate(std::size_t bytes);

 private:
  void release_rest();

  std::byte* next_ = nullptr;
  std::size_t bytes_left_ = 0;
  std::size_t bytes_given_ = 0;
};

}  // namespace plait
