#include "cli/infer/evidence.hpp"

#include "base/fail.hpp"

namespace plait::cli {

bp::Evidence evidence_of(const GraphCommand& command, const bp::FactorGraph& graph) {
  bp::Evidence evidence = command.evidence ? graph.read_evidence(*command.evidence) : bp::Evidence();
  for (const std::string& text : command.observations) {
    // A state's name may hold another, as ">=7.5" does.
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos) fail("--observe takes VAR=STATE, not {:?}", text);
    with_context([&] { return "--observe " + text; },
                 [&] {
                   const std::int64_t variable = graph.find_variable(text.substr(0, equals));
                   evidence.push_back({variable, graph.find_state(variable, text.substr(equals + 1))});
                 });
  }
  return evidence;
}

}  // namespace plait::cli
