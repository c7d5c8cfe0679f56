#include "base/team.hpp"

#include <algorithm>
#include <cfenv>
#include <ctime>
#include <deque>
#include <limits>

#include "base/fail.hpp"
#include "base/machine.hpp"
#include "support/child.hpp"
#include "support/refusal.hpp"

namespace plait {
namespace {

/// Runs tasks of which none ends until all have begun, and returns how many did.
int meet(Team& team, int count) {
  std::atomic<int> begun = 0;
  team.run(count, [&](std::int64_t, int) {
    for (++begun; begun < count;) std::this_thread::yield();
  });
  return begun;
}

/// Whether the first task, which waits for the second, is joined by it.
bool has_help(const TeamPool::Lease& lease) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  std::atomic<int> begun = 0;
  std::atomic<int> met = 0;
  lease.run(2, [&](std::int64_t, int) {
    for (++begun; begun < 2 && std::chrono::steady_clock::now() < deadline;) std::this_thread::yield();
    met += begun / 2;
  });
  return met == 2;
}

TEST(Team, RunsEachTaskOnceAndNeverTwoOnOneThreadNumber) {
  constexpr int kSize = 5;
  Team team(kSize);
  for (int round = 0; round < 2000; ++round) {
    std::vector<int> calls(round % 23);
    std::vector<std::atomic<bool>> busy(kSize);
    team.run(std::ssize(calls), [&](std::int64_t task, int thread) {
      EXPECT_FALSE(busy.at(thread).exchange(true));
      ++calls.at(task);
      busy.at(thread) = false;
    });
    ASSERT_EQ(std::ranges::count(calls, 1), std::ssize(calls));
  }
}

TEST(Team, HelpersWakeFromSleep) {
  Team team(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_EQ(meet(team, 2), 2);
}

TEST(Team, PassesOnAnExceptionAndStaysUsable) {
  Team team(3);
  const auto throwing = [](std::int64_t task, int) {
    if (task == 7) throw InputError("task seven");
  };
  EXPECT_REFUSED(team.run(9, throwing), "task seven");
  std::atomic<int> calls = 0;
  team.run(9, [&](std::int64_t, int) { ++calls; });
  EXPECT_EQ(calls, 9);
}

TEST(Team, BeginsNoTaskAfterAnException) {
  Team team(1);
  int calls = 0;
  EXPECT_REFUSED(team.run(9, [&](std::int64_t, int) { fail("call {}", ++calls); }), "call 1");
  EXPECT_EQ(calls, 1);
}

TEST(Team, HasHelpersInAForkedChild) {
  if (test::kHasThreadSanitizer) GTEST_SKIP() << "ThreadSanitizer allows no threads after a fork";
  auto used = std::make_unique<Team>(3);
  auto unused = std::make_unique<Team>(3);
  EXPECT_TRUE(test::holds_in_child([&] {
    meet(*used, 3);
    used.reset();
    unused.reset();
    return true;
  }));
}

TEST(Team, UsesNoProcessorWhenIdle) {
  Team team(4);
  meet(team, 4);
  const auto is_idle = [] {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return std::clock() - before < CLOCKS_PER_SEC / 1000;
  };
  // On a busy machine, helpers may wait for their turn to fall asleep.
  bool has_been_idle = false;
  for (int tries = 0; tries < 40 && !has_been_idle; ++tries) has_been_idle = is_idle();
  EXPECT_TRUE(has_been_idle);
}

TEST(TeamPool, ACallerBetweenStepsKeepsNoTeamFromOthers) {
  TeamPool pool(2);
  std::deque<TeamPool::Lease> waiting;
  while (std::ssize(waiting) < available_cores()) waiting.emplace_back(pool);
  EXPECT_TRUE(has_help(TeamPool::Lease(pool)));
}

TEST(TeamPool, ServesAChildThatWasForkedDuringAStep) {
  if (test::kHasThreadSanitizer) GTEST_SKIP() << "ThreadSanitizer allows no threads after a fork";
  TeamPool pool(std::max(2, available_cores()));  // which has one team
  std::atomic<bool> has_begun = false;
  std::atomic<bool> may_end = false;
  const std::jthread caller([&] {
    TeamPool::Lease(pool).run(1000, [&](std::int64_t, int) {
      for (has_begun = true; !may_end;) std::this_thread::yield();
    });
  });
  while (!has_begun) std::this_thread::yield();
  EXPECT_TRUE(test::holds_in_child([&] { return has_help(TeamPool::Lease(pool)); }));
  may_end = true;
}

TEST(FloatMode, AppliesForItsScopeOnly) {
  const volatile float tiny = std::numeric_limits<float>::min();
  const volatile float one = 1;
  std::fesetround(FE_UPWARD);
  {
    const FloatMode mode(true);
    EXPECT_EQ(tiny / 2, 0);
    EXPECT_EQ(one + tiny, 1);
  }
  EXPECT_GT(tiny / 2, 0);
  EXPECT_GT(one + tiny, 1);
  std::fesetround(FE_TONEAREST);
}

}  // namespace
}  // namespace plait
