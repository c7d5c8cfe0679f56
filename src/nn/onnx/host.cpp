#include "nn/onnx/host.hpp"

#include <algorithm>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/interruption.hpp"
#include "base/shape.hpp"
#include "graph/budget.hpp"
#include "nn/onnx/operators/operators.hpp"

// NOLINTBEGIN(misc-no-recursion): the reader limits the nesting of graphs
namespace plait::nn::onnx {
namespace {

/// Work, in flops and elements, that the reference loops do in about the time that a small plan takes to
/// compile. Up to this much is interpreted between two plans.
constexpr double kWorkOnTheSpot = 1 << 18;
/// The same limit within a branch or a loop, whose shapes come up again and again, so that a plan soon pays.
constexpr double kWorkInBodies = 1 << 13;
/// The same limit for what is computed only once, where a plan would hold a second copy of the weights.
constexpr double kWorkOnConstants = 1 << 30;

/// Work that costs less than calling a plan.
constexpr double kTrivialWork = 1 << 10;

/// The work that may be interpreted rather than compiled.
struct Allowance {
  double most;
  double left;
};

using Held = std::shared_ptr<const Computed>;

Held hold(Array array) { return std::make_shared<Computed>(Computed{ArrayList({std::move(array)})}); }

template <class T>
T scalar_of(const Computed& computed, std::string_view what) {
  if (computed.is_sequence || computed.arrays[0].size() != 1) fail("{} must be one element", what);
  return to_vector<T>(computed.arrays[0]).front();
}

Held marked(const Held& held, bool is_fixed) {
  if (held->is_fixed == is_fixed) return held;
  return std::make_shared<Computed>(Computed{held->arrays.unshared(), held->is_sequence, is_fixed});
}

/// Stacks `items` along a new first axis. If there are none, the declaration gives their type and shape.
Array stack(const std::vector<Held>& items, const formats::onnx::ValueInfo& declared) {
  if (items.empty()) {
    Shape shape = {0};
    for (const auto& dim : declared.shape.value_or(std::vector<formats::onnx::Dim>()))
      shape.push_back(dim.size.value_or(0));
    return Array::zeros(declared.dtype.value_or(DType::float32), shape);
  }
  Graph graph;
  std::vector<Tensor> rows;
  for (const Held& item : items) {
    if (item->is_sequence) fail("a scan output cannot be a sequence");
    rows.push_back(graph.constant(item->arrays[0].reshape(splice(item->arrays[0].shape(), 0, 0, {1}))));
  }
  return graph::known_value(concat(rows, 0)).value();
}

/// The result of a step that only appends to a sequence, passes it on or looks into it. Lowering the step
/// would visit every item, and so make a loop that builds a sequence quadratic. Returns null for any other
/// step, and for a faulty one, which its lowering then refuses.
Held sequence_shortcut(const ScheduledNode& step, const SlotValues& slots) {
  std::vector<Held> inputs;
  for (const std::optional<Slot> slot : step.inputs) {
    if (slot) inputs.push_back(slots[*slot]);
  }
  if (inputs.empty() || !inputs[0]->is_sequence || inputs[0]->is_fixed) return nullptr;
  const bool has_gap =
      !std::ranges::all_of(std::span(step.inputs).first(inputs.size()), &std::optional<Slot>::has_value);
  if (has_gap || step.outputs.size() != 1 || !step.node->attributes.empty()) return nullptr;

  const ArrayList& items = inputs[0]->arrays;
  const auto count = static_cast<std::int64_t>(items.size());
  const auto position = [&](const Computed& given) -> std::int64_t {
    const bool suits =
        !given.is_sequence && given.arrays[0].size() == 1 && is_integer(given.arrays[0].dtype());
    const std::int64_t index = suits ? scalar_of<std::int64_t>(given, "a position") : INT64_MAX;
    return index < 0 ? index + count : index;
  };
  const auto is = [&](std::string_view op, std::size_t arity) {
    return step.node->op_type == op && inputs.size() == arity;
  };
  if (is("Identity", 1)) return inputs[0];
  if (is("SequenceLength", 1)) return hold(Array::from<std::int64_t>({}, {count}));
  if (is("SequenceAt", 2)) {
    const std::int64_t index = position(*inputs[1]);
    return index >= 0 && index < count ? hold(items[index]) : nullptr;
  }
  const bool appends = is("SequenceInsert", 2) || (is("SequenceInsert", 3) && position(*inputs[2]) == count);
  if (!appends || inputs[1]->is_sequence || (count > 0 && items[0].dtype() != inputs[1]->arrays[0].dtype()))
    return nullptr;
  return std::make_shared<Computed>(Computed{items.extended(inputs[1]->arrays[0]), true});
}

/// One step, lowered with the arrays that it reads as constants.
class Trial {
 public:
  Trial(const ScheduledNode& step, int opset, const SlotValues& slots)
      : step_(&step), scope_(Graph(), opset, Scope::Purpose::one_run) {
    for (const Slot slot : step.reads) scope_[slot] = as_constant(scope_.graph(), *slots[slot]);
    Program unused;
    if (const auto obstacle = scope_.lower(step, unused))
      fail("{}, which is not supported", obstacle->message);
    for (const Slot slot : step.writes) {
      for (const Tensor& tensor : scope_[slot].tensors()) {
        const double work = graph::work_behind(tensor);
        // Only within a plan does float16 go from node to node unrounded, so a plan is worth any cost.
        work_ += work > 0 && tensor.dtype() == DType::float16 && !reads_only_fixed(slots) ? HUGE_VAL : work;
      }
    }
  }

