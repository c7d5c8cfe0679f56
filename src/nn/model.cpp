#include <algorithm>

#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/memory.hpp"
#include "graph/budget.hpp"
#include "graph/front_end.hpp"
#include "graph/state.hpp"
#include "nn/network.hpp"
#include "plait/nn.hpp"

namespace plait::nn {
namespace {

Options with_defaults(Options options) {
  options.math = options.math.value_or(Math::fast);
  graph::check_options(options);
  return options;
}

std::unique_ptr<Network> open_within(const Options& options, const std::filesystem::path& file,
                                     const std::optional<std::filesystem::path>& weights) {
  const FloatMode mode(false);
  const graph::Budget budget(options.max_memory);
  return open_network(file, weights);
}

bool is_open(const Port& port) {
  return !port.shape || std::ranges::any_of(*port.shape, [](const Dim& dim) { return !dim.size; });
}

bool admits(const Port& port, DType dtype, const Shape& shape) {
  const auto agrees = [&](const Dim& dim, std::int64_t extent) {
    return port.resizable || dim.size.value_or(extent) == extent;
  };
  return dtype == port.dtype && (!port.shape || std::ranges::equal(*port.shape, shape, agrees));
}

template <class ArrayOrTensor>
void check_inputs(const std::vector<Port>& ports, const std::map<std::string, ArrayOrTensor>& inputs) {
  const auto is_given = [&](const Port& port) { return inputs.contains(port.name); };
  if (std::ranges::count_if(ports, is_given) < std::ssize(inputs)) {
    for (const auto& [name, value] : inputs) find_input(ports, name);  // refuses the stray one
  }
  for (const Port& port : ports) {
    if (!is_given(port)) fail("the input {:?}, {}, is missing", port.name, to_string(port));
    const ArrayOrTensor& value = inputs.at(port.name);
    if (!admits(port, value.dtype(), value.shape())) {
      fail("the input {:?} must be {}{}, not {} {}", port.name, to_string(port),
           port.resizable ? " or another shape of that rank" : "", value.dtype(), value.shape());
    }
  }
}

/// A network compiled for one set of input shapes.
struct FirstPlan : graph::PlanCache::Entry {
  /// `inputs` must have all the network's inputs, with their declared types.
  bool fits(const NamedArrays& inputs) const {
    const auto has_shape = [&](const auto& port) { return inputs.at(port.name).shape() == port.type.shape; };
    const auto has_value = [&](const auto& input) { return same_bits(inputs.at(input.first), input.second); };
    return std::ranges::all_of(plan->inputs, has_shape) && std::ranges::all_of(built_in, has_value);
  }

  NamedArrays without_built_in(NamedArrays inputs) const {
    for (const auto& [name, value] : built_in) inputs.erase(name);
    return inputs;
  }

  NamedArrays built_in;       ///< The inputs that decide a shape, which the plan has as constants.
  Continuation continuation;  ///< Null if the plan is the whole network.
};

[[noreturn]] void refuse_as_one_plan(const NeedsValues& needed) {
  fail("{}, so the network is several plans, and only `run` can take it", needed.what());
}

}  // namespace

std::string to_string(const Port& port) {
  if (!port.shape) return fmt::format("{} of any shape", port.dtype);
  std::vector<std::string> extents;
  for (const auto& [size, symbol] : *port.shape) {
    const std::string open = symbol.empty() ? "?" : symbol;
    extents.push_back(size ? fmt::to_string(*size) : open);
  }
  return fmt::format("{} [{}]", port.dtype, fmt::join(extents, ", "));
}

const Port& find_input(const std::vector<Port>& inputs, const std::string& name) {
  if (const auto port = std::ranges::find(inputs, name, &Port::name); port != inputs.end()) return *port;
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &Port::name);
  fail("there is no input named {:?}; the inputs are {}", name, names);
}

class Model::Impl {
 public:
  Impl(const std::filesystem::path& file, std::unique_ptr<Network> network, const Options& options)
      : file_(file.string()),
        network_(std::move(network)),
        plans_({.max_memory = options.max_memory,
                .expects_more_plans = std::ranges::any_of(network_->inputs(), is_open)}),
        compiler_{with_defaults(options), &plans_} {}

  const Network& network() const { return *network_; }
  const Options& options() const { return compiler_.options; }

  std::shared_ptr<Impl> with_network(std::unique_ptr<Network> network) const {
    return std::make_shared<Impl>(file_, std::move(network), compiler_.options);
  }

