#include "graph/tracing.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/fail.hpp"
#include "graph/front_end.hpp"
#include "graph/plan_cache.hpp"
#include "graph/state.hpp"
#include "plait/program.hpp"
#include "runtime/executor.hpp"
#include "runtime/resident.hpp"

namespace plait::graph {
namespace {

bool views_any(const Tensor& tensor, const std::unordered_set<const Source*>& variables) {
  bool found = false;
  std::unordered_set<const Source*> seen;
  const auto is_done = [&](const Source& source) {
    found = found || variables.contains(&source);
    return source.kind != Source::Kind::deferred || seen.contains(&source);
  };
  visit_operands_first(*Access::view(tensor).source, is_done,
                       [&](const Source& source) { seen.insert(&source); });
  return found;
}

}  // namespace

struct FunctionPlans::Impl {
  explicit Impl(const Options& given) : options(given), cache({.max_memory = given.max_memory}) {}

  Options options;
  PlanCache cache;
};

FunctionPlans::FunctionPlans(const Options& options) : impl_(std::make_shared<Impl>(options)) {
  check_options(options);
}

FunctionPlans::Plan FunctionPlans::compile(const Graph& graph, const Program& program) const {
  const auto none_fits = [](const PlanCache::Entry&) { return false; };
  return {impl_->cache.get<PlanCache::Entry>(nullptr, none_fits, [&] {
    auto entry = std::make_shared<PlanCache::Entry>();
    entry->plan = impl_->cache.compile(graph, program, impl_->options);
    return entry;
  })};
}

std::optional<std::vector<Array>> FunctionPlans::run(const Plan& plan,
                                                     const std::vector<Array>& inputs) const {
  auto entry = std::static_pointer_cast<PlanCache::Entry>(plan.entry.lock());
  if (entry == nullptr) return std::nullopt;
  // Looking it up makes it the most recently used.
  const auto is_it = [&](const PlanCache::Entry& other) { return &other == entry.get(); };
  impl_->cache.get<PlanCache::Entry>(nullptr, is_it, [&] { return entry; });

  const auto suits = [](const Array& input, const runtime::Plan::Port& port) {
    return input.dtype() == port.type.dtype && input.shape() == port.type.shape;
  };
  if (!std::ranges::equal(inputs, entry->plan->inputs, suits))
    fail("an argument's shape or type was changed while the function was being traced");

  runtime::AddressSpace* space = nullptr;  // results stay on a device if any input is there
  std::vector<runtime::PortMemory> ports;
  ports.reserve(inputs.size() + entry->plan->outputs.size());
  for (const Array& input : inputs) {
    ports.push_back(runtime::memory_of(input));
    if (space == nullptr) space = runtime::space_of(input);
  }
  std::vector<Array> outputs;
  outputs.reserve(entry->plan->outputs.size());
  for (const auto& port : entry->plan->outputs) {
    outputs.push_back(runtime::uninitialized_in(space, port.type.dtype, port.type.shape));
    ports.push_back(runtime::memory_of(outputs.back()));
  }
  impl_->cache.with_engine(*entry, [&](Engine& engine) { Access::run(engine, ports); });
  return outputs;
}

void set_label(Graph& graph, const std::string& label) { Access::state(graph)->label = label; }

void copy_together(Program& program, std::vector<Tensor> values, const std::vector<Tensor>& variables) {
  std::unordered_set<const Source*> written;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (views_any(values[i], written)) values[i] = snapshot(program, values[i]);
    written.insert(Access::view(variables.at(i)).source);
  }
  for (std::size_t i = 0; i < values.size(); ++i) copy(program, values[i], variables[i]);
}

Tensor positions_along(Program& program, const Tensor& indices, std::int64_t extent) {
  return map(program, ops::Function::position, indices, extent);
}

}  // namespace plait::graph
