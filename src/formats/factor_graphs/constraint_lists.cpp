// Lists of constraints on binary variables: DIMACS CNF, MacKay's alist, and lists of NAND factors.
#include "base/limits.hpp"
#include "formats/factor_graphs/factor_graph_readers.hpp"

namespace plait::formats {
namespace {

FactorList read_binary_variables(Scanner& scanner) {
  const std::int64_t count =
      scanner.integer("the number of variables", 0, std::ssize(scanner.rest()) + limits::kUnlistedVariables);
  FactorList factors;
  at_line(scanner, [&] { factors.add_variables(count, 2); });
  return factors;
}

/// A literal is a variable and the state that satisfies it. Repeats count once, and a clause that has both
/// states of a variable is no constraint.
void add_clause(FactorList& factors, std::vector<std::pair<std::int32_t, double>>& literals) {
  std::ranges::sort(literals);
  literals.erase(std::unique(literals.begin(), literals.end()), literals.end());
  std::vector<std::int32_t> scope;
  std::vector<double> states;
  for (const auto& [variable, state] : literals) {
    if (!scope.empty() && scope.back() == variable) return;
    scope.push_back(variable);
    states.push_back(state);
  }
  factors.add_factor(FactorKind::clause, scope, states);
}

/// Each list has as many entries as its degree says, from 1 to `most`. Zeros are padding.
std::vector<std::vector<std::int32_t>> read_lists(Scanner& scanner, const std::vector<std::int64_t>& degrees,
                                                  std::string_view what, std::int64_t most) {
  std::vector<std::vector<std::int32_t>> lists(degrees.size());
  for (std::size_t i = 0; i < degrees.size(); ++i) {
    while (std::ssize(lists[i]) < degrees[i]) {
      if (const std::int64_t number = scanner.integer(what, 0, most); number > 0)
        lists[i].push_back(static_cast<std::int32_t>(number - 1));
    }
    std::ranges::sort(lists[i]);
    if (const auto twice = std::ranges::adjacent_find(lists[i]); twice != lists[i].end())
      scanner.fail("this list has {} twice", *twice + 1);
  }
  return lists;
}

}  // namespace

bool is_cnf_dialect(std::string_view word) {
  const std::string dialect = to_lower(word);
  return dialect == "cnf" || dialect == "wcnf" || dialect == "pcnf";
}

FactorGraphFile read_cnf(const TextFile& file) {
  Scanner scanner(file, "cC#wv");  // read_cnf_weights reads what this skips
  const std::string_view mark = scanner.word("the line \"p cnf\"");
  // To the scanner, the dialect would begin a comment.
  scanner.skip(std::min(scanner.rest().find_first_not_of(" \t"), scanner.rest().size()));
  const std::string_view dialect = scanner.rest().substr(0, scanner.rest().find_first_of(" \t\r\n"));
  if (to_lower(mark) != "p" || !is_cnf_dialect(dialect))
    scanner.fail("expected \"p cnf\", and the numbers of variables and of clauses");
  scanner.skip(dialect.size());
  FactorGraphFile graph{.factors = read_binary_variables(scanner), .first_number = 1};
  const std::int64_t variables = graph.factors.variable_count();
  const std::int64_t clauses =
      scanner.integer("the number of clauses", 0, std::numeric_limits<std::int64_t>::max());
  if (to_lower(dialect) == "pcnf") scanner.rest_of_line();  // the size of the projection
  // These come first, since the clauses of MaxSAT would be refused for the wrong reason.
  const std::vector<std::array<double, 2>> weights = read_cnf_weights(file, graph.factors.variable_count());

  std::vector<std::pair<std::int32_t, double>> literals;
  for (std::int64_t clause = 0; clause < clauses; ++clause) {
    if (scanner.at_end() || scanner.rest().starts_with('%'))
      scanner.fail("the header declares {} clauses, but the file has only {}", clauses, clause);
    literals.clear();
    while (const std::int64_t literal =
               scanner.integer("a literal, or the 0 that ends a clause", -variables, variables))
      literals.emplace_back(std::abs(literal) - 1, literal > 0 ? 1 : 0);
    at_line(scanner, [&] { add_clause(graph.factors, literals); });
  }
  // SATLIB's files go on with "%" and "0".
  if (!scanner.at_end() && !scanner.rest().starts_with('%')) expect_end(scanner, "the last clause");
  for (std::int32_t variable = 0; variable < std::ssize(weights); ++variable) {
    if (weights[variable] != std::array{0.0, 0.0})
      graph.factors.add_factor(FactorKind::table, std::array{variable}, weights[variable]);
  }
  return graph;
}

FactorGraphFile read_alist(const TextFile& file) {
  Scanner scanner(file, "#");
  std::vector<std::int64_t> bit_degrees(read_count(scanner, "the number of bits"));
  std::vector<std::int64_t> check_degrees(read_count(scanner, "the number of checks"));
  if (Scanner line = scanner; !line.at_line_end()) {
    const std::string_view order = line.word("the order of a field");
    if (line.at_line_end())
      scanner.fail("a third number marks a non-binary code, over GF({}); only binary codes are supported",
                   order);
  }
  const std::int64_t most_checks = scanner.integer("the most checks on a bit", 0, std::ssize(check_degrees));
  const std::int64_t most_bits = scanner.integer("the most bits in a check", 0, std::ssize(bit_degrees));
  for (std::int64_t& degree : bit_degrees) degree = scanner.integer("the degree of a bit", 0, most_checks);
  for (std::int64_t& degree : check_degrees) degree = scanner.integer("the degree of a check", 0, most_bits);
  const auto checks_of = read_lists(scanner, bit_degrees, "a check", std::ssize(check_degrees));
  const auto bits_of = read_lists(scanner, check_degrees, "a bit", std::ssize(bit_degrees));
  while (!scanner.at_end() && scanner.rest().starts_with('0')) scanner.integer("padding", 0, 0);
  expect_end(scanner, "the last check");

  std::vector<std::vector<std::int32_t>> transposed(bits_of.size());
  for (std::int32_t bit = 0; bit < std::ssize(checks_of); ++bit) {
    for (const std::int32_t check : checks_of[bit]) transposed[check].push_back(bit);
  }
  FactorGraphFile graph{.factors = {}, .first_number = 1};
  with_context([&] { return file.path().string(); },
               [&] {
                 graph.factors.add_variables(std::ssize(checks_of), 2);
                 for (std::size_t check = 0; check < bits_of.size(); ++check) {
                   if (bits_of[check] != transposed[check])
                     fail("the lists by bit and by check disagree about check {}", check + 1);
                   graph.factors.add_factor(FactorKind::parity, bits_of[check], std::array{0.0});
                 }
               });
  return graph;
}

FactorGraphFile read_nand_list(const TextFile& file) {
  Scanner scanner(file, "#");
  FactorList factors = read_binary_variables(scanner);
  std::vector<std::pair<std::int32_t, double>> literals;
  for (std::int64_t left = read_count(scanner, "the number of factors"); left > 0; --left) {
    literals.resize(read_count(scanner, "the size of a NAND factor"));
    for (auto& literal : literals) {
      if (scanner.at_line_end())
        scanner.fail("the line ends before the {} variables of its NAND factor", literals.size());
      literal = {scanner.integer("a variable", 0, factors.variable_count() - 1), 0};
    }
    if (!scanner.at_line_end())
      scanner.fail("the line goes on after the {} variables of its NAND factor", literals.size());
    at_line(scanner, [&] { add_clause(factors, literals); });
  }
  expect_end(scanner, "the last factor");
  return {std::move(factors)};
}

}  // namespace plait::formats