  double work() const { return work_; }

  void finish(SlotValues& slots) {
    const bool is_fixed =
        step_->node->op_type == "Shape" || step_->node->op_type == "Size" || reads_only_fixed(slots);
    for (const Slot slot : step_->writes) {
      std::optional<Computed> computed = compute_now(scope_[slot]);
      if (!computed) fail("shapes that depend on the data are not supported within it");
      computed->is_fixed = is_fixed && is_short(scope_[slot]);
      slots[slot] = std::make_shared<Computed>(std::move(*computed));
    }
  }

 private:
  bool reads_only_fixed(const SlotValues& slots) const {
    return std::ranges::all_of(step_->reads, [&](Slot slot) { return slots[slot]->is_fixed; });
  }

  const ScheduledNode* step_;
  Scope scope_;
  double work_ = 0;
};

}  // namespace

class Host::Run {
 public:
  Run(Host& host, SlotValues& slots, const Compiler& compiler)
      : host_(&host), slots_(slots), compiler_(&compiler) {}

  void run(const ScheduledGraph& subgraph, Route& route) {
    prepare(subgraph, route);
    for (const auto& [slot, held] : route.constants) slots_[slot] = held;
    std::span<const ScheduledNode* const> steps = route.steps;
    const double most = &subgraph == &host_->schedule_->main ? kWorkOnTheSpot : kWorkInBodies;
    for (Allowance allowance{most, most}; !steps.empty();)
      steps = steps.subspan(advance(steps, route.outputs, allowance));
  }

 private:
  void prepare(const ScheduledGraph& subgraph, Route& route) {
    const std::scoped_lock lock(route.preparing);
    if (route.is_prepared) return;
    route.constants.clear();
    std::map<Slot, int> readers;
    for (const Slot slot : route.outputs) ++readers[slot];
    for (const NodeList* steps : {&route.constant_steps, &route.steps}) {
      for (const ScheduledNode* step : *steps) {
        for (const Slot slot : step->reads) ++readers[slot];
      }
    }
    const auto keep = [&](Slot slot, const Held& held) {
      slots_[slot] = route.constants[slot] = marked(held, true);
    };
    Graph graph;
    for (const auto& [tensor, slot] : subgraph.constants)
      keep(slot, hold(graph::known_value(initial_value(graph, *tensor).tensor).value()));
    for (const ScheduledNode* const& step : route.constant_steps) {
      Allowance allowance{kWorkOnConstants, kWorkOnConstants};
      advance({&step, 1}, step->writes, allowance);
      for (const Slot slot : step->writes) keep(slot, slots_[slot]);
      for (const Slot slot : step->reads) {
        if (--readers[slot] == 0 && route.constants.erase(slot) > 0) slots_[slot] = nullptr;
      }
    }
    route.is_prepared = true;
  }

  /// Does the first of `steps`, and perhaps more. Returns how many.
  std::size_t advance(std::span<const ScheduledNode* const> steps, const std::vector<Slot>& wanted,
                      Allowance& allowance) {
    const ScheduledNode& step = *steps.front();
    const std::string& op = step.node->op_type;
    const auto naming_node = [&](const auto& work) {
      with_context([&] { return describe(*step.node); }, work);
    };
    if (op == "If") {
      naming_node([&] { branch(step); });
      return 1;
    }
    if (const Held result = sequence_shortcut(step, slots_)) {
      set_outputs(step, {result});
      return 1;
    }
    const graph::Budget budget(compiler_->options.max_memory);
    std::optional<Trial> trial;
    if (op != "Loop") trial.emplace(step, host_->schedule_->opset, slots_);
    const double work = trial ? trial->work() : HUGE_VAL;
    if (work > kTrivialWork && work > allowance.left) {
      allowance.left = allowance.most;
      if (const auto stage = stage_for(steps, wanted); stage->length() > 0) {
        stage->run(slots_, *compiler_->plans);
        return stage->length();
      }
    } else {
      allowance.left = step.op->reads_data ? allowance.most : allowance.left - work;
    }
    if (trial) {
      naming_node([&] { trial->finish(slots_); });
    } else {
      naming_node([&] { loop(step); });
    }
    return 1;
  }

