#include "plait/bp.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <random>

#include "base/element.hpp"
#include "support/allocations.hpp"
#include "support/programs.hpp"

namespace plait::bp {
namespace {

/// Three bits that must all be equal, so each one's log odds is the sum of all three.
FactorGraph repetition_code() {
  FactorGraph code;
  code.add_variables(3, 2);
  code.add_parity_checks(Array::from<int>({2, 2}, {0, 1, 1, 2}));
  return code;
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// A ring of 37 variables, which fills no whole number of vectors. Binary rings get long constraints as well,
/// unless they are to be `pairs` alone.
FactorGraph ring(std::int64_t states, bool pairs, double strength) {
  constexpr std::int64_t kLength = 37;
  std::mt19937 random(states);
  const auto normal = [&](const Shape& shape) {
    Array values = Array::uninitialized(DType::float64, shape);
    for (double& value : values.mutable_values<double>())
      value = std::normal_distribution(0.0, strength)(random);
    return values;
  };
  const auto scopes = [&](std::int64_t arity) {
    std::vector<std::int64_t> variables(kLength * arity);
    for (std::int64_t i = 0; i < kLength * arity; ++i) variables[i] = (i / arity + i % arity) % kLength;
    return Array::from({kLength, arity}, variables);
  };
  FactorGraph graph;
  graph.add_variables(kLength, states);
  graph.add_tables(scopes(1), normal({kLength, states}), Scale::logs);
  graph.add_tables(scopes(2), normal({kLength, states, states}), Scale::logs);
  graph.add_potts(scopes(2), normal({kLength}));
  if (pairs) return graph;
  graph.add_tables(scopes(3), normal({states, states, states}), Scale::logs);
  graph.add_truncated_linear(scopes(2), Array::from<double>({}, {strength}),
                             Array::from<double>({}, {2.5 * strength}));
  if (states == 2) {
    graph.add_nands(scopes(3));
    graph.add_parity_checks(scopes(4));
  }
  return graph;
}

void expect_like_the_reference(const FactorGraph& graph, const Settings& settings, double tolerance) {
  const Result expected = Solver(graph, settings, {.device = "reference"}).run();
  test::for_each_instruction_set([&] {
    const Result result = Solver(graph, settings).run();
    ASSERT_EQ(result.status, expected.status);
    if (settings.task == Task::map) {
      EXPECT_EQ(to_vector<int>(*result.assignment), to_vector<int>(*expected.assignment));
      return;
    }
    const std::vector<double> wanted = to_vector<double>(*expected.marginals);
    const std::vector<double> marginals = to_vector<double>(*result.marginals);
    for (std::size_t i = 0; i < wanted.size(); ++i)
      ASSERT_NEAR(marginals[i], wanted[i], tolerance) << "state " << i;
  });
}

TEST(Inference, KernelsMatchTheReferenceOnEveryInstructionSet) {
  for (const auto& [states, pairs] : {std::pair(2, true), {2, false}, {5, false}}) {
    for (const double strength : {0.5, 300.0}) {
      SCOPED_TRACE(testing::Message() << states << " states, pairs " << pairs << ", strength " << strength);
      const FactorGraph graph = ring(states, pairs, strength);
      for (const Task task : {Task::mar, Task::map}) {
        expect_like_the_reference(graph, {.task = task, .method = Method::exact}, 1e-11 * strength);
        expect_like_the_reference(graph, {.task = task, .iterations = 2}, 1e-11 * strength);
      }
      expect_like_the_reference(
          graph, {.dtype = DType::float32, .schedule = Schedule::parallel, .iterations = 2}, 1e-5 * strength);
      expect_like_the_reference(graph, {.task = Task::map, .dtype = DType::float32, .iterations = 2}, 0);
      expect_like_the_reference(graph, {.damping = 0.3, .iterations = 8}, 1e-11 * strength);
      expect_like_the_reference(graph, {.dtype = DType::float32, .damping = 0.3, .iterations = 2},
                                1e-5 * strength);
    }
  }
}

TEST(Chains, KernelsMatchTheReferenceOnEveryInstructionSet) {
  for (const int states : {2, 3, 7, 19}) {
    for (const double strength : {1.0, 900.0}) {  // the second needs logarithms
      SCOPED_TRACE(testing::Message() << states << " states, strength " << strength);
      const FactorGraph source = ring(states, true, strength);
      FactorGraph chain;
      chain.add_variables(source.variable_count(), states);
      // These are the ring's priors and tables, but for the one that closes it.
      for (std::int64_t factor = 0; factor + 1 < 2 * source.variable_count(); ++factor) {
        const std::vector<std::int64_t> scope = source.scope(factor);
        chain.add_tables(Array::from({std::ssize(scope)}, scope), source.table(factor, Scale::logs),
                         Scale::logs);
      }
      for (const Task task : {Task::mar, Task::map})
        expect_like_the_reference(chain, {.task = task}, 1e-11 * strength);
    }
  }
}

TEST(Inference, InterleavedCasesGetTheBitsOfOneOnEveryInstructionSet) {
  std::vector<Query> queries(64);
  for (std::int64_t i = 0; i < std::ssize(queries); ++i) queries[i].evidence = {{i % 37, i % 3}};
  test::for_each_instruction_set([&] {
    const Solver solver(ring(3, true, 1));
    const std::vector<Result> batch = solver.run_batch(queries);
    for (std::size_t i = 0; i < queries.size(); i += 9)
      EXPECT_EQ(to_vector<double>(*batch[i].marginals), to_vector<double>(*solver.run(queries[i]).marginals));
  });
}

TEST(Labelling, KernelsMatchTheReferenceOnEveryInstructionSet) {
  const Settings settings{.task = Task::map, .method = Method::trws, .iterations = 3};
  for (const int states : {2, 7, 16, 29, 41}) {
    for (const double strength : {1.0, 1e5}) {  // the second has messages of float64
      SCOPED_TRACE(testing::Message() << states << " states, strength " << strength);
      FactorGraph graph = ring(states, true, strength);
      for (int first = 0; first < 30; ++first) {
        graph.add_truncated_linear(Array::from<int>({2}, {first + 7, first}),
                                   Array::from<double>({}, {strength / (1 + first)}),
                                   Array::from<double>({}, {1.5 * strength}));
      }
      const double bound = Solver(graph, settings, {.device = "reference"}).run().log10_bound.value();
      expect_like_the_reference(graph, settings, 0);
      test::for_each_instruction_set(
          [&] { EXPECT_NEAR(Solver(graph, settings).run().log10_bound.value(), bound, 1e-4 * strength); });
    }
  }
}

TEST(Labelling, AnAppendedRunAllocatesNothing) {
  for (const Method method : {Method::bp, Method::trws}) {
    Graph graph;
    Program program;
    graph.output(
        "status",
        append(graph, program, ring(5, true, 1), {.task = Task::map, .method = method}).at("status"));
    Engine engine(graph, program);
    const Array status = Array::from<std::int32_t>({}, {-1});
    engine.bind_output("status", status);
    EXPECT_EQ(test::count_allocations([&] { engine.run(); }), 0);
    EXPECT_GE(status.values<std::int32_t>()[0], 0);
  }
}

TEST(AppendedInference, DecodesFrameAfterFrameWithNoAllocation) {
  for (const Method method : {Method::bp, Method::exact}) {
    Graph graph;
    Program program;
    const Tensor odds = graph.input("log odds", DType::float32, {3, 1});
    const Tensor unaries = concat({mul(program, odds, 0), odds}, 1);
    graph.output("ones", append(graph, program, repetition_code(), {.method = method}, unaries)
                             .at("marginals")
                             .slice(1, 1, 2));
    Engine engine(graph, program);
    const Array frame = Array::from<float>({3, 1}, {0, -2, 0.5});
    const Array ones = Array::zeros(DType::float64, {3, 1});
    engine.bind_input("log odds", frame);
    engine.bind_output("ones", ones);
    for (const float first : {1.0F, 3.0F}) {
      frame.mutable_values<float>()[0] = first;
      EXPECT_EQ(test::count_allocations([&] { engine.run(); }), 0);
      EXPECT_NEAR(ones.values<double>()[2], sigmoid(first - 1.5), 1e-12);
    }
  }
}

TEST(AppendedInference, RaisesAContradictionThatNothingReads) {
  Graph graph;
  Program program;
  const Tensor unaries = graph.input("unaries", DType::float64, {3, 2});
  graph.output("marginals", append(graph, program, repetition_code(), {}, unaries).at("marginals"));
  const Array clash = Array::from<double>({3, 2}, {0, -HUGE_VAL, 0, 0, -HUGE_VAL, 0});
  EXPECT_THROW(Engine(graph, program).evaluate({{"unaries", clash}}), InputError);
}

TEST(AppendedInference, StartsWarmWhereTheProgramSaysSo) {
  Graph graph;
  Program program;
  const Tensor unaries = graph.constant(Array::from<double>({3, 2}, {0, 1, 0, 0, 0, 0}));
  const NamedTensors results =
      append(graph, program, repetition_code(), {.schedule = Schedule::parallel, .iterations = 1}, unaries,
             graph.input("warm", DType::boolean, {}));
  graph.output("last", results.at("marginals")[2][1]);
  Engine engine(graph, program);
  const auto last_bit = [&](bool warm) {
    return engine.evaluate({{"warm", Array::from<bool>({}, {warm})}}).at("last").values<double>()[0];
  };
  // The first bit's message takes two sweeps to arrive.
  EXPECT_NEAR(last_bit(false), 0.5, 1e-15);
  EXPECT_NEAR(last_bit(true), sigmoid(1), 1e-15);
  EXPECT_NEAR(last_bit(false), 0.5, 1e-15);
}

TEST(FactorGraph, IsSampledFittedAndQueried) {
  FactorGraph graph;
  graph.add_variable("rain", std::vector<std::string>{"no", "yes"});
  graph.add_variable("grass", std::vector<std::string>{"dry", "wet, very"});
  graph.add_tables(Array::from<int>({1}, {0}), Array::from<double>({2}, {0, 1}));
  graph.add_tables(Array::from<int>({2}, {0, 1}), Array::from<double>({2, 2}, {1, 0, 0, 1}));
  EXPECT_EQ(graph.to_csv(graph.sample(1)), "rain,grass\nyes,\"wet, very\"\n");

  Solver solver(graph);
  EXPECT_EQ(graph.fit(Array::from<int>({4, 2}, {0, 0, 0, 1, 0, 1, 1, 1})).status, Status::exact);
  solver.update(graph);
  const std::vector<Result> results =
      solver.query_batch({0}, to_queries(Array::from<int>({2, 2}, {-1, 1, -1, -1})));
  EXPECT_DOUBLE_EQ(results[0].marginals.value().values<double>()[1], 1.0 / 3);
  EXPECT_DOUBLE_EQ(results[1].marginals.value().values<double>()[1], 1.0 / 4);
  EXPECT_EQ(solver.query({0}, {{{1, 0}, {1, 1}}}).status, Status::contradiction);
}

TEST(Solver, TakesNewTablesWithoutCompiling) {
  for (const int states : {2, 5}) {
    FactorGraph chain;
    chain.add_variables(2, states);
    chain.add_potts(Array::from<int>({2}, {0, 1}), Array::from<double>({}, {1}));
    for (FactorGraph graph : {chain, ring(states, true, 1)}) {
      const auto set_first_table = [&](double log) {
        const Shape shape = graph.table(0).shape();
        graph.set_table(0, Array::from(shape, std::vector(graph.table(0).size(), log)), Scale::logs);
      };
      int passes = 0;
      Options options;
      options.after_pass = [&](auto&&...) { ++passes; };
      set_first_table(0);
      Solver solver(graph, {.task = Task::pr}, options);
      const double before = solver.run().log10_z.value();
      ASSERT_GT(std::exchange(passes, 0), 0);
      set_first_table(std::numbers::ln10);
      solver.update(graph);
      EXPECT_NEAR(solver.run().log10_z.value(), before + 1, 1e-12);
      EXPECT_EQ(passes, 0);
    }
  }
}

}  // namespace
}  // namespace plait::bp
