#include "nn/runner.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/float_mode.hpp"
#include "base/memory.hpp"
#include "base/shape.hpp"
#include "graph/budget.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/state.hpp"

namespace plait::nn {
namespace {

/// Six seconds of Piper's speech, or twelve of Kokoro's.
constexpr std::int64_t kFirstGuess = 512;
/// An appended network cannot be compiled again, so it gets more.
constexpr std::int64_t kAppendedGuess = 4096;
/// Exporters leave axes open that never change, so a refusal of lengths matters only once it recurs.
constexpr int kExactPlansToWarnOf = 3;

template <class ArrayOrTensor>
void check_inputs(const std::vector<Port>& ports, const std::map<std::string, ArrayOrTensor>& inputs) {
  const auto is_given = [&](const Port& port) { return inputs.contains(port.name); };
  if (std::ranges::count_if(ports, is_given) < std::ssize(inputs)) {
    for (const auto& [name, value] : inputs) find_input(ports, name);  // refuses the stray one
  }
  for (const Port& port : ports) {
    const auto given = inputs.find(port.name);
    if (given == inputs.end()) refuse_missing(port);
    check_input(port, given->second.dtype(), given->second.shape());
  }
}

[[noreturn]] void refuse_as_one_plan(const Obstacle& obstacle) {
  fail("{}, so the network is several plans, and only `run` can take it", obstacle.message);
}

Shape shape_for(const graph::Extents& extents, const SymbolValues& values) {
  Shape shape(extents.size());
  std::ranges::transform(extents, shape.begin(),
                         [&](const graph::Extent& extent) { return extent.value(values); });
  return shape;
}

/// Results stay on a device if any input is there.
runtime::AddressSpace* space_for_results(Arguments arguments) {
  for (const auto& [shape, array] : arguments) {
    if (array != nullptr && runtime::space_of(*array) != nullptr) return runtime::space_of(*array);
  }
  return nullptr;
}

NamedArrays all_moved_to(runtime::AddressSpace* space, NamedArrays arrays) {
  for (auto& [name, array] : arrays) array = runtime::moved_to(space, array);
  return arrays;
}

bool have_hints(const graph::Extents& extents) {
  return std::ranges::all_of(extents, [](const graph::Extent& extent) { return extent.hint().has_value(); });
}

/// Whether the network takes an attention cache and gives it back, under the names that exporters use.
bool is_decoder(const Network& network) {
  const auto has = [](const auto& ports, std::string_view prefix) {
    return std::ranges::any_of(ports, [&](const Port& port) { return port.name.starts_with(prefix); });
  };
  return has(network.inputs(), "past") && has(network.outputs(), "present");
}

}  // namespace

/// One try at making a plan.
class Runner::Attempt {
 public:
  Attempt(const Network& network, Arguments arguments, const Choices& choices, std::int64_t guess)
      : network_(&network),
        plan_(
            std::make_shared<NetworkPlan>(Signature(network, arguments, choices, graph_, program_, inputs_))),
        guess_{guess} {}

  const Signature& signature() const { return plan_->signature; }
  bool has_lengths() const { return !graph::symbols_of(graph_).empty(); }

  std::optional<Obstacle> lower(bool is_whole, const Carries* carries) {
    Lowered lowered = is_whole ? network_->lower(graph_, program_, inputs_, guess_)
                               : network_->lower_first_plan(graph_, program_, inputs_);
    if (lowered.obstacle) return lowered.obstacle;
    plan_->continuation = std::move(lowered.continuation);
    if (guess_.is_used) plan_->guessed_capacity = guess_.capacity;
    if (plan_->continuation) return std::nullopt;

    if (carries != nullptr && !update_caches(*carries, lowered.outputs))
      return Obstacle{"the data decide the shape of a cache"};
    for (const Port& port : network_->outputs()) {
      const auto output = lowered.outputs.find(port.name);
      if (output == lowered.outputs.end()) continue;
      graph_.output(port.name, output->second);
      const graph::Extents extents = graph::extents_of(output->second);
      plan_->output_extents.push_back(have_hints(extents) ? std::optional(extents) : std::nullopt);
    }
    return std::nullopt;
  }

  std::shared_ptr<NetworkPlan> finish(const Compiler& compiler) {
    plan_->plan = compiler(graph_, program_);
    return plan_;
  }

