// An Engine's reports. Only an IPUModel has cycles and memory per tile; elsewhere none are made up.
#include "state.hpp"

namespace poplar {
namespace {

using detail::Access;
using detail::Compiled;

plait::TileProfile tile_profile(const Compiled& compiled) {
  return detail::refusing_as<poplar_error>([&] { return compiled.engine.tile_profile(); });
}

std::uint64_t profiled_cycles(const Compiled& compiled) {
  return compiled.unprofiled_since.value_or(compiled.cycles()) - compiled.profile.unprofiled_cycles;
}

/// The model's own summary counts every run.
std::string model_summary(const Compiled& compiled) {
  const plait::TileProfile all = tile_profile(compiled);
  const std::uint64_t cycles = profiled_cycles(compiled);
  if (std::cmp_equal(cycles, all.cycles)) return all.summary;
  return all.summary + "\nWhile profiling was on:\n  Runs: " + std::to_string(compiled.profile.runs) +
         "\n  Cycles: " + std::to_string(cycles) + '\n';
}

/// The summary is always whole, so these have nothing to add.
void check_summary_options(const OptionFlags& options) {
  constexpr std::array kKnown = {"colours", "showExecutionSteps", "showOptimizations",
                                 "showPerIpuMemoryUsage", "showVarStorage"};
  for (const auto& [name, value] : options) {
    if (std::ranges::find(kKnown, name) == kKnown.end()) {
      detail::fail<invalid_option>("there is no profile option ", std::quoted(name));
    }
  }
}

std::string cpu_summary(const Compiled& compiled) {
  std::ostringstream text;
  text << "Target:\n  This computer's processor, standing in for " << compiled.target.getNumTiles()
       << " tiles\n\n"
       << "Graph:\n";
  std::istringstream plan(compiled.engine.describe());
  for (std::string line; std::getline(plan, line);) text << "  " << line << '\n';
  text << "\nMemory Usage:\n  All tiles share this computer's memory; "
          "use an IPUModel for the bytes on each\n\n"
       << "Execution:\n  Runs: " << compiled.profile.runs << "\n  Seconds: " << compiled.profile.seconds
       << "\n  Use an IPUModel for cycles\n";
  return text.str();
}

/// Numbers in files are the same in every locale.
std::ostringstream plain_stream() {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  return text;
}

}  // namespace

void Engine::printProfileSummary(std::ostream& out, const OptionFlags& options) const {
  check_summary_options(options);
  const Compiled& compiled = Access::compiled(executable_);
  out << (compiled.is_model() ? model_summary(compiled) : cpu_summary(compiled));
}

ProfileValue Engine::getGraphProfile() const {
  const Compiled& compiled = Access::compiled(executable_);
  const Target& target = compiled.target;
  std::ostringstream json = plain_stream();
  json << R"({"target": {"type": )" << std::quoted(toString(target.getTargetType())) << R"(, "numTiles": )"
       << target.getNumTiles() << R"(, "bytesPerTile": )" << target.getBytesPerTile() << '}';
  if (compiled.is_model()) {
    json << R"(, "memory": {"byTile": {"total": [)";
    const char* separator = "";
    for (const std::size_t bytes : tile_profile(compiled).tile_bytes)
      json << std::exchange(separator, ", ") << bytes;
    json << "]}}";
  }
  ProfileValue profile;
  profile.json_ = json.str() + '}';
  return profile;
}

ProfileValue Engine::getExecutionProfile() const {
  const Compiled& compiled = Access::compiled(executable_);
  std::ostringstream json = plain_stream();
  json << R"({"runs": )" << compiled.profile.runs << R"(, "seconds": )" << compiled.profile.seconds;
  if (compiled.is_model()) json << R"(, "simulation": {"cycles": )" << profiled_cycles(compiled) << '}';
  ProfileValue profile;
  profile.json_ = json.str() + '}';
  return profile;
}

pva::Report Engine::getReport() const {
  const auto& blocks = Access::compiled(executable_).profile.latest_blocks;
  pva::Report report;
  report.execution_.blocks_.assign(blocks.begin(), blocks.end());
  return report;
}

void Engine::reportIntervals(std::ostream& out) const {
  std::ostringstream csv = plain_stream();
  csv << "program,start,end\n" << std::fixed << std::setprecision(9);
  for (const auto& run : Access::compiled(executable_).profile.latest_runs)
    csv << run.program << ',' << run.start << ',' << run.end << '\n';
  out << csv.str();
}

void Engine::disableExecutionProfiling() {
  Compiled& compiled = Access::compiled(executable_);
  if (!compiled.unprofiled_since) compiled.unprofiled_since = compiled.cycles();
}

void Engine::enableExecutionProfiling() {
  Compiled& compiled = Access::compiled(executable_);
  if (const auto since = std::exchange(compiled.unprofiled_since, std::nullopt))
    compiled.profile.unprofiled_cycles += compiled.cycles() - *since;
}

void Engine::resetExecutionProfile() {
  Compiled& compiled = Access::compiled(executable_);
  compiled.profile = {.unprofiled_cycles = compiled.unprofiled_since.value_or(compiled.cycles())};
}

Engine::TimerTimePoint Engine::getTimeStamp() const {
  TimerTimePoint now;
  now.time_ = Compiled::Clock::now();
  now.running_ = Access::compiled(executable_).running;
  return now;
}

std::string Engine::reportTiming(const TimerTimePoint& start, const TimerTimePoint& end) const {
  std::ostringstream text = plain_stream();
  text << "Elapsed: " << std::chrono::duration<double>(end.time_ - start.time_).count()
       << " s; running programs: " << end.running_ - start.running_ << " s";
  return text.str();
}

}  // namespace poplar
