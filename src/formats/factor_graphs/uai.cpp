// The formats of the UAI inference competitions: models, whose tables run the last variable fastest,
// evidence and results.
#include "base/limits.hpp"
#include "base/write_file.hpp"
#include "formats/factor_graphs/factor_graph_readers.hpp"

namespace plait::formats {

namespace {

/// A row may add up to less than 1, since published networks have evidence folded into their tables.
void check_bayes_rows(const Scanner& scanner, std::size_t table, std::span<const double> logs,
                      std::size_t states) {
  for (std::size_t row = 0; row < logs.size() / states; ++row) {
    double sum = 0;
    for (const double log : logs.subspan(row * states, states)) sum += std::exp(log);
    if (sum <= 1 + kRowSumTolerance) continue;
    scanner.fail(
        "row {} of table {} sums to {:.6g}, which is more than 1; "
        "in a BAYES file the child is the last variable of a scope and changes fastest. "
        "For other weights, write MARKOV",
        row, table, sum);
  }
}

}  // namespace

FactorGraphFile read_uai(const TextFile& file) {
  Scanner scanner(file, "#");
  while (!scanner.at_end() && (scanner.rest().starts_with("c ") || scanner.rest().starts_with("//")))
    scanner.rest_of_line();
  const std::string_view type = scanner.word("MARKOV or BAYES");
  const bool is_bayes = to_lower(type) == "bayes";
  if (!is_bayes && to_lower(type) != "markov")
    scanner.fail("expected MARKOV or BAYES, but found {}", quote(type));

  FactorList factors;
  for (std::int64_t left = read_count(scanner, "the number of variables"); left > 0; --left) {
    const std::int64_t states = scanner.integer("a number of states", 1, limits::kStatesOfVariable);
    at_line(scanner, [&] { factors.add_variables(1, states); });
    check_unlisted(scanner, file, factors.state_count(), 0);
  }

  std::vector<std::int32_t> scopes;
  std::vector<std::size_t> ends(read_count(scanner, "the number of factors"));
  for (std::size_t& end : ends) {
    const std::size_t begin = scopes.size();
    for (std::int64_t left = read_count(scanner, "the size of a scope"); left > 0; --left)
      scopes.push_back(
          static_cast<std::int32_t>(scanner.integer("a variable", 0, factors.variable_count() - 1)));
    end = scopes.size();
    at_line(scanner, [&] { factors.check_scope(FactorKind::table, std::span(scopes).subspan(begin)); });
  }

  std::vector<double> logs;
  for (std::size_t factor = 0; factor < ends.size(); ++factor) {
    const std::span<const std::int32_t> scope(scopes.data() + (factor > 0 ? ends[factor - 1] : 0),
                                              scopes.data() + ends[factor]);
    logs.resize(read_count(scanner, "the size of a table"));
    if (const std::int64_t wanted = factors.check_scope(FactorKind::table, scope); std::ssize(logs) != wanted)
      scanner.fail("table {} is declared with {} entries, but its scope {} has {} joint states", factor,
                   logs.size(), scope, wanted);
    for (double& log : logs) log = log_of_potential(scanner, scanner.real("an entry of a table"));
    if (is_bayes && !scope.empty()) check_bayes_rows(scanner, factor, logs, factors.states(scope.back()));
    at_line(scanner, [&] { factors.add_factor(FactorKind::table, scope, logs); });
  }
  expect_end(scanner, "the last table");
  return {std::move(factors)};
}

std::vector<std::pair<std::int32_t, std::int32_t>> read_uai_evidence(const std::filesystem::path& path,
                                                                     const FactorList& factors) {
  const TextFile file(path);
  Scanner scanner(file, "#");
  std::int64_t words = 0;
  for (Scanner counter = scanner; !counter.at_end(); ++words) counter.word("a number");
  if (words == 0) return {};

  // A count and its pairs are an odd number of words. The layout of 2010 puts the number of cases in front.
  const auto read_number = [&](std::string_view what) {
    return scanner.integer(what, 0, std::numeric_limits<std::int32_t>::max());
  };
  const std::int64_t first = read_number("the number of observations");
  const bool counts_cases = first == 1 && words % 2 == 0;
  const std::int64_t count = counts_cases ? read_number("the number of observations") : first;
  if (words != 2 * count + (counts_cases ? 2 : 1)) {
    scanner.fail(
        "expected {} observations, each a variable and a state, but {} numbers follow; "
        "a file may hold only one case",
        count, words - (counts_cases ? 2 : 1));
  }
  std::vector<std::pair<std::int32_t, std::int32_t>> evidence(count);
  for (auto& [variable, state] : evidence) {
    variable = static_cast<std::int32_t>(scanner.integer("a variable", 0, factors.variable_count() - 1));
    state = static_cast<std::int32_t>(
        scanner.integer(fmt::format("a state of variable {}", variable), 0, factors.states(variable) - 1));
  }
  return evidence;
}

void write_uai_marginals(const std::filesystem::path& path,
                         const std::vector<std::span<const double>>& marginals) {
  std::string text = fmt::format("MAR\n{}", marginals.size());
  for (const std::span<const double> marginal : marginals)
    text += fmt::format(" {} {}", marginal.size(), fmt::join(marginal, " "));
  write_file(path, {text, "\n"});
}

void write_uai_assignment(const std::filesystem::path& path, std::span<const std::int64_t> states) {
  std::string text = fmt::format("MAP\n{}", states.size());
  for (const std::int64_t state : states) text += fmt::format(" {}", state);
  write_file(path, {text, "\n"});
}

void write_uai_log10_z(const std::filesystem::path& path, double log10_z) {
  write_file(path, {fmt::format("PR\n{}\n", log10_z)});
}

}  // namespace plait::formats
