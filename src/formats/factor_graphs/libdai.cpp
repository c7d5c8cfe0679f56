// libDAI's .fg. Variables have any labels, tables run the first variable fastest, and zeros may be left out.
#include <map>
#include <set>

#include "base/limits.hpp"
#include "formats/factor_graphs/factor_graph_readers.hpp"

namespace plait::formats {
namespace {

struct SparseFactor {
  std::vector<std::int64_t> labels;
  std::vector<std::pair<std::int64_t, double>> entries;
};

/// What the factors read so far have declared.
struct Declared {
  std::map<std::int64_t, std::int64_t> states;  ///< Each label's number of states.
  std::int64_t state_count = 0;
  std::int64_t entry_count = 0;
};

SparseFactor read_factor(Scanner& scanner, Declared& declared) {
  SparseFactor factor;
  factor.labels.resize(read_count(scanner, "the size of a scope"));
  for (std::int64_t& label : factor.labels)
    label = scanner.integer("a variable", 0, std::numeric_limits<std::int64_t>::max());
  std::int64_t size = 1;
  for (std::set<std::int64_t> seen; const std::int64_t label : factor.labels) {
    const std::int64_t count = scanner.integer("a number of states", 1, limits::kStatesOfVariable);
    if (!declared.states.contains(label)) declared.state_count += count;
    if (const std::int64_t known = declared.states.try_emplace(label, count).first->second; known != count)
      scanner.fail("variable {} has {} states here, but {} in an earlier factor", label, count, known);
    if (!seen.insert(label).second) scanner.fail("variable {} is in one factor's scope twice", label);
    size *= count;
    if (size > limits::kEntriesOfFactor)
      scanner.fail("this table is past the limit of {} entries", limits::kEntriesOfFactor);
  }
  declared.entry_count += size;
  factor.entries.resize(read_count(scanner, "the number of entries"));
  for (auto& [index, log] : factor.entries) {
    index = scanner.integer("the position of an entry", 0, size - 1);
    log = log_of_potential(scanner, scanner.real("an entry of a table"));
  }
  std::ranges::sort(factor.entries);
  const auto twice =
      std::ranges::adjacent_find(factor.entries, {}, [](const auto& entry) { return entry.first; });
  if (twice != factor.entries.end()) scanner.fail("this table lists entry {} twice", twice->first);
  return factor;
}

}  // namespace

FactorGraphFile read_libdai(const TextFile& file) {
  Scanner scanner(file, "#");
  Declared declared;
  std::vector<SparseFactor> sparse;
  for (std::int64_t left = read_count(scanner, "the number of factors"); left > 0; --left) {
    sparse.push_back(read_factor(scanner, declared));
    check_unlisted(scanner, file, declared.state_count, declared.entry_count);
  }
  expect_end(scanner, "the last factor");

  FactorGraphFile graph;
  with_context([&] { return file.path().string(); },
               [&] {
                 std::map<std::int64_t, std::int32_t> positions;
                 for (const auto& [label, count] : declared.states) {
                   positions[label] = graph.factors.variable_count();
                   graph.factors.add_variables(1, count);
                   graph.variables.push_back(std::to_string(label));
                   graph.named.insert(graph.variables.back(), positions[label]);
                 }
                 for (const SparseFactor& factor : sparse) {
                   std::vector<std::int32_t> scope(factor.labels.size());
                   std::ranges::transform(factor.labels, scope.rbegin(),
                                          [&](std::int64_t label) { return positions[label]; });
                   const std::int64_t size = graph.factors.check_scope(FactorKind::table, scope);
                   const FactorList::Room room =
                       graph.factors.add_factors(FactorKind::table, 1, std::ssize(scope), size, false);
                   std::ranges::copy(scope, room.scopes.begin());
                   std::ranges::fill(room.values, kImpossible);
                   for (const auto& [index, log] : factor.entries) room.values[index] = log;
                 }
               });
  return graph;
}

}  // namespace plait::formats
