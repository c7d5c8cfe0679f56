// What the host's process may do to a job: starve it of memory, change the arithmetic, share it, and fork.
#include "support/jobs.hpp"

#include <gmock/gmock.h>

#include <cfenv>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "plait/error.hpp"
#include "support/allocations.hpp"
#include "support/child.hpp"

namespace plait::test {
namespace {

class Jobs : public ::testing::TestWithParam<Job> {
 protected:
  static Loaded load(int threads = 1) { return GetParam().load({.threads = threads}); }

  const std::vector<double> expected_ = load()();
};

INSTANTIATE_TEST_SUITE_P(, Jobs, ::testing::ValuesIn(jobs()), ::testing::PrintToStringParamName());

std::ptrdiff_t open_files() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST_P(Jobs, SurviveTheFailureOfEachAllocation) {
  const std::int64_t count = count_allocations([] { load()(); });
  const std::ptrdiff_t files = open_files();
  // The time grows as the square of the count, so of many thousands a sample is taken.
  constexpr std::int64_t kEffort = kIsSanitized ? 300'000 : 10'000'000;
  const std::int64_t stride = std::getenv("PLAIT_EVERY_ALLOCATION") ? 1 : 1 + count * count / kEffort;
  std::int64_t refusals = 0;
  for (std::int64_t spared = 0; spared < count; spared += stride) {
    const std::int64_t blocks = blocks_in_use();
    {
      Loaded run;
      std::vector<double> answer;
      try {
        const FailingAllocation failing(spared);
        run = load();
        answer = run();
      } catch (const std::bad_alloc&) {
        ++refusals;
      } catch (const MachineError&) {
        ++refusals;
      } catch (const std::exception& error) {
        FAIL() << "allocation " << spared << " was reported as: " << error.what();
      }
      if (run && answer.empty()) answer = run();  // what had been loaded is none the worse
      ASSERT_TRUE(!run || answer == expected_) << "allocation " << spared;
    }
    ASSERT_EQ(blocks_in_use(), blocks) << "allocation " << spared;
  }
  EXPECT_GT(refusals, count / stride * 9 / 10);  // a few, such as a stable sort's, can be done without
  EXPECT_EQ(open_files(), files);
}

TEST_P(Jobs, IgnoreAndRestoreTheCallersFloatingPointMode) {
  for (const int rounding : {FE_UPWARD, FE_DOWNWARD}) {
    std::fesetround(rounding);
    std::feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    const int traps = fegetexcept();
    const std::vector<double> answer = load(2)();
    const std::pair after(std::fegetround(), fegetexcept());
    const volatile float one = 1;
    const volatile bool rounds_up = one + 1e-20F > one;
    std::fesetenv(FE_DFL_ENV);
    EXPECT_EQ(after, std::pair(rounding, traps));
    EXPECT_EQ(rounds_up, rounding == FE_UPWARD);
    EXPECT_EQ(answer, expected_);
  }
}

TEST_P(Jobs, RunInAForkedChild) {
  if (kHasThreadSanitizer) GTEST_SKIP() << "ThreadSanitizer allows no threads after a fork";
  Loaded run = load(2);
  run();
  EXPECT_TRUE(holds_in_child([&] {
    const bool inherited_agrees = run() == expected_;
    run = nullptr;
    return inherited_agrees && load(2)() == expected_;
  }));
}

TEST_P(Jobs, ServeEightCallersWithTheSameBitsAndFlatMemory) {
  constexpr int kCallers = 8;
  constexpr int kRounds = 50;
  constexpr int kRuns = kIsSanitized ? 400 : 10'000;
  const Loaded run = load(2);
  std::atomic<int> agreements = 0;
  const auto call = [&] {
    for (int i = 0; i < kRuns / kRounds / kCallers; ++i) agreements += run() == expected_ ? 1 : 0;
  };
  std::vector<std::int64_t> growths(kRounds);
  for (std::int64_t& growth : growths) {
    const std::int64_t before = bytes_in_use();
    {
      std::array<std::jthread, kCallers> callers;
      for (std::jthread& caller : callers) caller = std::jthread(call);
    }
    growth = bytes_in_use() - before;
  }
  EXPECT_EQ(agreements, kRuns);
  // Each caller may come to have an Engine of its own for each of a job's plans, which are at most three.
  EXPECT_LE(std::ranges::count_if(growths, [](std::int64_t growth) { return growth > 0; }), 3 * kCallers);
}

}  // namespace
}  // namespace plait::test
