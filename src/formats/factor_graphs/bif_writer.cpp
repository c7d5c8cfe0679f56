// Writes the Bayesian Interchange Format, in the dialect of the bnlearn repository, which most programs read.
#include <cctype>

#include "base/write_file.hpp"
#include "formats/factor_graphs/factor_graph_file.hpp"
#include "formats/text.hpp"

namespace plait::formats {
namespace {

/// Readers normalise the rows, which would change the distribution if they were further than this from it.
constexpr double kRoundingOfRow = 1e-5;

/// Few other programs read quotes, so only a name that needs them gets them.
std::string bif_name(const std::string& name) {
  if (name.find_first_of("\"\r\n") != std::string::npos) fail("BIF cannot hold the name {}", quote(name));
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-.+<>=").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return !name.empty() && std::ranges::all_of(name, is_plain) ? name : '"' + name + '"';
}

void add_probability(const FactorGraphFile& network, const Factor& factor, std::string& text) {
  const FactorList& factors = network.factors;
  const std::int32_t child = factor.scope.back();
  const std::span<const std::int32_t> parents = factor.scope.first(factor.scope.size() - 1);
  std::vector<std::string> names;
  for (const std::int32_t parent : parents) names.push_back(bif_name(network.variables[parent]));
  text += fmt::format("probability ( {}{}{} ) {{\n", bif_name(network.variables[child]),
                      parents.empty() ? "" : " | ", fmt::join(names, ", "));

  std::vector<double> row(factors.states(child));
  const auto rows = static_cast<std::int64_t>(factors.table_size(parents));
  for (std::int64_t number = 0; number < rows; ++number) {
    for (std::int64_t slot = std::ssize(parents) - 1, rest = number; slot >= 0;
         rest /= factors.states(parents[slot--]))
      names[slot] = bif_name(network.states[parents[slot]][rest % factors.states(parents[slot])]);
    const std::string label = parents.empty() ? "table" : fmt::format("({})", fmt::join(names, ", "));
    double sum = 0;
    for (std::int64_t state = 0; state < std::ssize(row); ++state)
      sum += row[state] = std::exp(factor.values[number * std::ssize(row) + state]);
    if (std::abs(sum - 1) > kRoundingOfRow) {
      fail("the probabilities of {}{} sum to {:.6g}, not 1", quote(network.variables[child]),
           parents.empty() ? "" : " given " + label, sum);
    }
    // The graph holds logarithms, so a 16th digit would only show their rounding.
    text += fmt::format("  {} {:.15g};\n", label, fmt::join(row, ", "));
  }
  text += "}\n";
}

}  // namespace

void write_bif(const std::filesystem::path& path, const FactorGraphFile& network) {
  std::string text = "network unknown {\n}\n";
  with_context([&] { return path.string(); },
               [&] {
                 for (std::size_t variable = 0; variable < network.variables.size(); ++variable) {
                   std::vector<std::string> states;
                   std::ranges::transform(network.states[variable], std::back_inserter(states), bif_name);
                   text += fmt::format("variable {} {{\n  type discrete [ {} ] {{ {} }};\n}}\n",
                                       bif_name(network.variables[variable]), states.size(),
                                       fmt::join(states, ", "));
                 }
                 network.factors.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
                   add_probability(network, factor, text);
                 });
               });
  write_file(path, {text});
}

}  // namespace plait::formats
