#include "graph/front_end.hpp"

#include <unordered_set>

#include "base/limits.hpp"
#include "base/shape.hpp"
#include "base/utf8.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/statements.hpp"
#include "ops/check.hpp"
#include "ops/indexing.hpp"
#include "ops/lengths.hpp"
#include "ops/reference.hpp"

namespace plait::graph {
namespace {

/// Sums `cost` over the Sources that must be computed for `tensor`, and stops once the sum passes `most`.
template <class Cost>
double sum_behind(const Tensor& tensor, double most, const Cost& cost) {
  double sum = 0;
  std::unordered_set<const Source*> seen;
  for (std::vector<const Source*> left = {Access::view(tensor).source}; !left.empty() && sum <= most;) {
    const Source& source = *left.back();
    left.pop_back();
    if (source.value || source.kind == Source::Kind::input || !seen.insert(&source).second) continue;
    sum += cost(source);
    for (const View& operand : source.operands) left.push_back(operand.source);
  }
  return sum;
}

std::string shortened(const std::string& label) {
  return label.size() <= limits::kLabel ? label : std::string(cut_to(label, limits::kLabel)) + "...";
}

}  // namespace

Tensor apply(Program& program, const std::shared_ptr<const ir::Op>& op, const std::vector<Tensor>& operands) {
  return apply_all(program, op, operands).front();
}

std::vector<Tensor> apply_all(Program& program, const std::shared_ptr<const ir::Op>& op,
                              const std::vector<Tensor>& operands) {
  std::vector<Tensor> results = add_all_computed(Source::Kind::result, op, operands);
  Access::append(program, Access::state(results[0]),
                 make_statement(Compute{Access::view(results[0]).source}));
  return results;
}

Tensor constant_beside(const Tensor& other, const Array& value) {
  return add_source(Access::state(other),
                    {Source::Kind::constant, {value.dtype(), value.shape()}, {}, value});
}

Tensor snapshot(Program& program, const Tensor& x) {
  bool views_a_variable = false;
  std::unordered_set<const Source*> seen;
  const auto is_done = [&](const Source& source) {
    return source.kind == Source::Kind::result || seen.contains(&source);
  };
  visit_operands_first(*Access::view(x).source, is_done, [&](const Source& source) {
    seen.insert(&source);
    views_a_variable = views_a_variable || source.kind == Source::Kind::variable;
  });
  return views_a_variable ? cast(program, x, x.dtype()) : x;
}

Tensor computed(Program& program, const Tensor& x) {
  const View& view = Access::view(x);
  const Source& source = *view.source;
  if (source.kind != Source::Kind::deferred || source.is_rearranged()) return x;
  std::vector<Tensor> operands;
  operands.reserve(source.operands.size());
  for (const View& operand : source.operands) operands.push_back(Access::tensor(Access::state(x), operand));
  return Access::tensor(Access::state(x), {Access::view(apply(program, source.op, operands)).source,
                                           view.layout, view.extents});
}

Tensor fail_unless_read(Program& program, const Tensor& status,
                        std::map<std::int32_t, std::string> failures) {
  return apply(program, std::make_shared<ops::CheckStatus>(std::move(failures)), {status.flatten()})
      .reshape(status.shape());
}

void fail_if(Program& program, const Tensor& is_wrong, std::string message) {
  fail_unless_read(program, cast(program, is_wrong, DType::int32), {{1, std::move(message)}});
}

Tensor external_variable(Graph& graph, const std::string& name, DType dtype, const Shape& shape) {
  Tensor variable = graph.input(name, dtype, shape);
  Source& source = *Access::view(variable).source;
  source.kind = Source::Kind::variable;
  source.is_external = true;
  graph.map_linearly(variable);
  return variable;
}

bool extends(const Tensor& value, const Tensor& variable) {
  for (const View* view = &Access::view(value);; view = view->source->operands.data()) {
    const Source& source = *view->source;
    if (view->layout != ir::Layout::row_major(view->layout.shape) ||
        view->layout.size() != element_count(source.type.shape))
      return false;
    if (const auto* append = dynamic_cast<const ops::Append*>(source.op.get())) {
      const auto is_view_of = [](const View& operand, const Tensor& x) {
        return operand.source == Access::view(x).source && operand.layout == Access::view(x).layout;
      };
      const Extent length = extent_of(variable, append->axis());
      return !length.is_fixed() && is_view_of(source.operands[0], variable) &&
             is_view_of(source.operands[source.operands.size() / 2], scalar_beside(variable, length));
    }
    // An attention operator makes room itself, and then scatters past the length of each entry of its batch.
    const bool fills_room = dynamic_cast<const ops::Scatter*>(source.op.get()) != nullptr &&
                            source.name == source.operands[0].source->name;
    const auto* mask = dynamic_cast<const ops::Mask*>(source.op.get());
    if (!fills_room && (mask == nullptr || mask->fill())) return false;
  }
}

void carry(const Tensor& value, const Tensor& variable) {
  const Tensor front = with_extents(variable, to_extents(value.shape()));
  Access::state(value)->carried.emplace_back(Access::view(at_capacity(value)), Access::view(front));
}

Label::Label(Graph& graph, const std::string& label)
    : graph_(&graph), outer_(std::exchange(Access::state(graph)->label, shortened(label))) {}

Label::~Label() { Access::state(*graph_)->label = std::move(outer_); }

void check_options(Options options) {
  // A trial takes longer than a small job does.
  if (options.device == "cpu" && options.threads >= 0 && options.threads <= limits::kThreads &&
      !options.math && options.skip_passes.empty())
    return;
  options.after_pass = nullptr;
  const Engine trial(Graph(), Program(), options);
}

std::size_t tensor_count(const Graph& graph) { return Access::state(graph)->sources.size(); }

std::set<std::string> inputs_behind(const Tensor& tensor) {
  std::set<std::string> names;
  std::unordered_set<const Source*> seen;
  const auto is_done = [&](const Source& source) { return source.value || seen.contains(&source); };
  visit_operands_first(*Access::view(tensor).source, is_done, [&](const Source& source) {
    seen.insert(&source);
    if (source.kind == Source::Kind::input) names.insert(source.name);
    if (source.kind == Source::Kind::variable || source.is_overwritten ||
        std::ranges::any_of(source.siblings, &Source::is_overwritten))
      names.insert(source.describe());
  });
  return names;
}

double work_behind(const Tensor& tensor, double most) {
  return sum_behind(tensor, most, [](const Source& source) {
    if (source.kind == Source::Kind::variable) return HUGE_VAL;
    std::vector<ir::Type> operands;
    operands.reserve(source.operands.size());
    for (const View& operand : source.operands)
      operands.push_back({operand.source->type.dtype, operand.layout.shape});
    return static_cast<double>(element_count(source.type.shape)) +
           (source.op != nullptr ? source.op->flops(operands) : 0);
  });
}

double bytes_behind(const Tensor& tensor) {
  const auto bytes_of = [](const Source& source) {
    return static_cast<double>(element_count(source.type.shape) * size_of(source.type.dtype));
  };
  const auto broadcast = static_cast<double>(tensor.size() * size_of(tensor.dtype()));
  return sum_behind(tensor, HUGE_VAL, bytes_of) +
         (broadcast > bytes_of(*Access::view(tensor).source) ? broadcast : 0);
}

bool is_known(const Tensor& tensor) {
  // The search finds what has been overwritten. Without the first test, a chain would take quadratic time.
  return !Access::view(tensor).source->varies && inputs_behind(tensor).empty();
}

std::optional<Array> known_value(const Tensor& tensor) {
  if (!is_known(tensor)) return std::nullopt;
  const FloatMode mode(false);
  const auto on_host = [](const View& view) { return ops::view_of(view.source->value.value(), view.layout); };
  const auto is_done = [](const Source& source) { return source.value.has_value(); };
  visit_operands_first(*Access::view(tensor).source, is_done, [&](Source& source) {
    std::vector<ir::HostView> operands(source.operands.size());
    std::ranges::transform(source.operands, operands.begin(), on_host);
    const std::vector<Array> values =
        source.op != nullptr ? ops::evaluate(*source.op, operands) : std::vector{ops::to_array(operands[0])};
    const std::vector<Source*> results = results_with(source);
    for (std::size_t i = 0; i < results.size(); ++i) results[i]->value = values[i];
  });
  const View& view = Access::view(tensor);
  const Array& whole = view.source->value.value();
  const bool is_whole = whole.size() == tensor.size() && view.layout == ir::Layout::row_major(tensor.shape());
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(whole.data()) % size_of(whole.dtype()) == 0;
  return is_whole && is_aligned ? whole.reshape(tensor.shape()) : ops::to_array(on_host(view));
}

}  // namespace plait::graph
