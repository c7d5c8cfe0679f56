#include <plait/bp.hpp>

#include <numbers>

#include "check.hpp"

namespace bp = plait::bp;
using plait::Array;

namespace {

/// Of two binary variables, with the one factor that `add` adds.
template <class Add>
double partition_function(const Add& add) {
  bp::FactorGraph graph;
  graph.add_variables(2, 2);
  add(graph, Array::from<int>({2}, {0, 1}));
  return std::pow(
      10, bp::Solver(graph, {.task = bp::Task::pr, .method = bp::Method::brute}).run().log10_z.value());
}

void kinds_of_factor() {
  const auto scalar = [](double value) { return Array::from<double>({}, {value}); };
  const Array table = Array::from<double>({2, 2}, {0, 0, 1, 1});
  const double e = std::numbers::e;
#define CHECK_Z(z, ...) \
  CHECK(near(z, partition_function([&](bp::FactorGraph& graph, const Array& pair) { graph.__VA_ARGS__; })))
  CHECK_Z(2, add_tables(pair, table, bp::Scale::potentials));
  CHECK_Z(2 + 2 * e, add_tables(pair, table, bp::Scale::logs));
  CHECK_Z(2 + 2 / e, add_tables(pair, table, bp::Scale::costs));
  CHECK_Z(3, add_clauses(pair, Array::from<bool>({2}, {false, true})));
  CHECK_Z(3, add_nands(pair));
  CHECK_Z(2, add_parity_checks(pair, Array::from<bool>({}, {true})));
  CHECK_Z(2 + 2 / e, add_potts(pair, scalar(1)));
  CHECK_Z(2 + 2 / e, add_truncated_linear(pair, scalar(5), scalar(1)));
}

void names() {
  bp::FactorGraph graph;
  CHECK(graph.add_variable("die", 6) == 0 && graph.add_variable("coin", {"heads", "tails", "edge"}) == 1);
  graph.add_tables(Array::from<int>({2}, {0, 1}), Array::zeros(plait::DType::float32, {6, 3}),
                   bp::Scale::logs);
  CHECK(graph.variable_count() == 2 && graph.factor_count() == 1 && graph.edge_count() == 2);
  CHECK(graph.shape() == plait::Shape{9} && graph.first_state(1) == 6 && graph.state_count(1) == 3);
  CHECK(graph.variable_name(1) == "coin" && graph.state_name(1, 1) == "tails");
  CHECK(graph.find_variable("coin") == 1 && graph.find_state(1, "edge") == 2);

  using enum bp::Status;
  std::string all;
  for (const bp::Status status : {exact, converged, done, max_iter, contradiction, infeasible})
    all.append(to_string(status)).append(std::to_string(static_cast<int>(status)));
  CHECK(all == "exact0converged1done2max_iter3contradiction4infeasible5");
  CHECK(to_string(bp::Method::automatic) == "auto");
  CHECK(describe_failure(done).empty() && !describe_failure(contradiction).empty());
}

// P(rain) is 0.2, and P(wet) is 0.8 if it rains and 0.1 if not.
void solving(bp::FactorGraph graph) {
  const bp::Evidence wet = graph.read_evidence("wet.evid");
  CHECK(wet.at(0).variable == 1 && wet[0].state == 1);
  const bp::Settings settings{.task = bp::Task::mar,
                              .method = bp::Method::bp,
                              .dtype = plait::DType::float64,
                              .schedule = bp::Schedule::parallel,
                              .damping = 0.1,
                              .tol = 1e-9,
                              .max_iter = 100};
  const bp::Solver solver(graph, settings, {.threads = 1});
  std::int64_t sweeps = 0;
  const bp::Progress progress = [&](std::int64_t iterations, double /*change*/) { sweeps = iterations; };
  const bp::Result result = solver.run(bp::Query{.evidence = wet, .warm = false}, progress);
  CHECK(result.status == bp::Status::converged && result.iterations == sweeps);
  CHECK(holds(result.marginals.value(), {1.0 / 3, 2.0 / 3, 0, 1}));
  const Array unaries = Array::from<double>({2, 2}, {0, 0, 0, 99});
  const std::vector<bp::Result> batch = solver.run_batch({{}, {.unaries = unaries}});
  CHECK(holds(batch.at(0).marginals.value(), {0.8, 0.2, 0.76, 0.24}));
  CHECK(holds(batch.at(1).marginals.value(), {1.0 / 3, 2.0 / 3, 0, 1}));
  // Rain weighs 0.2 * (0.2 + 0.8 * 3), and no rain 0.8 * (0.9 + 0.1 * 3).
  const bp::Result soft = solver.run({.likelihoods = {bp::Likelihood{.variable = 1, .weights = {1, 3}}}});
  CHECK(holds(soft.marginals.value(), {0.96 / 1.48, 0.52 / 1.48, 0.76 / 1.48, 0.72 / 1.48}));

  bp::write_uai("rain.MAR", graph, batch.at(0));
  CHECK(std::filesystem::file_size("rain.MAR") > 0);

  const bp::ExactCost cost = bp::exact_cost(graph, bp::Task::mar);
  CHECK(cost.width == 1 && cost.entries >= 4 && cost.bytes > 0 && cost.is_complete);
  graph.observe({bp::Observation{.variable = 1, .state = 1}});
  const bp::Solver likeliest(graph, {.task = bp::Task::map});
  CHECK(likeliest.method() == bp::Method::exact &&
        holds<std::int64_t>(likeliest.run().assignment.value(), {1, 1}));
  CHECK(near(likeliest.run().log10_score.value(), std::log10(0.16)));
  const bp::Solver bounded(graph, {.task = bp::Task::map, .method = bp::Method::trws, .gap = 1e-3});
  CHECK(near(bounded.run().log10_bound.value(), std::log10(0.16)));
}

void appending(const bp::FactorGraph& factors) {
  plait::Graph graph;
  plait::Program program;
  const plait::NamedTensors results =
      bp::append(graph, program, factors, {.schedule = bp::Schedule::colored, .iterations = 4},
                 graph.variable(plait::DType::float64, {2, 2}), graph.variable(plait::DType::boolean, {}));
  for (const auto& [name, tensor] : results) graph.output(name, tensor);
  const plait::NamedArrays values = plait::Engine(graph, program).evaluate({});
  CHECK(holds<std::int32_t>(values.at("status"), {2}) && holds<std::int64_t>(values.at("iterations"), {4}));
  CHECK(holds(values.at("marginals"), {0.8, 0.2, 0.76, 0.24}));
}

void learning(bp::FactorGraph graph) {
  bp::Solver solver(graph, {.factor_marginals = true});
  CHECK(holds(solver.run().factor_marginals.value(), {0.8, 0.2, 0.72, 0.08, 0.04, 0.16}));
  CHECK(holds(solver.query({1, 0}).marginals.value(), {0.72, 0.04, 0.08, 0.16}));

  const plait::Array data = graph.read_data("days.csv");
  CHECK(graph.fit(data, bp::FitSettings{.prior = 0, .tol = 1e-6, .max_iter = 9}).status == bp::Status::exact);
  CHECK(holds(graph.table(0), {0.75, 0.25}) && graph.scope(1).size() == 2 &&
        graph.match_state(1, "wet") == 1);
  graph.set_table(0, plait::Array::from<double>({2}, {0, 1}));
  CHECK(graph.to_csv(graph.sample(1, 7)) == "rain,grass\nyes,wet\n");
  bp::write_bif("fitted.bif", graph);
  solver.update(bp::FactorGraph("fitted.bif"));
  CHECK(holds(solver.query_batch({0}, bp::to_queries(data)).back().marginals.value(), {0.0, 1.0}));
}

}  // namespace

PROGRAM(bp) {
  kinds_of_factor();
  names();
  solving(bp::FactorGraph("rain.bif"));
  learning(bp::FactorGraph("rain.bif"));
  appending(bp::FactorGraph("rain.bif"));
}
