#include "plait/engine.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "devices/open.hpp"
#include "graph/front_end.hpp"
#include "graph/state.hpp"
#include "graph/streams.hpp"
#include "plait/experimental/compile.hpp"
#include "runtime/executor.hpp"

namespace plait {
namespace graph {

/// The inputs or the outputs of an Engine.
class Ports {
 public:
  Ports(std::string_view kind, std::span<const runtime::Plan::Port> ports) : kind_(kind) {
    for (const auto& [name, type, open_axes, is_updated] : ports) {
      positions_.emplace(name, infos_.size());
      infos_.push_back({name, type.dtype, type.shape});
    }
  }

  const std::vector<TensorInfo>& infos() const { return infos_; }

  std::size_t find(const std::string& name) const {
    const auto found = positions_.find(name);
    if (found == positions_.end()) {
      std::vector<std::string> names(infos_.size());
      std::ranges::transform(infos_, names.begin(), &TensorInfo::name);
      fail("there is no {0} named {1:?}; the {0}s are {2}", kind_, name, names);
    }
    return found->second;
  }

  /// The position of the port called `name`, which `array` must match.
  std::size_t match(const std::string& name, const Array& array) const {
    const std::size_t position = find(name);
    const TensorInfo& info = infos_[position];
    if (array.dtype() != info.dtype || array.shape() != info.shape) {
      fail("the {} {:?} must be {} {}, not {} {}", kind_, name, info.dtype, info.shape, array.dtype(),
           array.shape());
    }
    if (reinterpret_cast<std::uintptr_t>(array.data()) % size_of(array.dtype()) != 0) {
      fail("the array for the {} {:?} is not aligned for {}", kind_, name, array.dtype());
    }
    return position;
  }

 private:
  std::string_view kind_;
  std::vector<TensorInfo> infos_;
  std::map<std::string, std::size_t> positions_;
};

}  // namespace graph

namespace {

using runtime::memory_of;

/// All but the list of lengths, if there is one.
std::span<const runtime::Plan::Port> visible_outputs(const runtime::Plan& plan) {
  const auto is_open = [](const runtime::Plan::Port& port) { return !port.open_axes.empty(); };
  return std::span(plan.outputs)
      .first(plan.outputs.size() - (std::ranges::any_of(plan.outputs, is_open) ? 1 : 0));
}

}  // namespace

struct Engine::Impl {
  Impl(const std::shared_ptr<const runtime::Plan>& plan, std::shared_ptr<runtime::Workspace> workspace)
      : executor(runtime::Executor::create(plan, std::move(workspace))),
        streams(*executor),
        inputs("input", plan->inputs),
        outputs("output", visible_outputs(*plan)),
        bound(plan->inputs.size() + outputs.infos().size()),
        memory(bound.size()),
        by_address(bound.size()) {
    std::iota(by_address.begin(), by_address.end(), 0);
    if (outputs.infos().size() == plan->outputs.size()) return;
    lengths.resize(plan->outputs.back().type.shape[0]);
    memory.push_back({reinterpret_cast<std::byte*>(lengths.data())});
  }

  std::size_t first_output() const { return inputs.infos().size(); }

  const std::string& name(std::size_t port) const {
    return port < first_output() ? inputs.infos()[port].name : outputs.infos()[port - first_output()].name;
  }

  void bind(std::size_t port, const Array& array) {
    idle().bound[port] = array;
    are_bindings_checked = false;
  }

  /// Bindings are checked at a run, and not when they are made, since a caller who swaps two arrays
  /// passes through a state in which they overlap.
  void check_bindings() {
    for (std::size_t port = 0; port < bound.size(); ++port) {
      if (!bound[port])
        fail("no array is bound to the {} {:?}", port < first_output() ? "input" : "output", name(port));
    }
    const auto start = [&](std::size_t port) {
      return reinterpret_cast<std::uintptr_t>(bound[port]->data());
    };
    const auto end = [&](std::size_t port) { return start(port) + bound[port]->size_bytes(); };
    std::ranges::sort(by_address, {}, start);

    // An array that overlaps an earlier one also overlaps the one of that kind that reaches furthest.
    std::optional<std::size_t> furthest_input;
    std::optional<std::size_t> furthest_output;
    const auto check = [&](std::size_t port, std::optional<std::size_t> earlier) {
      if (!earlier || !overlap(*bound[port], *bound[*earlier])) return;
      fail("the array bound to the output {:?} overlaps the one bound to {:?}",
           name(std::max(port, *earlier)), name(std::min(port, *earlier)));
    };
    for (const std::size_t port : by_address) {
      const bool is_output = port >= first_output();
      check(port, furthest_output);
      if (is_output) check(port, furthest_input);
      std::optional<std::size_t>& furthest = is_output ? furthest_output : furthest_input;
      if (!furthest || end(port) > end(*furthest)) furthest = port;
    }
    are_bindings_checked = true;
  }

  void run_bound(std::size_t program, std::span<runtime::Timing> timings) {
    if (!are_bindings_checked) check_bindings();
    for (std::size_t port = 0; port < bound.size(); ++port) memory[port] = memory_of(*bound[port]);
    run(program, timings);
  }

  void run(std::size_t program, std::span<runtime::Timing> timings) {
    streams.check_connected(program);
    const Busy busy(*this);
    executor->run(program, memory, timings);
  }

  /// Without this guard, a stream's callback could change what the run is using.
  Impl& idle() {
    if (running) fail("the Engine is running; a callback cannot use it");
    return *this;
  }

