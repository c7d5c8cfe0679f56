// What programs read and set in a tile's registers: cycle counts, and how floating-point numbers behave.
// A count is read in a transfer to or from the host, which no pass moves.
#include <regex.h>

#include "poplar/CSRFunctions.hpp"
#include "poplar/CycleCount.hpp"
#include "state.hpp"

namespace poplar {
namespace {

using detail::Call;
using detail::Compiled;
using detail::fail;
using detail::find_option;
using detail::Lowering;
using detail::Step;

/// Adds a statement that tells `note` the cycle at which it runs.
void mark(Lowering& lowering, plait::Program& program,
          const std::function<void(Compiled&, std::uint64_t)>& note) {
  plait::Graph& graph = lowering.state.graph;
  const plait::Tensor token = graph.constant(plait::Array::zeros(plait::DType::uint8, {}));
  graph.set_tile(token, 0);
  plait::send(program, token, lowering.host_stream([note](Compiled& compiled, const plait::Array&) {
    note(compiled, compiled.cycles());
  }));
}

/// Adds a statement that keeps the cycle at which it last ran.
std::shared_ptr<const std::uint64_t> mark_start(Lowering& lowering, plait::Program& program) {
  const auto start = std::make_shared<std::uint64_t>();
  mark(lowering, program, [start](Compiled&, std::uint64_t now) { *start = now; });
  return start;
}

/// With no `body`, it counts from when the Engine was loaded.
const Call kCount("count_cycles", [](const std::optional<program::Program>& body,
                                     const plait::Tensor& count) {
  if (count.dtype() != plait::DType::uint32 || count.size() != 2)
    fail<control_program_error>("a count of cycles must be two of UNSIGNED_INT");
  return Step{[=](Lowering& lowering, plait::Program& program) {
    lowering.counts_cycles = true;
    const auto start = body ? mark_start(lowering, program) : std::make_shared<const std::uint64_t>();
    if (body) plait::append(program, lowering.lower(*body));
    const std::string stream = lowering.host_stream([start](Compiled& compiled, const plait::Array& halves) {
      const std::uint64_t cycles = compiled.cycles() - *start;
      halves.mutable_values<std::uint32_t>()[0] = static_cast<std::uint32_t>(cycles);
      halves.mutable_values<std::uint32_t>()[1] = static_cast<std::uint32_t>(cycles >> 32);
    });
    plait::receive(program, stream, count);
  }};
});

Tensor new_count(Graph& graph, unsigned tile, const DebugContext& debugContext) {
  Tensor count = graph.addVariable(UNSIGNED_INT, {2}, debugContext);
  graph.setTileMapping(count, tile);
  return count;
}

bool matches(const std::string& pattern, const std::string& name) {
  regex_t whole;
  if (regcomp(&whole, ("^(" + pattern + ")$").c_str(), REG_EXTENDED | REG_NOSUB) != 0)
    fail<invalid_option>("the filter ", std::quoted(pattern), " is not a regular expression");
  const bool found = regexec(&whole, name.c_str(), 0, nullptr, 0) == 0;
  regfree(&whole);
  return found;
}

bool is_reported(const OptionFlags& options, pva::Program::Type type, const std::string& name) {
  const bool is_block = type == pva::Program::Type::Block;
  const auto filter = find_option(options, is_block ? "profiler.blocks.filter" : "profiler.programs.filter");
  if (!filter) return is_block;
  if (type != pva::Program::Type::StreamCopyMid) return matches(*filter, name);
  return find_option(options, "debug.instrumentExternalExchange") == "true";
}

const Call kBehaviour("behaviour", [](const detail::Handle<detail::GraphState>&, bool traps,
                                      bool is_stochastic) {
  return Step{[=](Lowering& lowering, plait::Program&) {
    if (is_stochastic && lowering.state.origin.journal->has_half)
      fail<control_program_error>("the program asks for stochastic rounding of HALF, which Plait cannot do");
    if (traps && !std::exchange(lowering.has_warned_of_traps, true))
      std::cerr
          << "plait: warning: floating-point exceptions will not trap; they give an infinity or a NaN\n";
  }};
});

}  // namespace

std::uint64_t Compiled::cycles() const {
  if (is_model()) return engine.tile_profile().cycles;
  return static_cast<std::uint64_t>(seconds_since_load() * target.getTileClockFrequency());
}

void Lowering::add_block(plait::Program& program, pva::Program::Type type, const std::string& name,
                         const plait::Program& body) {
  if (!is_reported(options, type, name)) return plait::append(program, body);
  counts_cycles = true;
  const auto start = mark_start(*this, program);
  plait::append(program, body);
  mark(*this, program,
       [start, what = std::make_shared<pva::Program>(type, name)](Compiled& compiled, std::uint64_t now) {
         if (!compiled.unprofiled_since)
           RunProfile::list(compiled.profile.latest_blocks, pva::Block(what, *start, now));
       });
}

Tensor cycleCount(Graph& graph, program::Sequence& prog, unsigned tile, const DebugContext& debugContext) {
  Tensor count = new_count(graph, tile, debugContext);
  detail::Access::steps(prog) = {kCount(prog, count)};
  return count;
}

Tensor cycleStamp(Graph& graph, program::Sequence& prog, unsigned tile, const DebugContext& debugContext) {
  Tensor count = new_count(graph, tile, debugContext);
  add_step(prog, kCount(std::nullopt, count));
  return count;
}

std::vector<Tensor> cycleStamp(Graph& graph, program::Sequence& prog, const std::vector<unsigned>& tiles,
                               SyncType, const DebugContext& debugContext) {
  std::vector<Tensor> counts;
  for (const unsigned tile : tiles) {
    if (counts.empty()) {
      counts.push_back(cycleStamp(graph, prog, tile, debugContext));
    } else {
      counts.push_back(new_count(graph, tile, debugContext));
      prog.add(program::Copy(counts.front(), counts.back()));
    }
  }
  return counts;
}

void setStochasticRounding(Graph& graph, program::Sequence& prog, bool behaviour, const DebugContext&) {
  add_step(prog, kBehaviour(detail::Access::handle(graph), false, behaviour));
}

void setFloatingPointBehaviour(Graph& graph, program::Sequence& prog, const FloatingPointBehaviour& behaviour,
                               const DebugContext&) {
  const bool traps = behaviour.inv || behaviour.div0 || behaviour.oflo;
  add_step(prog, kBehaviour(detail::Access::handle(graph), traps, behaviour.esr));
}

}  // namespace poplar