 private:
  /// Takes the caches' next values out of `outputs`. Returns false if their shapes could not be known.
  bool update_caches(const Carries& carries, NamedTensors& outputs) {
    std::size_t ports = graph::Access::state(graph_)->inputs.size();
    for (const auto& [position, name] : carries) {
      const Port& port = network_->inputs()[position];
      const Signature::Input& input = signature().inputs()[position];
      const Tensor& past = inputs_.at(port.name);
      const Tensor& present = outputs.at(name);
      const graph::Extents extents = graph::extents_of(present);
      if (!have_hints(extents)) return false;
      const auto is_declared = [](const Dim& dim, const graph::Extent& extent) {
        return !dim.size || are_equal(extent, *dim.size) == true;
      };
      if (present.dtype() != past.dtype() || present.rank() != past.rank() ||
          (port.shape && present.size() > 0 && !std::ranges::equal(*port.shape, extents, is_declared))) {
        fail("the output {:?}, {} {}, cannot be carried to the input {:?}, {}", name, present.dtype(),
             present.shape(), port.name, to_string(port));
      }
      if (present.size() == 0 || graph::is_same_view(present, past)) continue;

      // Any other value goes to a second array, so that a step which fails leaves the first as it was.
      const bool fits = input.port && present.shape() == input.capacities && graph::extends(present, past);
      graph::carry(present, fits ? past
                                 : graph::external_variable(graph_, fmt::format("(next {})", port.name),
                                                            present.dtype(), present.shape()));
      plan_->updates.push_back({position, fits ? *input.port : ports++, extents});
    }
    for (const auto& [position, name] : carries) outputs.erase(name);
    return true;
  }

  const Network* network_;
  Graph graph_;
  Program program_;
  NamedTensors inputs_;
  std::shared_ptr<NetworkPlan> plan_;
  Guess guess_;
};

Runner::Runner(std::string file, std::unique_ptr<Network> network, const Options& options)
    : file_(std::move(file)),
      network_(std::move(network)),
      plans_({.max_memory = options.max_memory,
              .expects_more_plans = std::ranges::any_of(network_->inputs(), has_open_shape),
              .generates_tokens = is_decoder(*network_)}),
      compiler_{options, &plans_},
      stops_at_lengths_(options.device == "cpu"),
      guess_(kFirstGuess) {}

std::vector<Argument> Runner::arguments_in(const NamedArrays& inputs) const {
  check_inputs(network_->inputs(), inputs);
  std::vector<Argument> arguments;
  arguments.reserve(inputs.size());
  for (const Port& port : network_->inputs()) {
    const Array& array = inputs.at(port.name);
    arguments.push_back({&array.shape(), &array});
  }
  return arguments;
}

const Carries& Runner::intern(const Carries& carries) {
  const std::scoped_lock lock(mutex_);
  return *carries_.insert(carries).first;
}

void Runner::raise_guess(std::int64_t needed) {
  element_count({needed});
  const auto capacity =
      static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(needed + needed / 4)));
  const std::scoped_lock lock(mutex_);
  guess_ = std::max(guess_.load(), capacity);
}

std::shared_ptr<NetworkPlan> Runner::plan_for(Arguments arguments, SymbolValues& values,
                                              const Carries* carries) {
  const auto fits = [&](const NetworkPlan& plan) {
    return plan.guessed_capacity.value_or(INT64_MAX) >= guess_ && plan.signature.bind(arguments, values);
  };
  std::shared_ptr<NetworkPlan> plan =
      plans_.get<NetworkPlan>(carries != nullptr ? static_cast<const void*>(carries) : this, fits,
                              [&] { return compile(arguments, Goal::run, carries); });
  plan->signature.bind(arguments, values);
  return plan;
}

/// Starts with the most general plan, and gives up what each Obstacle calls for.
std::shared_ptr<NetworkPlan> Runner::compile(Arguments arguments, Goal goal, const Carries* carries) {
  const FloatMode mode(false);
  Choices choices;
  std::string refusal;
  if (goal == Goal::run && options().device != "model")
    choices.ladder = stops_at_lengths_ ? Ladder::coarse : Ladder::fine;
  for (bool is_whole = true;;) {
    const graph::Budget budget(options().max_memory);
    Attempt attempt(*network_, arguments, choices, guess_);
    std::optional<Obstacle> obstacle;
    std::shared_ptr<NetworkPlan> plan;
    try {
      obstacle = attempt.lower(is_whole, carries);
      if (!obstacle) plan = attempt.finish(compiler_);
    } catch (const InputError& error) {
      // Without lengths, a message has the true shapes, and a plan may fit a limit that its capacity would
      // not.
      if (!attempt.has_lengths() || goal == Goal::engine) throw;
      refusal = error.what();
      obstacle.emplace();
    }
    if (plan != nullptr) {
      if (!refusal.empty() && ++exact_plans_ == kExactPlansToWarnOf && options().warn)
        options().warn(
            fmt::format("{}: each length needs a plan of its own, since a plan for many was refused: {}",
                        file_, refusal));
      return plan;
    }

    const auto is_argument = [&](const std::string& name) {
      const auto port = std::ranges::find(network_->inputs(), name, &Port::name);
      return port != network_->inputs().end() &&
             arguments[port - network_->inputs().begin()].array != nullptr;
    };
    const bool can_build_in = !obstacle->inputs.empty() && std::ranges::all_of(obstacle->inputs, is_argument);
    if (!obstacle->symbols.empty()) {
      for (const std::size_t symbol : obstacle->symbols)
        choices.fixed.insert(attempt.signature().name_of(symbol));
    } else if (can_build_in && (obstacle->suits_key || goal == Goal::engine)) {
      choices.built_in.merge(obstacle->inputs);
    } else if (attempt.signature().has_symbols()) {
      choices.ladder.reset();
    } else if (carries != nullptr) {
      return std::make_shared<NetworkPlan>(attempt.signature());
    } else if (goal == Goal::run && is_whole) {
      is_whole = false;
      choices.ladder.reset();
    } else {
      refuse_as_one_plan(*obstacle);
    }
  }
}