  class Busy {
   public:
    explicit Busy(Impl& impl) : running_(&impl.idle().running) { *running_ = true; }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy() { *running_ = false; }

   private:
    bool* running_;
  };

  std::unique_ptr<runtime::Executor> executor;
  graph::Streams streams;
  graph::Ports inputs;
  graph::Ports outputs;
  std::vector<std::optional<Array>> bound;  // inputs, then outputs
  std::vector<runtime::PortMemory> memory;  // in the same order, for one run
  std::vector<std::size_t> by_address;      // positions in `bound`; kept, since a run allocates nothing
  Shape lengths;                            // of the outputs' open axes, in the last run
  bool are_bindings_checked = false;
  bool running = false;
};

Engine::Engine(const Graph& graph, const Program& program, const Options& options)
    : Engine(ir::compile(ir::lower(graph, program), options)) {}

Engine::Engine(const Graph& graph, const std::vector<Program>& programs, const Options& options)
    : Engine(ir::compile(ir::lower(graph, programs), options)) {}

Engine::Engine(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

Engine Engine::clone() const { return graph::Access::engine(impl_->executor->plan()); }

const std::vector<TensorInfo>& Engine::inputs() const { return impl_->inputs.infos(); }
const std::vector<TensorInfo>& Engine::outputs() const { return impl_->outputs.infos(); }

void Engine::bind_input(const std::string& name, const Array& array) {
  impl_->bind(impl_->inputs.match(name, array), array);
}

void Engine::bind_output(const std::string& name, const Array& array) {
  with_context([&] { return fmt::format("the output {:?}", name); }, [&] { array.mutable_data(); });
  impl_->bind(impl_->first_output() + impl_->outputs.match(name, array), array);
}

void Engine::connect(const std::string& stream, const Array& buffer) {
  impl_->idle().streams.connect(stream, buffer);
}

void Engine::connect(const std::string& stream, std::function<void(const Array&)> callback) {
  impl_->idle().streams.connect(stream, std::move(callback));
}

void Engine::print_to(std::ostream& out) { impl_->streams.print_to(out); }

Array Engine::read(const std::string& name) { return impl_->idle().streams.read(name); }

void Engine::write(const std::string& name, const Array& values) {
  impl_->idle().streams.write(name, values);
}

void Engine::run(std::size_t program) { impl_->idle().run_bound(program, {}); }

NamedArrays Engine::evaluate(const NamedArrays& inputs, std::size_t program) {
  impl_->idle();
  runtime::AddressSpace* space = nullptr;  // results stay on a device if any input is there
  for (const auto& [name, array] : inputs) {
    impl_->memory[impl_->inputs.match(name, array)] = memory_of(array);
    if (space == nullptr) space = runtime::space_of(array);
  }
  for (const TensorInfo& input : this->inputs()) {
    if (!inputs.contains(input.name)) fail("the input {:?} is missing", input.name);
  }
  NamedArrays results;
  std::size_t port = impl_->first_output();
  for (const auto& [name, dtype, shape] : outputs()) {
    impl_->memory[port++] = memory_of(results[name] = runtime::uninitialized_in(space, dtype, shape));
  }
  impl_->run(program, {});
  if (!impl_->lengths.empty()) {
    for (auto& [name, array] : results) array = runtime::trimmed(array, output_shape(name));
  }
  return results;
}

Shape Engine::output_shape(const std::string& name) const {
  const std::size_t position = impl_->outputs.find(name);
  const std::vector<runtime::Plan::Port>& ports = impl_->executor->plan()->outputs;
  std::size_t next = 0;
  for (const runtime::Plan::Port& earlier : std::span(ports).first(position))
    next += earlier.open_axes.size();
  Shape shape = ports[position].type.shape;
  for (const int axis : ports[position].open_axes) shape[axis] = impl_->lengths[next++];
  return shape;
}

std::vector<StepProfile> Engine::profile(std::size_t program) {
  const std::vector<runtime::Step>& steps = impl_->executor->plan()->steps;
  std::vector<runtime::Timing> timings(steps.size());
  impl_->idle().run_bound(program, timings);
  std::vector<StepProfile> profile;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const auto [start, seconds, runs, spared] = timings[i];
    const auto times = static_cast<double>(runs);
    if (runs > 0)
      profile.push_back({steps[i].kernel, steps[i].label, start, seconds,
                         times * steps[i].flops - spared.flops, times * steps[i].bytes - spared.bytes, runs});
  }
  return profile;
}

TileProfile Engine::tile_profile() const {
  const auto& profile = impl_->executor->plan()->tile_profile;
  if (!profile) fail("only an Engine compiled for the device \"model\" has a tile profile");
  return profile(impl_->executor->runs());
}

std::string Engine::describe() const { return impl_->executor->describe(); }

Engine graph::Access::engine(const std::shared_ptr<const runtime::Plan>& plan,
                             std::shared_ptr<runtime::Workspace> workspace) {
  if (workspace == nullptr) workspace = std::make_shared<runtime::Workspace>();
  return Engine(std::make_unique<Engine::Impl>(plan, std::move(workspace)));
}

void graph::Access::run(Engine& engine, std::span<const runtime::PortMemory> ports) {
  std::ranges::copy(ports, engine.impl_->idle().memory.begin());
  engine.impl_->run(0, {});
}

Engine ir::compile(std::unique_ptr<Module> module, const Options& options) {
  runtime::ConstantCache cache;
  return graph::Access::engine(runtime::compile(*module, *open_device(options), options, cache));
}

}  // namespace plait
