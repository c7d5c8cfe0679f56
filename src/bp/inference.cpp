#include "bp/inference.hpp"

#include <numbers>

#include "base/element.hpp"
#include "base/engine_options.hpp"
#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/machine.hpp"
#include "base/shape.hpp"
#include "bp/factor_graph.hpp"
#include "bp/options.hpp"
#include "bp/pair_layout.hpp"
#include "bp/scales.hpp"
#include "bp/simplify.hpp"
#include "bp/width.hpp"
#include "graph/front_end.hpp"

namespace plait::bp {
namespace {

/// Reaching a limit that the user has set is no failure.
std::map<std::int32_t, std::string> failures_under(const Settings& settings) {
  std::map<std::int32_t, std::string> failures;
  for (const Status status :
       {Status::max_iter, Status::contradiction, Status::infeasible, Status::imprecise}) {
    if (status != Status::max_iter || !settings.max_iter)
      failures.emplace(static_cast<std::int32_t>(status), describe_failure(status));
  }
  return failures;
}

/// Replaces kExactLog by all that follows from it. A Solver does this on the host, and so compiles less.
void add_exact_answers(Script& script, Task task, NamedTensors& results) {
  const Value log(script, results.extract(kExactLog).mapped());
  const Value is_possible = is_finite(log);
  Value status = status_code(script, Status::exact);
  if (task == Task::mar) {
    status = where(abs(log) > kLargestLogZ, status_code(script, Status::imprecise), status);
  } else if (const Value log10 = to_log10(where(is_possible, log, kImpossible)); task == Task::map) {
    results["log10_score"] = results["log10_bound"] = log10;
  } else {
    results["log10_z"] = log10;
  }
  results["status"] = where(is_possible, status, status_code(script, Status::contradiction));
  results["iterations"] = script.constant(Array::zeros(DType::int64, log.shape()));
}

}  // namespace

std::string_view to_string(Status status) { return enum_name(status); }
std::string_view to_string(Method method) { return enum_name(method); }

std::string_view describe_failure(Status status) {
  switch (status) {
    case Status::max_iter:
      return "belief propagation has not converged; allow more iterations, or use the method exact";
    case Status::contradiction:
      return "no assignment is possible: the factors and the evidence contradict each other";
    case Status::infeasible:
      return "the assignment that belief propagation found has a weight of zero; use the method exact";
    case Status::imprecise:
      return "huge costs have left no digits for exact marginals; give what is impossible a cost of inf";
    default: return {};
  }
}

void check_settings(const Settings& settings) {
  if (!is_wide_float(settings.dtype)) fail("dtype must be float64 or float32, not {}", settings.dtype);
  if (!(settings.damping >= 0 && settings.damping < 1))
    fail("damping must be from 0 to less than 1, not {}", settings.damping);
  if (!(settings.tol >= 0 && std::isfinite(settings.tol)))
    fail("tol must be a finite number, zero or more, not {}", settings.tol);
  if (!(settings.gap >= 0 && std::isfinite(settings.gap)))
    fail("gap must be a finite number, zero or more, not {}", settings.gap);
  if (settings.factor_marginals && (settings.task != Task::mar || settings.method == Method::brute))
    fail("factor marginals need the task mar, and a method other than brute");
  check_ranges(settings);
}

Factors prepare_factors(const FactorGraph& graph, const Settings& settings) {
  Factors factors = without_large_peaks(Access::factors(graph), settings.task);
  if (!settings.factor_marginals) return factors;
  // Each factor's marginals then lie where its values do.
  return with_context([] { return "factor marginals"; }, [&] { return as_tables(*factors, false); });
}

std::size_t modest_limit(std::size_t max_memory) {
  return max_memory > 0 ? max_memory : std::min(available_memory(), address_space_limit()) / 2;
}

Array values_of(const Factors& factors) {
  const std::span<const double> values = factors->values();
  if (values.empty()) return Array::zeros(DType::float64, {1, 1});
  return Array::borrow(DType::float64, {1, std::ssize(values)}, values.data(), factors);
}

void check_precision(double log_z) {
  if (log_z == kImpossible || std::abs(log_z) <= kLargestLogZ) return;
  fail(
      "the logarithms of the weights add up to {:.1e}, which leaves no digits for exact marginals; "
      "give what is impossible a cost of inf rather than a huge one, or use the method bp",
      log_z);
}

std::unique_ptr<Inference> set_up(const Factors& factors, const Settings& settings, const Options& options) {
  const bool chooses = settings.method == Method::automatic && !settings.iterations;
  const bool wants_exact = settings.method == Method::exact || chooses;
  // A cut runs on the host, so under a GPU it must be asked for.
  if (settings.task == Task::map && (settings.method == Method::exact || (chooses && !is_gpu(options)))) {
    if (auto exact = set_up_submodular(factors, settings, options.max_memory)) return exact;
  }
  const bool suits_trws = chooses && settings.task == Task::map && is_pairwise(*factors);
  if (settings.method == Method::trws) return set_up_trws(factors, settings);
  if (wants_exact) {
    const bool is_too_wide =
        suits_trws ? is_plainly_too_wide(*factors) : chooses && begins_with_wide_grid(*factors);
    if (auto exact = is_too_wide ? nullptr : set_up_exact(factors, settings, options.max_memory))
      return exact;
    if (suits_trws) return set_up_trws(factors, settings);  // its bound says more than a warning would
    if (options.warn)
      options.warn("exact inference would be slow or would not fit, so belief propagation approximates");
  }
  return set_up_propagation(factors, settings);
}

std::vector<Value> apply(const std::shared_ptr<const ir::Op>& op, const std::vector<Value>& operands) {
  Script& script = operands.front().script();
  std::vector<Value> results;
  for (const Tensor& result : graph::apply_all(script, op, {operands.begin(), operands.end()}))
    results.emplace_back(script, result);
  return results;
}

Value indices_of(Script& script, const std::vector<std::int64_t>& indices) {
  return script.constant(Array::from({std::ssize(indices)}, indices));
}

Value status_code(Script& script, Status status) {
  return script.constant(Array::from<std::int32_t>({}, {static_cast<std::int32_t>(status)}));
}

Value to_log10(const Value& natural) { return natural * std::numbers::log10e; }

NamedTensors append(Graph& graph, Program& program, const FactorGraph& factors, const Settings& settings,
                    const std::optional<Tensor>& unaries, const std::optional<Tensor>& warm,
                    const std::function<void(const std::string&)>& warn) {
  const FloatMode mode(false);
  check_settings(settings);
  if (settings.method == Method::brute) fail("brute force runs on the host, so it needs a Solver");
  const Shape shape = factors.shape();
  const bool is_batch = unaries && unaries->rank() == std::ssize(shape) + 1;
  const Shape batch = is_batch ? Shape{unaries->dim(0)} : Shape{};
  if (unaries && (unaries->shape() != splice(shape, 0, 0, batch) || !is_float(unaries->dtype()))) {
    fail("unaries must be floats of the shape {}, or with an axis in front for a batch, not {} {}", shape,
         unaries->dtype(), unaries->shape());
  }
  if (warm && (warm->dtype() != DType::boolean || (warm->size() != 1 && warm->shape() != batch)))
    fail("warm must be a bool, or one for each case, not {} {}", warm->dtype(), warm->shape());
  const Shape rows{is_batch ? batch[0] : 1, element_count(shape)};
  if (rows[0] == 0) fail("a batch needs at least one case");

  const Factors list = prepare_factors(factors, settings);
  const std::unique_ptr<Inference> inference = set_up(list, settings, {.warn = warn});
  Script script(graph, program);
  // The zeros are a variable. If they were a constant, the compiler would fold the whole inference, and the
  // device would do none of it.
  Value logs = unaries ? Value(script, unaries->reshape(rows))
                       : Value(Variable(script, settings.dtype, rows, "no unaries"));
  // Belief propagation normalises each variable's unaries, but a junction tree adds them all up.
  std::optional<Value> peaks;
  if (unaries && rows[1] > 0 && inference->method() == Method::exact) {
    logs = as_type(logs, DType::float64);
    peaks = take_out_large_peaks(*list, logs);
  }
  const Value is_warm(script, warm ? *warm : graph.constant(Array::zeros(DType::boolean, {})));
  Cases cases{as_type(logs, settings.dtype), is_warm.flatten().broadcast_to({rows[0]})};
  if (const std::optional<Array> tables = inference->tables_of(list))
    cases.tables.emplace(script.constant(*tables));
  NamedTensors results = inference->append(script, cases);
  if (inference->method() == Method::exact) add_exact_answers(script, settings.task, results);
  results.at("status") = graph::fail_unless_read(program, results.at("status"), failures_under(settings));
  for (auto& [name, tensor] : results) {
    if (peaks && name.starts_with("log10_")) tensor = Value(script, tensor) + to_log10(*peaks);
    const Shape each = name == "marginals" ? shape : splice(tensor.shape(), 0, 1, {});
    tensor = tensor.reshape(splice(each, 0, 0, batch));
  }
  return results;
}

}  // namespace plait::bp
