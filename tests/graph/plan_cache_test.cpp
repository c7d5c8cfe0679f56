#include "graph/plan_cache.hpp"

#include <latch>
#include <thread>

#include "support/allocations.hpp"
#include "support/programs.hpp"
#include "support/refusal.hpp"

namespace plait::graph {
namespace {

constexpr std::int64_t kMiB = 1 << 20;

/// Plans that look into a table of their own, by way of an arena of the same size, and count their runs.
class TablePlans {
 public:
  explicit TablePlans(std::size_t max_memory = 0)
      : options{.threads = 1, .max_memory = max_memory}, cache({.max_memory = max_memory}) {}

  std::shared_ptr<PlanCache::Entry> get(int name, std::int64_t bytes) {
    return cache.get(name, [&] {
      ++compilations;
      Graph graph;
      Program program;
      const Tensor runs = graph.variable(DType::float32, {});
      copy(program, add(program, runs, 1), runs);
      const Tensor table = graph.constant(Array::zeros(DType::float32, {bytes / 256, 64}));
      graph.output("runs", gather(program, add(program, table, runs), graph.arange(1))[0][0]);
      return cache.compile(graph, program, options);
    });
  }

  float run(int name, std::int64_t bytes) {
    return cache.evaluate(*get(name, bytes), {}).at("runs").values<float>()[0];
  }

  const Options options;
  PlanCache cache;
  int compilations = 0;
};

TEST(PlanCache, KeepsEachPlansStateWhileTheyShareAnArena) {
  TablePlans plans;
  for (int turn = 1; turn <= 3; ++turn) {
    for (int name = 1; name <= 3; ++name) EXPECT_EQ(plans.run(name, name * kMiB), turn);
  }
  EXPECT_EQ(plans.compilations, 3);
}

TEST(PlanCache, DropsTheLeastRecentlyUsedByTheirBytes) {
  TablePlans plans;
  const std::weak_ptr<PlanCache::Entry> favourite = plans.get(0, 5 * kMiB);
  std::vector<std::weak_ptr<PlanCache::Entry>> others;
  for (int name = 1; name <= 10; ++name) {
    others.emplace_back(plans.get(name, 5 * kMiB));
    plans.get(0, 5 * kMiB);
  }
  EXPECT_FALSE(favourite.expired());
  // Beside the latest, six fit in 32 MiB.
  for (int i = 0; i < 10; ++i) EXPECT_EQ(others[i].expired(), i < 4) << i;
}

TEST(PlanCache, HoldsAllPlansAndTheArenaToTheLimit) {
  TablePlans plans(7 * kMiB);
  std::vector<std::weak_ptr<PlanCache::Entry>> entries;
  for (int name = 0; name < 5; ++name) {
    plans.run(name, 2 * kMiB);
    entries.emplace_back(plans.get(name, 2 * kMiB));
  }
  EXPECT_EQ(std::ranges::count_if(entries, [](const auto& entry) { return !entry.expired(); }), 2);
  EXPECT_REFUSED(plans.run(5, 4 * kMiB), "past the limit of 7.0 MiB");
  EXPECT_EQ(plans.run(6, 2 * kMiB), 1);
}

TEST(PlanCache, MakesCallersWaitWhoseArenasDoNotFit) {
  constexpr int kCallers = 6;
  TablePlans plans(7 * kMiB);
  const auto entry = plans.get(0, 2 * kMiB);
  std::atomic<int> running = 0;
  std::atomic<int> finished = 0;
  std::latch together(kCallers);
  const auto work = [&](Engine& engine) {
    EXPECT_LE(++running, 2);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    engine.evaluate({});
    --running;
    ++finished;
  };
  std::array<std::jthread, kCallers> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      together.arrive_and_wait();
      plans.cache.with_engine(*entry, work);
    });
  }
  callers = {};
  EXPECT_EQ(finished, kCallers);
}

TEST(PlanCache, RefusesACallbackThatWouldWaitForItsCaller) {
  TablePlans plans(5 * kMiB);
  const auto call_back = [&](Engine& /*engine*/) { plans.run(0, 2 * kMiB); };
  EXPECT_REFUSED(plans.cache.with_engine(*plans.get(0, 2 * kMiB), call_back), "a callback cannot use");
  EXPECT_EQ(plans.run(0, 2 * kMiB), 1);
}

TEST(PlanCache, AllocatesNothingForShapesThatItHasMet) {
  TablePlans plans;
  const Array runs = Array::zeros(DType::float32, {});
  const std::array entries = {plans.get(0, 1024), plans.get(1, 4096)};
  for (const auto& entry : entries)
    plans.cache.with_engine(*entry, [&](Engine& engine) { engine.bind_output("runs", runs); });
  const auto run_both = [&] {
    for (const int name : {0, 1})
      plans.cache.with_engine(*plans.get(name, 0), [](Engine& engine) { engine.run(); });
  };
  EXPECT_EQ(test::count_allocations(run_both), 0);
}

TEST(PlanCache, SharesWeightsThatHadToBeFolded) {
  const Array halves = test::Sample().random({128, 128}, DType::float16);
  PlanCache cache({.expects_more_plans = true});
  const auto plan_for = [&](std::int64_t rows) {
    test::Sample s;
    s.output(matmul(s.program, s.random_input({rows, 128}),
                    cast(s.program, s.graph.constant(halves), DType::float32)));
    return cache.compile(s.graph, s.program, {});
  };
  const auto first = plan_for(2);
  ASSERT_EQ(first->constants.size(), 1);
  EXPECT_EQ(plan_for(1)->constants.at(0).buffer, first->constants[0].buffer);
}

}  // namespace
}  // namespace plait::graph
