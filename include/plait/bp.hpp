// Factor graphs: marginals, the likeliest assignment and the partition function, by belief propagation or
// exactly.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plait/plait.hpp"

namespace plait::bp {

/// What the numbers in a table are.
enum class Scale : std::uint8_t {
  potentials,  ///< Weights, zero or more.
  logs,        ///< Their natural logarithms.
  costs,       ///< The negatives of those.
};

/// A variable is known to be in one state. Variables and states are given by their positions, from 0.
struct Observation {
  std::int64_t variable = 0;
  std::int64_t state = 0;
};
using Evidence = std::vector<Observation>;

/// Soft evidence: the likelihood of an observation under each state of a variable.
struct Likelihood {
  std::int64_t variable = 0;
  /// There is one for each state. They must be finite and zero or more, and need not add up to 1.
  std::vector<double> weights{};
};

enum class Status : std::uint8_t;

/// In data, which are integers [rows, variables] that hold states, this marks a value that is missing.
inline constexpr std::int64_t kMissing = -1;

struct FitSettings {
  /// A count that is added to every entry of every table.
  double prior = 0;
  /// EM has converged when no entry's expected count has moved by more than this share of the rows.
  double tol = 1e-5;
  std::int64_t max_iter = 1000;
};

struct FitReport {
  /// `exact` if no value is missing. Otherwise EM has `converged`, or reached `max_iter`.
  Status status{};
  std::int64_t iterations = 0;
};

/// Discrete variables, and factors whose product weighs each assignment. A copy is cheap and independent.
class PLAIT_API FactorGraph {
 public:
  FactorGraph();
  /// Reads UAI, BIF, libDAI's .fg, DIMACS CNF, alist or a list of NAND factors.
  explicit FactorGraph(const std::filesystem::path& file);

  // These return the position of the first new variable.
  std::int64_t add_variables(std::int64_t count, std::int64_t states);
  std::int64_t add_variable(const std::string& name, std::int64_t states);
  std::int64_t add_variable(const std::string& name, const std::vector<std::string>& states);

  // Each of these adds a factor for each row of `scopes`, integers [factors, arity], or for `scopes` itself
  // if that is a vector. The other arrays have a leading axis with an entry for each factor, or else lack it
  // and are shared by all. Nothing is added if anything is refused.

  /// A table has an axis for each variable of its scope.
  void add_tables(const Array& scopes, const Array& tables, Scale scale = Scale::potentials);
  /// Some variable must be in state 1, or in state 0 where `negated`, which has an entry for each.
  void add_clauses(const Array& scopes, const Array& negated);
  /// Not all the variables may be in state 1.
  void add_nands(const Array& scopes);
  /// The states must add up to an even number, or an odd one where `odd`.
  void add_parity_checks(const Array& scopes, const std::optional<Array>& odd = {});
  /// Two variables in different states cost `cost`, which may be negative.
  void add_potts(const Array& scopes, const Array& cost);
  /// Two variables in states `a` and `b` cost `min(slope * |a - b|, cap)`.
  void add_truncated_linear(const Array& scopes, const Array& slope, const Array& cap);
  /// Makes evidence part of the graph, where exact inference can profit from it.
  void observe(const Evidence& evidence);

  // Factors are numbered from 0, in the order in which they were added.

  std::vector<std::int64_t> scope(std::int64_t factor) const;
  /// A factor of any kind, as float64 with an axis for each variable of its scope.
  Array table(std::int64_t factor, Scale scale = Scale::potentials) const;
  /// Replaces one factor. Those that shared its table keep the old one.
  void set_table(std::int64_t factor, const Array& table, Scale scale = Scale::potentials);

  /// Replaces the tables of a Bayesian network by those that make `data` likeliest: by counting, and by EM
  /// where values are missing. Each variable must be the last of one factor's scope.
  FitReport fit(const Array& data, const FitSettings& settings = {}, const Options& options = {});
  /// Independent, exact samples, as int32 data. Any graph but a Bayesian network needs a junction tree.
  Array sample(std::int64_t count, std::uint64_t seed = 0, const Options& options = {}) const;

  std::int64_t variable_count() const;
  std::int64_t factor_count() const;
  /// The sum of the factors' arities.
  std::int64_t edge_count() const;
  std::int64_t state_count(std::int64_t variable) const;

