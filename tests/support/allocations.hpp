// The test program's own `operator new` and `posix_memalign`, which watch every thread.
#pragma once

#include <cstdint>
#include <functional>

namespace plait::test {

/// How often they are called while `work` runs.
std::int64_t count_allocations(const std::function<void()>& work);

/// What `operator new` has given, and has not been given back. A Buffer shows by its count of owners.
std::int64_t blocks_in_use();
std::int64_t bytes_in_use();

/// The most by which those bytes grow while `work` runs.
std::int64_t peak_bytes(const std::function<void()>& work);

/// Makes one allocation fail while it lives: the one after `spared` others.
class FailingAllocation {
 public:
  explicit FailingAllocation(std::int64_t spared);
  FailingAllocation(const FailingAllocation&) = delete;
  FailingAllocation& operator=(const FailingAllocation&) = delete;
  ~FailingAllocation();
};

}  // namespace plait::test