NamedArrays Runner::run(NetworkPlan& plan, Arguments arguments, SymbolValues& values,
                        std::span<runtime::PortMemory> ports) {
  // Only the cpu is sure to touch no element past a length. For others, the arrays have the whole capacity.
  std::vector<Array> padded;
  if (plan.signature.has_symbols()) ports[0] = {reinterpret_cast<std::byte*>(values.data())};
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Signature::Input& input = plan.signature.inputs()[i];
    const Array* array = arguments[i].array;
    if (!input.port || array == nullptr) continue;
    if (reinterpret_cast<std::uintptr_t>(array->data()) % size_of(array->dtype()) != 0)
      fail("the array for the input {:?} is not aligned for {}", network_->inputs()[i].name, array->dtype());
    if (input.is_open && !stops_at_lengths_ && runtime::space_of(*array) == nullptr) {
      std::memcpy(padded.emplace_back(Array::zeros(array->dtype(), input.capacities)).mutable_data(),
                  array->data(), array->size_bytes());
      array = &padded.back();
    }
    ports[*input.port] = runtime::memory_of(*array);
  }
  runtime::AddressSpace* const space = plan.continuation ? nullptr : space_for_results(arguments);

  return plans_.with_engine(plan, [&](Engine& engine) {
    NamedArrays results;
    std::size_t port = engine.inputs().size();
    bool are_exact = true;
    for (std::size_t i = 0; const auto& [name, dtype, capacities] : engine.outputs()) {
      const graph::Extents* extents =
          plan.continuation || !plan.output_extents[i] ? nullptr : &*plan.output_extents[i];
      const bool is_exact = extents != nullptr && stops_at_lengths_;
      are_exact = are_exact && is_exact;
      ports[port++] =
          runtime::memory_of(results[name] = runtime::uninitialized_in(
                                 space, dtype, is_exact ? shape_for(*extents, values) : capacities));
      ++i;
    }
    graph::Access::run(engine, ports.first(port));
    for (auto& [name, array] : results) {
      if (!are_exact) array = runtime::trimmed(array, engine.output_shape(name));
    }
    return results;
  });
}

NamedArrays Runner::run(const NamedArrays& inputs) {
  const FloatMode mode(false);
  const std::vector<Argument> arguments = arguments_in(inputs);
  return with_enough_capacity([&] {
    SymbolValues values;
    const std::shared_ptr<NetworkPlan> plan = plan_for(arguments, values, nullptr);
    std::vector<runtime::PortMemory> ports(plan->plan->inputs.size() + plan->plan->outputs.size());
    NamedArrays results = run(*plan, arguments, values, ports);
    if (!plan->continuation) return results;
    return all_moved_to(space_for_results(arguments),
                        plan->continuation(all_moved_to(nullptr, inputs), results, compiler_));
  });
}

Engine Runner::engine_for(const NamedArrays& inputs) {
  const std::vector<Argument> arguments = arguments_in(inputs);
  // A network with fixed shapes shares its plan with `run`.
  const bool is_fixed = std::ranges::none_of(network_->inputs(), has_open_shape);
  SymbolValues values;
  std::shared_ptr<NetworkPlan> plan = is_fixed ? plan_for(arguments, values, nullptr) : nullptr;
  if (plan == nullptr || plan->continuation || plan->signature.has_symbols())
    plan = compile(arguments, Goal::engine, nullptr);
  if (plan->guessed_capacity) {
    run(inputs);  // so that the capacity holds at least what these inputs make
    if (plan->guessed_capacity < guess_) plan = compile(arguments, Goal::engine, nullptr);
  }
  return graph::Access::engine(plan->plan);
}

NamedTensors Runner::append(Graph& graph, Program& program, const NamedTensors& inputs) const {
  const FloatMode mode(false);
  check_inputs(network_->inputs(), inputs);
  if (!network_->follows_lengths()) {
    for (const auto& [name, tensor] : inputs)
      graph::expect_fixed(tensor, "this kind of network takes only whole axes");
  }
  const graph::Budget budget(options().max_memory);
  Program extended = program;  // a refusal leaves the caller's as it was
  Guess guess{std::max(kAppendedGuess, guess_.load())};
  auto [outputs, obstacle, continuation] = network_->lower(graph, extended, inputs, guess);
  if (obstacle && obstacle->inputs.empty()) refuse_as_one_plan(*obstacle);
  if (obstacle) fail("{}; pass a constant instead", obstacle->message);
  // An output may be a mere view of an input, which the caller may then overwrite.
  for (auto& [name, output] : outputs) output = graph::snapshot(extended, output);
  program = std::move(extended);
  return outputs;
}

}  // namespace plait::nn