  /// The shape of an array with a number for every state of every variable, such as unaries or marginals. It
  /// is [variables, states] if all variables have equally many states, and otherwise one axis.
  Shape shape() const;
  /// Where a variable's states begin in such an array.
  std::int64_t first_state(std::int64_t variable) const;

  /// A variable or state that has no name is called by its number.
  std::string variable_name(std::int64_t variable) const;
  std::string state_name(std::int64_t variable, std::int64_t state) const;
  std::int64_t find_variable(std::string_view name) const;
  std::int64_t find_state(std::int64_t variable, std::string_view name) const;
  /// Like `find_state`, for a value in a table of data, where "1.0" may stand for "1", and "True" for "TRUE".
  std::int64_t match_state(std::int64_t variable, std::string_view value) const;

  /// Reads a file of evidence in one of UAI's layouts.
  Evidence read_evidence(const std::filesystem::path& file) const;
  /// Reads CSV that has a column for some of the variables, by name, as int32 data.
  Array read_data(const std::filesystem::path& file) const;
  /// Returns `data` as such CSV.
  std::string to_csv(const Array& data) const;

 private:
  friend struct Access;
  struct State;
  State& own_state();
  std::shared_ptr<State> state_;
};

enum class Task : std::uint8_t {
  mar,  ///< Each variable's marginal probabilities.
  map,  ///< The likeliest assignment.
  pr,   ///< The partition function, which for a Bayesian network is the probability of the evidence.
};

enum class Method : std::uint8_t {
  /// Chooses `exact` on a tree, or where that fits and takes some seconds. Otherwise it chooses `trws` if it
  /// can, or else `bp`, which it says through `Options::warn`. With `iterations` it always chooses `bp`.
  automatic,
  bp,     ///< Belief propagation: approximate, except on trees.
  exact,  ///< A junction tree, or on a large tree two sweeps of messages.
  brute,  ///< Enumerates every assignment, on the host.
  /// Sequential tree-reweighted message passing: approximate, with a close bound. It is for `map`, on
  /// factors of one or two variables.
  trws,
};

enum class Schedule : std::uint8_t {
  colored,   ///< Factors that share no variable form a layer, which uses the messages of earlier layers.
  parallel,  ///< Flooding: every factor uses the messages of the last sweep.
};

inline constexpr std::int64_t kDefaultMaxIter = 500;

struct Settings {
  Task task = Task::mar;
  Method method = Method::automatic;
  /// The type of unaries, marginals and messages: float64 or float32. The exact methods compute in float64.
  DType dtype = DType::float64;

  // The next two apply to `bp`, and the rest to `trws` too.
  Schedule schedule = Schedule::colored;
  /// The share of a message's old logarithm in its new one, from 0 to less than 1.
  double damping = 0;
  /// A run has converged when no marginal has moved further than this, in the 1-norm, in either of two
  /// sweeps. For `trws` it is the `gap` that is sought for as long as that is cheap.
  double tol = 1e-6;
  /// The most sweeps. If it is not set, the limit is kDefaultMaxIter.
  std::optional<std::int64_t> max_iter{};
  /// If this is set, exactly so many sweeps are run.
  std::optional<std::int64_t> iterations{};
  /// `trws` stops when the assignment's energy is within this share of the bound, or no longer nears it.
  double gap = 0.01;

