#include "base/limits.hpp"
#include "formats/factor_graphs/factor_graph_readers.hpp"

namespace plait::formats {
namespace {

using Reader = FactorGraphFile (*)(const TextFile&);
using Words = std::vector<std::string_view>;

/// The first few words of the first few lines that are neither blank nor comments.
std::vector<Words> first_lines(std::string_view text) {
  constexpr std::size_t kLines = 3;
  constexpr std::size_t kWords = 3;
  constexpr std::string_view kSpace = " \t\f\v";
  std::vector<Words> lines;
  while (!text.empty() && lines.size() < kLines) {
    if (text.starts_with("/*")) {
      text.remove_prefix(std::min(text.find("*/"), text.size() - 2) + 2);
      continue;
    }
    std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    Words words;
    for (std::size_t start = 0; (start = line.find_first_not_of(kSpace)) != std::string_view::npos;) {
      const std::string_view word = line.substr(start, line.find_first_of(kSpace, start) - start);
      if (word.starts_with('#') || word.starts_with("//") || (to_lower(word) == "c" && words.empty())) break;
      words.push_back(word);
      if (words.size() == kWords) break;
      line.remove_prefix(start + word.size());
    }
    if (!words.empty()) lines.push_back(std::move(words));
  }
  return lines;
}

Reader reader_by_keyword(const std::vector<Words>& lines) {
  const std::string first = lines.empty() ? "" : to_lower(lines[0][0]);
  if (first == "markov" || first == "bayes") return read_uai;
  if (first == "network" || first == "variable") return read_bif;
  return first == "p" && lines[0].size() > 1 && is_cnf_dialect(lines[0][1]) ? read_cnf : nullptr;
}

Reader reader_by_extension(const std::filesystem::path& path) {
  constexpr auto kReaders = std::to_array<std::pair<std::string_view, Reader>>({{".uai", read_uai},
                                                                                {".bif", read_bif},
                                                                                {".fg", read_libdai},
                                                                                {".cnf", read_cnf},
                                                                                {".dimacs", read_cnf},
                                                                                {".alist", read_alist},
                                                                                {".qc", read_quasi_cyclic}});
  const auto* found =
      std::ranges::find(kReaders, extension_of(path), [](const auto& entry) { return entry.first; });
  return found != kReaders.end() ? found->second : nullptr;
}

/// The formats that are all numbers differ in how many their first lines have.
Reader reader_by_shape(const std::vector<Words>& lines) {
  const auto is_numbers = [](const Words& words) {
    return std::ranges::all_of(words, [](std::string_view word) { return parse_integer(word).has_value(); });
  };
  if (lines.empty() || !is_numbers(lines[0])) return nullptr;
  // A non-binary alist has three numbers here too, but only two on its next line.
  if (lines[0].size() > 2) return lines.size() > 1 && lines[1].size() > 2 ? read_quasi_cyclic : nullptr;
  if (lines[0].size() == 1)
    return lines.size() > 1 && lines[1].size() == 1 && is_numbers(lines[1]) ? read_libdai : nullptr;
  // An alist's second line has its two largest degrees, where a list of NAND factors has an arity and a
  // scope.
  const bool has_degrees = lines.size() > 1 && lines[1].size() == 2 && lines[1][0] != "1";
  return has_degrees ? read_alist : read_nand_list;
}

Reader reader_for(const std::filesystem::path& path, std::string_view text) {
  const std::vector<Words> lines = first_lines(text);
  if (const Reader reader = reader_by_keyword(lines)) return reader;
  const Reader by_shape = reader_by_shape(lines);
  const Reader by_extension = reader_by_extension(path);
  // An alist whose columns have one entry each begins like a list of NAND factors.
  const bool is_code = by_extension == read_alist || by_extension == read_quasi_cyclic;
  const bool is_unsure = by_shape == nullptr || (by_shape == read_nand_list && is_code) ||
                         (by_shape == read_quasi_cyclic && by_extension != nullptr);
  return is_unsure ? by_extension : by_shape;
}

}  // namespace

std::int64_t read_count(Scanner& scanner, std::string_view what) {
  const std::int64_t count = scanner.integer(what, 0, std::numeric_limits<std::int64_t>::max());
  if (count > std::ssize(scanner.rest()) / 2)
    scanner.fail("{} is declared as {}, but the file ends too soon to hold so many", what, count);
  return count;
}

void check_unlisted(const Scanner& scanner, const TextFile& file, std::int64_t states, std::int64_t entries) {
  const auto check = [&](std::int64_t count, std::string_view what, std::int64_t most) {
    if (count <= most) return;
    scanner.fail(
        "the graph has {} {} so far, past the limit of {} that a file of this size may leave unlisted; "
        "check the declared counts",
        count, what, most);
  };
  const std::int64_t bytes = std::ssize(file.text());
  check(states, "states", limits::kUnlistedStates + bytes);
  check(entries, "entries in its tables", limits::kUnlistedEntries + limits::kEntriesInByte * bytes);
}

double log_of_potential(const Scanner& scanner, double potential) {
  if (!(potential >= 0 && std::isfinite(potential)))
    scanner.fail(
        "a table's entries must be finite and zero or more, not {}; give weights rather than logarithms",
        potential);
  return std::log(potential);
}

void expect_end(Scanner& scanner, std::string_view last) {
  if (scanner.at_end()) return;
  const std::string_view word = scanner.word("more");
  scanner.fail("unexpected {} after {}; check the declared counts", quote(word), last);
}

bool is_factor_graph_file(const std::filesystem::path& path, std::string_view beginning) {
  return reader_for(path, beginning) != nullptr;
}

FactorGraphFile read_factor_graph(const std::filesystem::path& path) {
  const TextFile file(path);
  if (file.text().empty()) fail("{}: the file is empty", path.string());
  const Reader reader = reader_for(path, file.text());
  if (reader == nullptr) {
    fail(
        "{}: this is not a factor graph; "
        "give UAI, BIF, libDAI's .fg, DIMACS CNF, alist, .qc or a list of NAND factors",
        path.string());
  }
  return reader(file);
}

}  // namespace plait::formats