  template <class Work>
  auto naming_file(const Work& work) const {
    return with_context([&] { return file_; }, work);
  }

  NamedArrays run(const NamedArrays& inputs) {
    const FloatMode mode(false);
    const std::shared_ptr<FirstPlan> first = plan_for(inputs);
    NamedArrays results = plans_.evaluate(*first, first->without_built_in(inputs));
    return first->continuation ? first->continuation(inputs, results, compiler_) : results;
  }

  Engine engine_for(const NamedArrays& inputs) {
    const std::shared_ptr<FirstPlan> first = plan_for(inputs);
    return graph::Access::engine((first->continuation ? compile(inputs, Extent::whole) : first)->plan);
  }

 private:
  enum class Extent : std::uint8_t { first_plan, whole };

  std::shared_ptr<FirstPlan> plan_for(const NamedArrays& inputs) {
    check_inputs(network_->inputs(), inputs);
    return plans_.get<FirstPlan>(
        this, [&](const FirstPlan& first) { return first.fits(inputs); },
        [&] { return compile(inputs, Extent::first_plan); });
  }

  /// Which inputs decide a shape is found by trying: each attempt that fails names more of them.
  std::shared_ptr<FirstPlan> compile(const NamedArrays& inputs, Extent extent) {
    const FloatMode mode(false);
    NamedArrays built_in;
    while (true) {
      try {
        return compile(inputs, extent, built_in);
      } catch (const NeedsValues& needed) {
        if (needed.inputs().empty()) refuse_as_one_plan(needed);
        for (const std::string& name : needed.inputs()) built_in[name] = inputs.at(name).copy();
      }
    }
  }

  std::shared_ptr<FirstPlan> compile(const NamedArrays& inputs, Extent extent, const NamedArrays& built_in) {
    const graph::Budget budget(options().max_memory);
    Graph graph;
    Program program;
    NamedTensors tensors;
    for (const Port& port : network_->inputs()) {
      tensors[port.name] = built_in.contains(port.name)
                               ? graph.constant(built_in.at(port.name))
                               : graph.input(port.name, port.dtype, inputs.at(port.name).shape());
    }
    auto first = std::make_shared<FirstPlan>();
    first->built_in = built_in;
    if (extent == Extent::whole) {
      network_->declare_outputs(graph, network_->lower(graph, program, tensors));
    } else {
      first->continuation = network_->lower_first_plan(graph, program, tensors);
    }
    first->plan = compiler_(graph, program);
    return first;
  }

  std::string file_;
  std::unique_ptr<Network> network_;
  graph::PlanCache plans_;
  Compiler compiler_;
};

Model::Model(const std::filesystem::path& file, const Options& options)
    : impl_(std::make_shared<Impl>(file, open_within(options, file, std::nullopt), options)) {}

Model::Model(const std::filesystem::path& file, const std::filesystem::path& weights, const Options& options)
    : impl_(std::make_shared<Impl>(file, open_within(options, file, weights), options)) {}

const std::vector<Port>& Model::inputs() const { return impl_->network().inputs(); }
const std::vector<Port>& Model::outputs() const { return impl_->network().outputs(); }

const Options& Model::options() const { return impl_->options(); }

bool Model::lacks_weights() const { return impl_->network().lacks_weights(); }

Model Model::with_random_weights() const {
  Model model = *this;
  if (auto network = impl_->network().with_random_weights())
    model.impl_ = impl_->with_network(std::move(network));
  return model;
}

NamedArrays Model::run(const NamedArrays& inputs) const {
  return impl_->naming_file([&] { return impl_->run(inputs); });
}

Engine Model::compile(const NamedArrays& inputs) const {
  return impl_->naming_file([&] { return impl_->engine_for(inputs); });
}

NamedTensors Model::append(Graph& graph, Program& program, const NamedTensors& inputs) const {
  const FloatMode mode(false);
  return impl_->naming_file([&] {
    check_inputs(this->inputs(), inputs);
    try {
      const graph::Budget budget(options().max_memory);
      Program extended = program;  // a refusal leaves the caller's as it was
      NamedTensors outputs = impl_->network().lower(graph, extended, inputs);
      // An output may be a mere view of an input, which the caller may then overwrite.
      for (auto& [name, output] : outputs) output = graph::snapshot(extended, output);
      program = std::move(extended);
      return outputs;
    } catch (const NeedsValues& needed) {
      if (needed.inputs().empty()) refuse_as_one_plan(needed);
      fail("{}; pass a constant instead", needed.what());
    }
  });
}

}  // namespace plait::nn
