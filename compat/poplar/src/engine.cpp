#include "state.hpp"

namespace poplar {

using detail::Access;
using detail::Compiled;
using detail::fail;
using detail::loaded;
using detail::refusing_as;

namespace {

/// These families steer an IPU's compiler, runtime and reports. Anything else is likely a misspelling.
void check_options(const OptionFlags& options) {
  constexpr std::array kFamilies = {
      "autoReport.", "debug.",    "device.",       "exchange.", "experimental.",    "opt.",
      "prng.",       "profiler.", "remoteBuffer.", "runtime.",  "streamCallbacks.", "target."};
  for (const auto& option : options) {
    if (std::ranges::none_of(kFamilies,
                             [&](const char* family) { return option.first.starts_with(family); })) {
      fail<invalid_option>("there is no engine option ", std::quoted(option.first));
    }
  }
}

const DataStream& find_stream(const Compiled& compiled, const std::string& handle) {
  const auto found = compiled.ports.streams.find(handle);
  if (found == compiled.ports.streams.end())
    fail<stream_connection_error>("the Graph has no stream ", std::quoted(handle));
  return found->second;
}

const detail::HostPorts::Write& find_write(const Compiled& compiled, const std::string& handle) {
  const auto found = compiled.ports.writes.find(handle);
  if (found == compiled.ports.writes.end())
    fail<tensor_io_state_error>("the Graph has no host write ", std::quoted(handle));
  return found->second;
}

std::ptrdiff_t bytes_between(const void* begin, const void* end) {
  return static_cast<const char*>(end) - static_cast<const char*>(begin);
}

std::ptrdiff_t bytes_per_transfer(const DataStream& stream) {
  return detail::to_signed(stream.numElements() * size_of(Access::dtype(stream.elementType())));
}

void check_buffer(const std::string& handle, const void* begin, std::ptrdiff_t given, std::size_t needed) {
  if (begin == nullptr && needed > 0)
    fail<tensor_io_state_error>("the buffer for ", std::quoted(handle), " is null");
  if (std::cmp_not_equal(given, needed)) {
    fail<tensor_io_state_error>("the tensor ", std::quoted(handle), " has ", needed,
                                " bytes, but the buffer has ", given);
  }
}

/// `end` is a buffer or a callback.
template <class End>
void connect(Compiled& compiled, const std::string& handle, const End& end) {
  if (!compiled.used_streams.contains(handle)) return;
  const auto connection = [handle, end](plait::Engine& engine) { engine.connect(handle, end); };
  connection(compiled.engine);
  compiled.connections[handle] = connection;
}

void read(Compiled& compiled, const std::string& handle, void* buffer, std::optional<std::ptrdiff_t> bytes) {
  const plait::Array values =
      refusing_as<tensor_io_state_error>([&] { return compiled.engine.read(handle); });
  check_buffer(handle, buffer, bytes.value_or(values.size_bytes()), values.size_bytes());
  std::copy_n(static_cast<const char*>(values.data()), values.size_bytes(), static_cast<char*>(buffer));
}

void write(Compiled& compiled, const std::string& handle, const void* buffer,
           std::optional<std::ptrdiff_t> bytes) {
  const detail::HostPorts::Write& port = find_write(compiled, handle);
  const std::size_t needed = port.size * size_of(port.dtype);
  check_buffer(handle, buffer, bytes.value_or(needed), needed);
  refusing_as<tensor_io_state_error>(
      [&] { compiled.engine.write(handle, plait::Array::borrow(port.dtype, {port.size}, buffer)); });
}

}  // namespace

Compiled& detail::loaded(const Executable& executable) {
  Compiled& compiled = Access::compiled(executable);
  if (!compiled.loaded) fail<poplar::runtime_error>("the Engine is on no device: call load first");
  return compiled;
}

void detail::check_replica(unsigned replica) {
  if (replica != 0) fail<stream_connection_error>("there is one replica, so none is ", replica);
}

Executable::Executable() = default;
Executable::Executable(Executable&&) noexcept = default;
Executable& Executable::operator=(Executable&&) noexcept = default;
Executable::~Executable() = default;

Executable Access::executable(Compiled&& compiled) {
  Executable executable;
  executable.compiled_ = std::make_unique<Compiled>(std::move(compiled));
  return executable;
}

Executable detail::compile(const Handle<GraphState>& graph, ArrayRef<program::Program> programs,
                           const OptionFlags& options) {
  check_options(options);
  Recipe recipe(graph, programs, options);
  finish_vertices(*graph);

  Lowering lowering{*graph, options};
  std::vector<plait::Program> bodies;
  refusing_as<control_program_error>([&] {
    for (const program::Program& program : programs) bodies.push_back(lowering.lower(program));
  });

  const bool is_model = graph->target.getTargetType() == TargetType::IPU_MODEL;
  plait::Options settings{.device = is_model ? "model" : "cpu"};
  // Programs time work whose result they never read, and repeat it on the same operands.
  if (lowering.counts_cycles)
    settings.skip_passes = {"remove-dead-code", "eliminate-common-subexpressions", "hoist-loop-invariants"};
  plait::Engine engine =
      refusing_as<graph_object_creation_error>([&] { return plait::Engine(graph->graph, bodies, settings); });
  return Access::executable({graph->target, std::move(recipe), std::move(engine), graph->ports,
                             std::move(lowering.used_streams), std::move(lowering.host_streams)});
}

Executable compileGraph(const Graph& graph, ArrayRef<program::Program> programs, const OptionFlags& options,
                        const ProgressFunc& progress, const DebugContext&) {
  if (progress) progress(0, 1);
  Executable executable = compile(Access::handle(graph), programs, options);
  if (progress) progress(1, 1);
  return executable;
}

Engine::Engine(Executable&& executable, const OptionFlags& options) : executable_(std::move(executable)) {
  check_options(options);
}

void Engine::load(const Device& device) {
  Compiled& compiled = Access::compiled(executable_);
  const Target& built = compiled.target;
  const Target& given = device.getTarget();
  if (given.getTargetType() != built.getTargetType() || given.getNumTiles() < built.getNumTiles()) {
    fail<poplar::runtime_error>("the Graph was built for ", built.getNumTiles(), " tiles of type ",
                                toString(built.getTargetType()), ", but the device has ", given.getNumTiles(),
                                " of type ", toString(given.getTargetType()));
  }
  refusing_as<poplar::runtime_error>([&] {
    if (compiled.loaded) {
      compiled.engine = compiled.engine.clone();
      for (const auto& [handle, connection] : compiled.connections) connection(compiled.engine);
    }
    for (const auto& [name, work] : compiled.host_streams) {
      compiled.engine.connect(
          name, [&compiled, &work = work](const plait::Array& elements) { work(compiled, elements); });
    }
    compiled.engine.print_to(*compiled.print_stream);
    for (const auto& [name, values] : compiled.ports.initial_values) compiled.engine.write(name, values);
  });
  compiled.loaded = true;
  compiled.load_time = Compiled::Clock::now();
  compiled.profile = {};
  if (compiled.unprofiled_since) compiled.unprofiled_since = 0;
}

void Engine::run(unsigned program, const std::string& /*debugName*/) {
  Compiled& compiled = loaded(executable_);
  const double start = compiled.seconds_since_load();
  refusing_as<application_runtime_error>([&] { compiled.engine.run(program); });
  const double end = compiled.seconds_since_load();
  compiled.running += end - start;
  if (compiled.unprofiled_since) return;
  ++compiled.profile.runs;
  compiled.profile.seconds += end - start;
  detail::RunProfile::list(compiled.profile.latest_runs, {program, start, end});
}

void Engine::loadAndRun(const Device& device, unsigned program) {
  load(device);
  run(program);
}

void Engine::connectStream(StringRef handle, void* buffer) {
  const std::ptrdiff_t bytes = bytes_per_transfer(find_stream(Access::compiled(executable_), handle));
  connectStream(handle, buffer, buffer == nullptr ? nullptr : static_cast<char*>(buffer) + bytes);
}

void Engine::connectStream(StringRef handle, void* begin, void* end) {
  Compiled& compiled = Access::compiled(executable_);
  const DataStream& stream = find_stream(compiled, handle);
  const std::ptrdiff_t bytes = bytes_between(begin, end);
  const std::ptrdiff_t transfer = bytes_per_transfer(stream);
  if (bytes < transfer || (transfer > 0 && bytes % transfer != 0)) {
    fail<stream_connection_error>("the stream ", std::quoted(stream.handle()), " needs a multiple of ",
                                  transfer, " bytes, but the buffer has ", bytes);
  }
  const plait::DType dtype = Access::dtype(stream.elementType());
  refusing_as<stream_connection_error>([&] {
    connect(compiled, handle,
            plait::Array::borrow(dtype, {bytes / detail::to_signed(size_of(dtype))}, begin));
  });
}

void Engine::connectStreamToCallback(StringRef handle, StreamCallbackHandle callback) {
  Compiled& compiled = Access::compiled(executable_);
  const DataStream& stream = find_stream(compiled, handle);
  // Poplar's callbacks take a pointer to mutable elements, even those that only read.
  const auto transfer = [call = std::move(callback.transfer_)](const plait::Array& elements) {
    call(const_cast<void*>(elements.data()));
  };
  refusing_as<stream_connection_error>([&] { connect(compiled, stream.handle(), transfer); });
}

void Engine::connectStream(StringRef handle, unsigned replica, void* begin, void* end) {
  detail::check_replica(replica);
  connectStream(handle, begin, end);
}

void Engine::connectStreamToCallback(StringRef handle, unsigned replica, StreamCallbackHandle callback) {
  detail::check_replica(replica);
  connectStreamToCallback(handle, std::move(callback));
}

void Engine::readTensor(StringRef handle, void* buffer) { read(loaded(executable_), handle, buffer, {}); }

void Engine::readTensor(StringRef handle, void* begin, void* end) {
  read(loaded(executable_), handle, begin, bytes_between(begin, end));
}

void Engine::writeTensor(StringRef handle, const void* buffer) {
  write(loaded(executable_), handle, buffer, {});
}

void Engine::writeTensor(StringRef handle, const void* begin, const void* end) {
  write(loaded(executable_), handle, begin, bytes_between(begin, end));
}

void Engine::setPrintTensorStream(std::ostream& out) {
  Compiled& compiled = Access::compiled(executable_);
  compiled.print_stream = &out;
  compiled.engine.print_to(out);
}

}  // namespace poplar
