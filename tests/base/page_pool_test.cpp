#include "base/page_pool.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <vector>

namespace plait {
namespace {

bool is_mapped_page(std::byte* page) { return msync(page, 1, MS_ASYNC) == 0; }

TEST(PagePool, GivesBackEachBufferAloneAndLetsTheOthersOutliveIt) {
  const auto size_of_buffer = [](std::size_t index) { return 200'001 + 300'007 * (index % 9); };
  std::vector<Buffer> buffers(30);
  {
    PagePool pool;
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      buffers[i] = pool.allocate(size_of_buffer(i));
      std::fill_n(buffers[i].get(), size_of_buffer(i), static_cast<std::byte>(i));
    }
  }
  for (std::size_t i = 0; i < buffers.size(); i += 2) {
    std::byte* const start = buffers[i].get();
    buffers[i].reset();
    EXPECT_FALSE(is_mapped_page(start));
  }
  for (std::size_t i = 1; i < buffers.size(); i += 2) {
    const std::span bytes(buffers[i].get(), size_of_buffer(i));
    EXPECT_EQ(std::ranges::count(bytes, static_cast<std::byte>(i)), std::ssize(bytes));
  }
}

}  // namespace
}  // namespace plait
