// A reader for each format of factor graphs, and what they share.
#pragma once

#include <array>

#include "formats/factor_graphs/factor_graph_file.hpp"
#include "formats/text.hpp"

namespace plait::formats {

FactorGraphFile read_uai(const TextFile& file);
FactorGraphFile read_bif(const TextFile& file);
FactorGraphFile read_libdai(const TextFile& file);
FactorGraphFile read_cnf(const TextFile& file);
FactorGraphFile read_alist(const TextFile& file);
FactorGraphFile read_quasi_cyclic(const TextFile& file);
FactorGraphFile read_nand_list(const TextFile& file);

/// Whether a word, in any case, may follow the "p" of a DIMACS header.
bool is_cnf_dialect(std::string_view word);

/// For each variable of a DIMACS file, the logarithms of its weights when false and when true. Empty if the
/// file has no weights. Refuses a projection, and MaxSAT.
std::vector<std::array<double, 2>> read_cnf_weights(const TextFile& file, std::int32_t variables);

/// The most by which a row's rounded probabilities may miss a sum of 1. Three times 0.33 passes.
inline constexpr double kRowSumTolerance = 0.01 + 1e-9;

/// Calls `work`, which does not use the scanner, and names the scanner's line in any refusal.
template <class Work>
decltype(auto) at_line(const Scanner& scanner, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    scanner.fail("{}", error.what());
  }
}

/// Reads a count of things that each take two characters or more. Refuses more than the file could hold.
std::int64_t read_count(Scanner& scanner, std::string_view what);

/// Refuses a graph with far more states, or more entries in its tables, than its file could list. A few bytes
/// could otherwise ask for all the memory there is.
void check_unlisted(const Scanner& scanner, const TextFile& file, std::int64_t states, std::int64_t entries);

/// Refuses a weight that is negative or not finite.
double log_of_potential(const Scanner& scanner, double potential);

/// `last` names what should have ended the file.
void expect_end(Scanner& scanner, std::string_view last);

}  // namespace plait::formats
