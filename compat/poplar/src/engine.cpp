#include <iomanip>

#include "state.hpp"

namespace poplar {

using detail::Access;
using detail::Compiled;
using detail::fail;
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

Compiled& loaded(const Executable& executable) {
  Compiled& compiled = Access::compiled(executable);
  if (!compiled.loaded) fail<poplar::runtime_error>("the Engine is on no device: call load first");
  return compiled;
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

Executable::Executable() = default;
Executable::Executable(Executable&&) noexcept = default;
Executable& Executable::operator=(Executable&&) noexcept = default;
Executable::~Executable() = default;

Executable Access::executable(Compiled&& compiled) {
  Executable executable;
  executable.compiled_ = std::make_unique<Compiled>(std::move(compiled));
  return executable;
}

Executable compileGraph(const Graph& graph, ArrayRef<program::Program> programs, const OptionFlags& options,
                        const ProgressFunc& progress, const DebugContext&) {
  check_options(options);
  detail::GraphState& state = Access::state(graph);
  finish_vertices(state);

  std::vector<plait::Program> bodies;
  std::set<std::string> streams;
  for (const program::Program& program : programs) {
    const detail::Statements& statements = Access::statements(program);
    bodies.push_back(statements.program);
    streams.insert(statements.streams.begin(), statements.streams.end());
  }

  if (progress) progress(0, 1);
  const bool is_model = state.target.getTargetType() == TargetType::IPU_MODEL;
  plait::Engine engine = refusing_as<graph_object_creation_error>(
      [&] { return plait::Engine(state.graph, bodies, {.device = is_model ? "model" : "cpu"}); });
  if (progress) progress(1, 1);
  return Access::executable({state.target, std::move(engine), state.ports, std::move(streams)});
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
    compiled.engine.print_to(*compiled.print_stream);
    for (const auto& [name, values] : compiled.ports.initial_values) compiled.engine.write(name, values);
  });
  compiled.loaded = true;
  compiled.runs = 0;
  compiled.run_time = {};
}

void Engine::run(unsigned program, const std::string& /*debugName*/) {
  Compiled& compiled = loaded(executable_);
  const auto start = std::chrono::steady_clock::now();
  refusing_as<application_runtime_error>([&] { compiled.engine.run(program); });
  compiled.run_time += std::chrono::steady_clock::now() - start;
  ++compiled.runs;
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
