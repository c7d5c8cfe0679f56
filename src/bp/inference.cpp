#include "bp/inference.hpp"

#include <numbers>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/shape.hpp"
#include "bp/factor_graph.hpp"
#include "bp/options.hpp"
#include "bp/scales.hpp"
#include "graph/front_end.hpp"

namespace plait::bp {
namespace {

/// The zeros are a variable. If they were a constant, the compiler would fold the whole inference, and the
/// device would do none of it.
Tensor zeros(Graph& graph, DType dtype, const Shape& shape) {
  Tensor variable = graph.variable(dtype, shape, "no unaries");
  graph.map_linearly(variable);
  return variable;
}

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
  check_ranges(settings);
}

void check_precision(double log_z) {
  if (log_z == kImpossible || std::abs(log_z) <= kLargestLogZ) return;
  fail(
      "the logarithms of the weights add up to {:.1e}, which leaves no digits for exact marginals; "
      "give what is impossible a cost of inf rather than a huge one, or use the method bp",
      log_z);
}

std::unique_ptr<Inference> set_up(const Factors& factors, const Settings& settings, const Options& options) {
  if (settings.method == Method::exact || (settings.method == Method::automatic && !settings.iterations)) {
    if (auto exact = set_up_exact(factors, settings, options.max_memory)) return exact;
    if (options.warn)
      options.warn("exact inference would be slow or would not fit, so belief propagation approximates");
  }
  return set_up_propagation(factors, settings);
}

void add_exact_status(Graph& graph, Program& program, const Tensor& is_possible, NamedTensors& results) {
  Tensor status = status_code(graph, Status::exact);
  if (const auto log_z = results.find(kExactLogZ); log_z != results.end()) {
    const Tensor size = abs(program, log_z->second);
    const Tensor is_huge =
        logical_and(program, less(program, kLargestLogZ, size), less(program, size, HUGE_VAL));
    status = where(program, is_huge, status_code(graph, Status::imprecise), status);
  }
  results["status"] = where(program, is_possible, status, status_code(graph, Status::contradiction));
  results["iterations"] = graph.constant(Array::zeros(DType::int64, is_possible.shape()));
}

Tensor status_code(Graph& graph, Status status) {
  return graph.constant(Array::from<std::int32_t>({}, {static_cast<std::int32_t>(status)}));
}

Tensor to_log10(Program& program, const Tensor& natural) {
  return mul(program, natural, std::numbers::log10e);
}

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

  const Factors list = without_large_peaks(Access::factors(factors), settings.task);
  const std::unique_ptr<Inference> inference = set_up(list, settings, {.warn = warn});
  Tensor logs = unaries ? unaries->reshape(rows) : zeros(graph, settings.dtype, rows);
  // Belief propagation normalises each variable's unaries, but a junction tree adds them all up.
  std::optional<Tensor> peaks;
  if (unaries && rows[1] > 0 && inference->method() == Method::exact) {
    logs = graph::as_type(program, logs, DType::float64);
    peaks = take_out_large_peaks(graph, program, *list, logs);
  }
  const Cases cases{
      graph::as_type(program, logs, settings.dtype),
      (warm ? *warm : graph.constant(Array::zeros(DType::boolean, {}))).flatten().broadcast_to({rows[0]})};
  NamedTensors results = inference->append(graph, program, cases);
  results.erase(kExactLogZ);
  results.at("status") = graph::fail_unless_read(program, results.at("status"), failures_under(settings));
  for (auto& [name, tensor] : results) {
    if (peaks && name.starts_with("log10_")) tensor = add(program, tensor, to_log10(program, *peaks));
    const Shape each = name == "marginals" ? shape : splice(tensor.shape(), 0, 1, {});
    tensor = tensor.reshape(splice(each, 0, 0, batch));
  }
  return results;
}

}  // namespace plait::bp
