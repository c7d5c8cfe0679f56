// An Engine's reports. Only an IPUModel has cycles and memory per tile; elsewhere none are made up.
#include <iomanip>

#include "state.hpp"

namespace poplar {
namespace {

using detail::Access;
using detail::Compiled;

plait::TileProfile tile_profile(const Compiled& compiled) {
  return detail::refusing_as<poplar_error>([&] { return compiled.engine.tile_profile(); });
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
       << "Execution:\n  Runs: " << compiled.runs << "\n  Seconds: " << compiled.run_time.count()
       << "\n  Use an IPUModel for cycles\n";
  return text.str();
}

/// JSON's numbers are the same in every locale.
std::ostringstream json_stream() {
  std::ostringstream json;
  json.imbue(std::locale::classic());
  return json;
}

}  // namespace

void Engine::printProfileSummary(std::ostream& out, const OptionFlags& options) const {
  check_summary_options(options);
  const Compiled& compiled = Access::compiled(executable_);
  out << (compiled.is_model() ? tile_profile(compiled).summary : cpu_summary(compiled));
}

ProfileValue Engine::getGraphProfile() const {
  const Compiled& compiled = Access::compiled(executable_);
  const Target& target = compiled.target;
  std::ostringstream json = json_stream();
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
  std::ostringstream json = json_stream();
  json << R"({"runs": )" << compiled.runs << R"(, "seconds": )" << compiled.run_time.count();
  if (compiled.is_model()) json << R"(, "simulation": {"cycles": )" << tile_profile(compiled).cycles << '}';
  ProfileValue profile;
  profile.json_ = json.str() + '}';
  return profile;
}

}  // namespace poplar
