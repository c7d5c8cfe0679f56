#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "bp/factor_graph.hpp"
#include "bp/simplify.hpp"

namespace plait::bp {

void write_bif(const std::filesystem::path& file, const FactorGraph& graph) {
  const FloatMode mode(false);
  with_context([&] { return file.string(); },
               [&] {
                 if (const std::string flaw = as_network(graph).flaw; !flaw.empty())
                   fail("BIF holds a Bayesian network, but {}", flaw);
               });
  formats::FactorGraphFile network{std::move(*as_tables(Access::content(graph).factors, true))};
  for (std::int64_t variable = 0; variable < graph.variable_count(); ++variable) {
    network.variables.push_back(graph.variable_name(variable));
    std::vector<std::string>& names = network.states.emplace_back();
    for (std::int64_t state = 0; state < graph.state_count(variable); ++state)
      names.push_back(graph.state_name(variable, state));
  }
  formats::write_bif(file, network);
}

}  // namespace plait::bp
