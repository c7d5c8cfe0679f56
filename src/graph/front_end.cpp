#include "graph/front_end.hpp"

#include <unordered_set>

#include "graph/statements.hpp"
#include "ops/reference.hpp"

namespace plait::graph {

Tensor apply(Program& program, std::shared_ptr<const ir::Op> op, const std::vector<Tensor>& operands) {
  Tensor result = add_computed(Source::Kind::result, std::move(op), operands);
  Access::append(program, Access::state(result), make_statement(Compute{Access::view(result).source}));
  return result;
}

void set_label(Graph& graph, std::string label) { Access::state(graph)->label = std::move(label); }

std::set<std::string> inputs_behind(const Tensor& tensor) {
  std::set<std::string> names;
  std::unordered_set<const Source*> seen;
  const auto is_done = [&](const Source& source) { return source.value || seen.contains(&source); };
  visit_operands_first(*Access::view(tensor).source, is_done, [&](const Source& source) {
    seen.insert(&source);
    if (source.kind == Source::Kind::input) names.insert(source.name);
    if (source.kind == Source::Kind::variable || source.is_overwritten) names.insert(source.describe());
  });
  return names;
}

std::optional<Array> known_value(const Tensor& tensor) {
  if (!inputs_behind(tensor).empty()) return std::nullopt;
  const FloatMode mode(false);
  const auto on_host = [](const View& view) { return ops::view_of(view.source->value.value(), view.layout); };
  const auto is_done = [](const Source& source) { return source.value.has_value(); };
  visit_operands_first(*Access::view(tensor).source, is_done, [&](Source& source) {
    std::vector<ir::HostView> operands(source.operands.size());
    std::ranges::transform(source.operands, operands.begin(), on_host);
    source.value =
        source.op != nullptr ? ops::evaluate(*source.op, operands).front() : ops::to_array(operands[0]);
  });
  return ops::to_array(on_host(Access::view(tensor)));
}

}  // namespace plait::graph
