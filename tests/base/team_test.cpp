#include "base/team.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <limits>

#include "support/refusal.hpp"

namespace plait {
namespace {

TEST(Team, RunsEachTaskOnceAndNeverTwoOnOneThreadNumber) {
  constexpr int kSize = 5;
  Team team(kSize);
  for (int round = 0; round < 2000; ++round) {
    std::vector<int> calls(round % 23);
    std::vector<std::atomic<bool>> busy(kSize);
    team.run(std::ssize(calls), false, [&](std::int64_t task, int thread) {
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
  // Neither task ends until both have begun.
  std::atomic<int> begun = 0;
  team.run(2, false, [&](std::int64_t, int) {
    for (++begun; begun < 2;) std::this_thread::yield();
  });
  EXPECT_EQ(begun, 2);
}

TEST(Team, PassesOnAnExceptionAndStaysUsable) {
  Team team(3);
  const auto throwing = [](std::int64_t task, int) {
    if (task == 7) throw InputError("task seven");
  };
  EXPECT_REFUSED(team.run(9, false, throwing), "task seven");
  std::atomic<int> calls = 0;
  team.run(9, false, [&](std::int64_t, int) { ++calls; });
  EXPECT_EQ(calls, 9);
}

TEST(Team, WorksInAForkedChild) {
  auto team = std::make_unique<Team>(3);
  const pid_t child = fork();
  if (child == 0) {
    int calls = 0;
    team->run(6, false, [&](std::int64_t, int) { ++calls; });
    team.reset();
    _exit(calls);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 6);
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
