// The methods that compile: each is set up once on the host, and can then be appended to any number of
// programs.
#pragma once

#include "factors/factor_list.hpp"
#include "graph/front_end.hpp"
#include "ops/message_graph.hpp"
#include "plait/bp.hpp"
#include "plait/script.hpp"

namespace plait::graph {
class Exchanges;
}  // namespace plait::graph

namespace plait::bp {

struct Border;

/// The inputs of a batch. Each tensor has a row for each case.
struct Cases {
  Value unaries;  ///< A logarithm for every state.
  Value warm;
  /// If not empty, a stream that may be sent two float64 now and then: the arguments of a Progress.
  std::string progress{};
  /// This is set for belief propagation across ranks, which takes one case.
  graph::Exchanges* exchanges = nullptr;
  /// What `Inference::tables_of` has given, if anything.
  std::optional<Value> tables{};

  std::int64_t count() const { return unaries.dim(0); }
};

/// The name of the natural logarithm of Z, or of the best score, from which the status and all the other
/// numbers of an exact method follow. It is not finite after a contradiction. Beside marginals, any small
/// number may stand for one that has cost them no digits.
inline constexpr const char* kExactLog = "exact log";

/// Up to this, rounding moves an exact marginal by at most about a millionth of itself.
inline constexpr double kLargestLogZ = 1e10;

/// Refuses exact marginals when log Z is so large that rounding would swamp them.
void check_precision(double log_z);

using Factors = std::shared_ptr<const FactorList>;

class Inference {
 public:
  virtual ~Inference() = default;

  virtual Method method() const = 0;
  /// About how many numbers one case works on.
  virtual double size() const = 0;
  /// Returns what the public `append` does for a batch, but with a vector of marginals for each case. An
  /// exact method gives only its marginals or its assignment, and kExactLog.
  virtual NamedTensors append(Script& script, const Cases& cases) const = 0;
  /// The operand that holds the values of `factors`, which have the structure that this was set up for. There
  /// is none if they need another set-up, or if this method builds its tables into the program.
  virtual std::optional<Array> tables_of(const Factors& /*factors*/) const { return std::nullopt; }
};

void check_settings(const Settings& settings);

/// The factors of `graph` in the form that every method starts from.
Factors prepare_factors(const FactorGraph& graph, const Settings& settings);

/// The memory that `automatic` may use. A user who has set no limit has not asked for all there is, either.
std::size_t modest_limit(std::size_t max_memory);

/// Prepares any Method but `brute`. Of the `options`, it uses `max_memory` and `warn`.
std::unique_ptr<Inference> set_up(const Factors& factors, const Settings& settings, const Options& options);

/// With a `border` it is collective, and so are the programs.
std::unique_ptr<Inference> set_up_propagation(const Factors& factors, const Settings& settings,
                                              const std::shared_ptr<const Border>& border = nullptr);

std::unique_ptr<Inference> set_up_trws(const Factors& factors, const Settings& settings);

/// Returns null if the Method is `automatic` and this would not be quick. Otherwise it refuses what does not
/// fit.
std::unique_ptr<Inference> set_up_exact(const Factors& factors, const Settings& settings,
                                        std::size_t max_memory);

/// Exact inference on a graph with no cycle, in time and memory like those of one sweep of belief
/// propagation.
std::unique_ptr<Inference> set_up_tree(const Factors& factors, const Settings& settings);

/// The same, and far quicker, for factors of at most two variables. Returns null for any other graph, and
/// where tables would take much more room than the factors do.
std::unique_ptr<Inference> set_up_forward_backward(const Factors& factors, Task task);

/// The best assignment of binary variables whose pairs are all submodular, as a minimum cut unless a junction
/// tree is quicker. Returns null for any other graph, and for one with so few pairs that it may be a forest.
std::unique_ptr<Inference> set_up_submodular(const Factors& factors, const Settings& settings,
                                             std::size_t max_memory);

/// The values of `factors` as an operand [1, size], without a copy.
Array values_of(const Factors& factors);

inline ops::Semiring semiring_of(Task task) {
  return task == Task::map ? ops::Semiring::max : ops::Semiring::sum;
}

/// The results of `op`.
std::vector<Value> apply(const std::shared_ptr<const ir::Op>& op, const std::vector<Value>& operands);

template <class Op, class... Attributes>
std::vector<Value> apply(const std::vector<Value>& operands, const Attributes&... attributes) {
  return bp::apply(std::make_shared<Op>(attributes...), operands);
}

inline Value as_type(const Value& x, DType dtype) { return x.with(graph::as_type(x.program(), x, dtype)); }

/// An int64 constant.
Value indices_of(Script& script, const std::vector<std::int64_t>& indices);

/// Returns the status as an int32 constant.
Value status_code(Script& script, Status status);

Value to_log10(const Value& natural);

}  // namespace plait::bp