  /// For `mar`: whether to give the joint probabilities of each factor's variables too.
  bool factor_marginals = false;
};

enum class Status : std::uint8_t {
  exact,
  converged,  ///< Message passing has settled on an approximation.
  done,       ///< The sweeps that were asked for have been run.
  // With the rest, the answer cannot be trusted.
  max_iter,       ///< The sweeps ran out.
  contradiction,  ///< No assignment is possible.
  infeasible,     ///< The best assignment that was found has a weight of zero.
  /// Huge costs have left no digits for exact marginals. Only `append` gives this; a Solver throws instead.
  imprecise,
};

PLAIT_API std::string_view to_string(Status status);
PLAIT_API std::string_view to_string(Method method);
/// Says why an answer with this status cannot be trusted, and what to try. It is empty for a good status.
PLAIT_API std::string_view describe_failure(Status status);

/// One case to solve.
struct Query {
  Evidence evidence{};
  /// Natural logarithms in the graph's `shape()`, which add to the graph's own factors.
  std::optional<Array> unaries{};
  /// Starts from the messages that the Solver's last run ended with.
  bool warm = false;
  /// Soft evidence, which multiplies the graph's own factors.
  std::vector<Likelihood> likelihoods{};
};

/// A Query for each row of `data`, which observes the values that are not missing.
PLAIT_API std::vector<Query> to_queries(const Array& data);

/// Only the fields for the Task are set. After a contradiction, arrays are zero and logarithms are -inf.
struct Result {
  Status status = Status::exact;
  std::int64_t iterations = 0;
  /// They have the graph's `shape()`.
  std::optional<Array> marginals{};
  /// An int64 state for each variable, and the product of the factors and unaries there.
  std::optional<Array> assignment{};
  std::optional<double> log10_score{};
  /// By belief propagation, this is Bethe's estimate.
  std::optional<double> log10_z{};
  /// No assignment scores more. By an exact method, this is the score itself.
  std::optional<double> log10_bound{};
  /// Each factor's, in the shape of its table, end to end.
  std::optional<Array> factor_marginals{};
};

/// A callback during a run, which it may end by throwing. Belief propagation calls it after each sweep, with
/// the count so far and the change in the marginals, and `trws` with the count and its gap. The other methods
/// call it now and then, with zeros.
using Progress = std::function<void(std::int64_t iterations, double change)>;

/// A Task, compiled once for any evidence. Later changes to the FactorGraph reach it only by `update`.
/// Copies share one Solver, which runs one thread's call at a time.
class PLAIT_API Solver {
 public:
  explicit Solver(const FactorGraph& graph, const Settings& settings = {}, const Options& options = {});

  /// The method in use, which is never `automatic`.
  Method method() const;

  Result run(const Query& query = {}, const Progress& progress = {}) const;
  /// Each case stops on its own, and gets just what `run` would give it.
  std::vector<Result> run_batch(const std::vector<Query>& queries, const Progress& progress = {}) const;

  /// For `mar`: the joint probabilities of `targets`, as `marginals` with an axis for each. It works on only
  /// the part of the graph that they depend on, and so is often exact where `run` cannot be.
  Result query(const std::vector<std::int64_t>& targets, const Query& query = {},
               const Progress& progress = {}) const;
  std::vector<Result> query_batch(const std::vector<std::int64_t>& targets, const std::vector<Query>& queries,
                                  const Progress& progress = {}) const;

  /// Takes the tables of `graph`, which must have the same variables and scopes. Exact inference is not
  /// compiled again, unless they make a state possible that the first tables ruled out, or are shared
  /// differently.
  void update(const FactorGraph& graph);

 private:
  friend struct Access;
  class Impl;
  explicit Solver(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<Impl> impl_;
};

/// Appends inference to the caller's program. `unaries` are as in a Query, or have one more axis in front
/// for a batch. Where `warm`, a bool or one for each case, is true, belief propagation starts from the
/// messages that it ended with when it last ran. `warn` is told if `automatic` has to approximate.
///
/// Returns "status", an int32 Status, and "iterations", and by the Task "marginals" and any
/// "factor_marginals"; "assignment", "log10_score" and "log10_bound"; or "log10_z". With a batch, each has
/// its axis in front.
///
/// If nothing reads "status", a run throws InputError for an untrustworthy answer. Reaching a `max_iter`
/// that the caller has set is no failure.
PLAIT_API NamedTensors append(Graph& graph, Program& program, const FactorGraph& factors,
                              const Settings& settings = {}, const std::optional<Tensor>& unaries = {},
                              const std::optional<Tensor>& warm = {},
                              const std::function<void(const std::string& message)>& warn = {});

/// What exact inference would take, by the best order of elimination that a search of a few seconds finds.
struct ExactCost {
  /// One less than the most variables in one table.
  std::int64_t width = 0;
  /// The number of entries in all the tables that are summed over.
  double entries = 0;
  double bytes = 0;
  /// False if the search gave up because the cost was hopeless. The figures are then those it had reached.
  bool is_complete = true;
};

PLAIT_API ExactCost exact_cost(const FactorGraph& graph, Task task = Task::mar);

/// Writes a result for `graph` in the format of the UAI competitions. A contradiction is refused, since it
/// has no answer.
PLAIT_API void write_uai(const std::filesystem::path& file, const FactorGraph& graph, const Result& result);

/// Writes a Bayesian network: each variable is the last of one table, whose rows add up to 1.
PLAIT_API void write_bif(const std::filesystem::path& file, const FactorGraph& graph);

}  // namespace plait::bp