  std::shared_ptr<Stage> stage_for(std::span<const ScheduledNode* const> steps,
                                   const std::vector<Slot>& wanted) {
    return compiler_->plans->get<Stage>(
        static_cast<const void*>(steps.data()), [&](const Stage& stage) { return stage.fits(slots_); },
        [&] { return std::make_shared<Stage>(steps, wanted, host_->schedule_->opset, slots_, *compiler_); });
  }

  const Held& input(const ScheduledNode& step, std::size_t index) const {
    if (index >= step.inputs.size() || !step.inputs[index]) fail("its input {} is missing", index);
    return slots_[step.inputs[index].value()];
  }

  void set_outputs(const ScheduledNode& step, const std::vector<Held>& results) {
    step.check_results(results.size());
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
      if (const std::optional<Slot> slot = step.outputs[i]) slots_[*slot] = results[i];
    }
  }

  std::vector<Held> call(const ScheduledGraph& subgraph, const std::vector<Held>& arguments) {
    subgraph.check_arguments(arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) slots_[subgraph.inputs[i].slot] = arguments[i];
    NodeList steps;
    for (const ScheduledNode& step : subgraph.steps) steps.push_back(&step);
    run(subgraph, host_->route_for(subgraph, steps));
    std::vector<Held> results;
    results.reserve(subgraph.outputs.size());
    for (const auto& [info, slot] : subgraph.outputs) results.push_back(slots_[slot]);
    return results;
  }

  void branch(const ScheduledNode& step) {
    const bool holds = scalar_of<bool>(*input(step, 0), "its condition");
    set_outputs(step, call(step.subgraph(holds ? "then_branch" : "else_branch"), {}));
  }

  /// Runs a Loop node. The attempt to compile it has checked the numbers of its inputs and outputs.
  void loop(const ScheduledNode& step) {
    const ScheduledGraph& body = step.subgraph("body");
    const auto has = [&](std::size_t index) { return index < step.inputs.size() && step.inputs[index]; };
    const std::int64_t most = has(0) ? scalar_of<std::int64_t>(*input(step, 0), "its trip count") : INT64_MAX;
    bool go = !has(1) || scalar_of<bool>(*input(step, 1), "its condition");

    std::vector<Held> arguments = {nullptr, hold(Array::from<bool>(body.scalar_shape(1), {true}))};
    for (std::size_t i = 2; i < step.inputs.size(); ++i) arguments.push_back(input(step, i));
    const std::size_t first_scan = arguments.size() - 1;
    std::vector<std::vector<Held>> scans(body.outputs.size() - first_scan);
    for (std::int64_t turn = 0; turn < most && go; ++turn) {
      poll_interruption();
      arguments[0] = hold(Array::from<std::int64_t>(body.scalar_shape(0), {turn}));
      // If the arguments counted as constants, each iteration would have plans of its own.
      for (Held& argument : arguments) argument = marked(argument, false);
      const std::vector<Held> results = call(body, arguments);
      go = scalar_of<bool>(*results[0], "its body's condition");
      for (std::size_t i = 1; i < first_scan; ++i) arguments[1 + i] = results[i];
      for (std::size_t i = 0; i < scans.size(); ++i) scans[i].push_back(results[first_scan + i]);
    }
    std::vector<Held> results(arguments.begin() + 2, arguments.end());
    for (std::size_t i = 0; i < scans.size(); ++i)
      results.push_back(hold(stack(scans[i], *body.outputs[first_scan + i].definition)));
    set_outputs(step, results);
  }

  Host* host_;
  SlotValues& slots_;
  const Compiler* compiler_;
};
// NOLINTEND(misc-no-recursion)

void Host::run(const ScheduledGraph& subgraph, const NodeList& steps, SlotValues& slots,
               const Compiler& compiler) {
  Run(*this, slots, compiler).run(subgraph, route_for(subgraph, steps));
}

Host::Route& Host::route_for(const ScheduledGraph& subgraph, const NodeList& steps) {
  const std::scoped_lock lock(mutex_);
  std::map<NodeList, Route>& routes = routes_[&subgraph];
  if (const auto known = routes.find(steps); known != routes.end()) return known->second;
  // The Route is built in a separate map, so that running out of memory leaves no partial one.
  std::map<NodeList, Route> apart;
  Route& route = apart[steps];
  for (const auto& [info, slot] : subgraph.outputs) route.outputs.push_back(slot);
  for (const ScheduledNode* step : steps)
    (schedule_->has_constant_results(*step) ? route.constant_steps : route.steps).push_back(step);
  return routes.insert(apart.extract(apart.begin())).position->second;
}

}  // namespace plait::nn::onnx
