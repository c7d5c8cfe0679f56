#pragma once

#include <cstdint>
#include <functional>

namespace plait::test {

/// How often any thread calls `operator new` or `posix_memalign` while `work` runs.
std::int64_t count_allocations(const std::function<void()>& work);

}  // namespace plait::test
