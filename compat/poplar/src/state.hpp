// What lies behind the handles: Graph, ComputeSet, VertexRef, Program and Executable.
#pragma once

#include <deque>

#include "journal.hpp"
#include "pva/pva.hpp"

namespace poplar::detail {

/// A field that is given entry by entry. Plait takes a field whole, so the entries wait until compilation.
struct SizedField {
  std::size_t size = 0;
  std::map<std::size_t, plait::Tensor> tensors{};
  std::map<std::size_t, plait::Array> values{};
};

struct VertexState {
  plait::VertexRef vertex;
  std::map<std::string, SizedField> sized_fields{};
};

struct SetState {
  plait::ComputeSet vertices;
  std::string name;
  /// Ops that were added to the set. Like its vertices they are independent, so they may run after them.
  program::Sequence ops{};
};

/// What the host can reach, by name.
struct HostPorts {
  struct Write {
    plait::DType dtype;
    std::int64_t size;
  };

  std::map<std::string, DataStream> streams;
  std::map<std::string, RemoteBuffer> remote_buffers;
  std::map<std::string, Write> writes;
  /// Plait's variables start at zero, so each of these is a host write that `Engine::load` makes.
  std::vector<std::pair<std::string, plait::Array>> initial_values;
};

struct GraphState {
  Target target;
  plait::Graph graph;
  HostPorts ports{};
  std::set<std::filesystem::path> codelet_files{};
  /// The vertices that have sized fields.
  std::vector<Handle<VertexState>> unfinished{};
};

/// Hands every sized field to Plait.
void finish_vertices(GraphState& state);

/// Work for the host in the middle of a program. It gets the elements of a transfer, to fill or to read.
using HostWork = std::function<void(Compiled&, const plait::Array&)>;

/// Turns Poplar's programs into Plait's, for one Executable.
struct Lowering {
  plait::Program lower(const program::Program& source);
  /// Names a stream of this layer's own, whose every transfer does `work`.
  std::string host_stream(HostWork work);
  /// Adds `body` to `program`, to be reported as a block of this name if the options choose it.
  void add_block(plait::Program& program, pva::Program::Type type, const std::string& name,
                 const plait::Program& body);

  Recorded<GraphState>& state;
  const OptionFlags& options;
  /// The caller's streams that the programs use. Poplar lets the others be connected too.
  std::set<std::string> used_streams{};
  std::map<std::string, HostWork> host_streams{};
  bool counts_cycles = false;
  bool has_warned_of_traps = false;
};

/// A statement of a Program. It becomes Plait's only when compiled, since a compute set may grow until then.
struct Step {
  std::function<void(Lowering&, plait::Program&)> append;
  plait::Tensor result{};  ///< Of an op.
};

/// A Step whose statements are known already.
Step step_of(plait::Program statements, plait::Tensor result = {});
void add_step(program::Program& program, Handle<Step> step);

/// All that an Executable is compiled from, and so all that is saved of it.
struct Recipe {
  Recipe(const Handle<GraphState>& graph, ArrayRef<program::Program> programs, const OptionFlags& options);

  std::shared_ptr<Journal> journal;
  Journal::Extent extent;
  /// The Graph, the programs and the options, as a Writer puts them.
  std::string request;
};

Executable compile(const Handle<GraphState>& graph, ArrayRef<program::Program> programs,
                   const OptionFlags& options);

void write_json(const Graph& graph, ArrayRef<program::Program> programs, std::ostream& out);

/// What the runs have taken since an Engine was loaded, while profiling was on.
struct RunProfile {
  struct Run {
    unsigned program;
    double start;
    double end;
  };

  /// A server may run for ever, so only this many of the latest runs and blocks are listed.
  static constexpr std::size_t kMostListed = std::size_t{1} << 16;

  template <class T>
  static void list(std::deque<T>& latest, T more) {
    if (latest.size() == kMostListed) latest.pop_front();
    latest.push_back(std::move(more));
  }

  std::int64_t runs = 0;
  double seconds = 0;
  /// The cycles of an IPUModel that are left out.
  std::uint64_t unprofiled_cycles = 0;
  std::deque<Run> latest_runs{};
  std::deque<pva::Block> latest_blocks{};
};

struct Compiled {
  using Clock = std::chrono::steady_clock;

  bool is_model() const { return target.getTargetType() == TargetType::IPU_MODEL; }
  double seconds_since_load() const {
    return std::chrono::duration<double>(Clock::now() - load_time).count();
  }
  /// The cycles since the Engine was loaded: estimated on an IPUModel, and elsewhere by the clock.
  std::uint64_t cycles() const;

  Target target;
  Recipe recipe;
  plait::Engine engine;
  HostPorts ports;
  std::set<std::string> used_streams;
  std::map<std::string, HostWork> host_streams;

  bool loaded = false;
  Clock::time_point load_time = Clock::now();
  /// The caller's connections, by stream. They are kept because loading again starts from a fresh Engine.
  std::map<std::string, std::function<void(plait::Engine&)>> connections{};
  /// The rows of each RemoteBuffer that have been written. The others take no memory.
  std::map<std::string, std::map<std::uint64_t, std::vector<char>>> remote_rows{};
  std::ostream* print_stream = &std::cout;

  double running = 0;  ///< The seconds of all runs, profiled or not.
  RunProfile profile{};
  /// While profiling is off, the cycle at which that began.
  std::optional<std::uint64_t> unprofiled_since{};
};

/// Refuses an Engine that is on no device.
Compiled& loaded(const Executable& executable);
void check_replica(unsigned replica);

}  // namespace poplar::detail
