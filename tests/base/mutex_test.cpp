#include "base/mutex.hpp"

#include <latch>
#include <vector>

#include "base/interruption.hpp"
#include "support/child.hpp"
#include "support/refusal.hpp"

namespace plait {
namespace {

/// Another thread holds `mutex` while `work` runs.
template <class Work>
void while_held(Mutex& mutex, const Work& work) {
  std::latch taken(1);
  std::latch done(1);
  const std::jthread holder([&] {
    const std::scoped_lock lock(mutex);
    taken.count_down();
    done.wait();
  });
  taken.wait();
  work();
  done.count_down();
}

TEST(Mutex, Excludes) {
  Mutex mutex;
  int count = 0;
  const auto add = [&] {
    for (int i = 0; i < 10'000; ++i) {
      const std::scoped_lock lock(mutex);
      ++count;
    }
  };
  {
    const std::jthread first(add);
    const std::jthread second(add);
    add();
  }
  EXPECT_EQ(count, 30'000);
}

TEST(Mutex, RefusesItsOwnHolder) {
  Mutex mutex;
  const std::scoped_lock lock(mutex);
  EXPECT_REFUSED(mutex.lock(), "a callback cannot use");
}

TEST(Mutex, RefusesAChildOnlyIfItWasHeldAtTheFork) {
  Mutex mutex;
  const auto refusal = [&] {
    return test::refusal<MachineError>([&] { const std::scoped_lock lock(mutex); });
  };
  while_held(mutex,
             [&] { EXPECT_TRUE(test::holds_in_child([&] { return refusal().starts_with("another"); })); });
  EXPECT_TRUE(test::holds_in_child([&] { return refusal() == "(nothing was thrown)"; }));
}

TEST(Mutex, AnInterruptionEndsTheWait) {
  Mutex mutex;
  while_held(mutex, [&] {
    Interruption interruption(
        [] { throw InputError("enough"); });  // NOLINT(misc-const-correctness): polls change it
    EXPECT_REFUSED(mutex.lock(), "enough");
  });
  EXPECT_TRUE(test::holds_in_child([&] {
    const std::scoped_lock lock(mutex);
    return true;
  }));
}

}  // namespace
}  // namespace plait
