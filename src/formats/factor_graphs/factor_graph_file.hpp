// Factor graphs in UAI, BIF, libDAI's .fg, DIMACS CNF, alist, .qc, and lists of NAND factors.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/name_map.hpp"
#include "factors/factor_list.hpp"

namespace plait::formats {

struct FactorGraphFile {
  FactorList factors;
  /// The names of the variables, and of each one's states. One whose name is missing or empty is called by
  /// its number.
  std::vector<std::string> variables{};
  std::vector<std::vector<std::string>> states{};
  NameMap<std::string, std::int32_t> named{};  ///< The variables that have names.
  /// The number that the file gives its first variable.
  std::int64_t first_number = 0;
};

/// Decides by the file's `beginning_of`, which is empty for a pipe, and then by its extension.
bool is_factor_graph_file(const std::filesystem::path& path, std::string_view beginning);

// Refusals name the file and the line.
FactorGraphFile read_factor_graph(const std::filesystem::path& path);
/// Returns pairs of a variable of `factors` and its observed state.
std::vector<std::pair<std::int32_t, std::int32_t>> read_uai_evidence(const std::filesystem::path& path,
                                                                     const FactorList& factors);

// These write the UAI competitions' results: MAR, MAP and PR.
void write_uai_marginals(const std::filesystem::path& path,
                         const std::vector<std::span<const double>>& marginals);
void write_uai_assignment(const std::filesystem::path& path, std::span<const std::int64_t> states);
void write_uai_log10_z(const std::filesystem::path& path, double log10_z);

/// Each factor is the table of the last variable of its scope, and every variable and state has a name.
void write_bif(const std::filesystem::path& path, const FactorGraphFile& network);

}  // namespace plait::formats
