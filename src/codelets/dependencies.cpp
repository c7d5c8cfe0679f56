#include "codelets/dependencies.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "codelets/embedded.hpp"
#include "codelets/line_markers.hpp"

namespace plait::codelets {
namespace {

namespace fs = std::filesystem;

/// Removes any blanks and then `prefix` from the start of `text`, and returns whether `prefix` was there.
bool skip_past(std::string_view& text, std::string_view prefix) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// The places where headers may be looked for. Directives count whether or not `#if` leaves them in.
class HeaderSearch {
 public:
  /// Notes each `#include` and `__has_include` in a file of `folder`. Returns false if one of them names its
  /// header through a macro.
  bool scan(std::string_view text, const fs::path& folder) {
    constexpr std::string_view kWord = "include";
    skip_past(text, "\xef\xbb\xbf");
    for (std::size_t at = text.find(kWord); at != std::string_view::npos; at = text.find(kWord, at + 1)) {
      std::string_view before = text.substr(0, at);
      before.remove_prefix(before.find_last_of("\r\n") + 1);
      std::string_view after = text.substr(at + kWord.size());
      skip_past(after, "_next");
      const bool is_test = before.ends_with("__has_") && skip_past(after, "(");
      const bool is_directive = skip_past(before, "#") && skip_past(before, "") && before.empty();
      if (!is_test && !is_directive) continue;

      const bool is_quoted = skip_past(after, "\"");
      if (!is_quoted && !skip_past(after, "<")) return false;
      const fs::path name = after.substr(0, after.find_first_of(is_quoted ? "\"\n" : ">\n"));
      names_.insert(name);
      if (is_quoted) places_.insert(folder / name);
    }
    return true;
  }

  std::set<fs::path> places(const std::vector<fs::path>& search_path) const {
    std::set<fs::path> places = places_;
    for (const fs::path& folder : search_path) {
      for (const fs::path& name : names_) places.insert(folder / name);
    }
    return places;
  }

 private:
  std::set<fs::path> names_;
  std::set<fs::path> places_;  // beside the files that name them
};

/// A missing folder stands for all that would be in it, which saves most of the checks.
fs::path first_missing_part(fs::path place) {
  std::error_code ignored;
  while (place.parent_path().has_relative_path() && !fs::exists(place.parent_path(), ignored))
    place = place.parent_path();
  return place;
}

bool may_name_a_header(const std::string& flag) {
  const auto starts_flag = [&](std::string_view prefix) { return flag.starts_with(prefix); };
  constexpr auto kPrefixes =
      std::to_array<std::string_view>({"-include", "-imacros", "--include", "--imacros", "-Wp,", "@"});
  return std::ranges::any_of(kPrefixes, starts_flag) || flag.find("__has_include") != std::string::npos;
}

}  // namespace

std::optional<Dependencies> header_dependencies(const Code& code, const Compiler& compiler,
                                                std::string_view preprocessed) {
  if (std::ranges::any_of(compiler.options().flags, may_name_a_header)) return std::nullopt;
  Dependencies files;
  HeaderSearch search;
  if (!search.scan(code.text, code.file.parent_path())) return std::nullopt;
  if (!code.file.empty()) files.emplace(code.file, Stamp::content);
  for (const EmbeddedFile& header : embedded_headers()) search.scan(header.text, {});
  for (const auto& [file, is_system] : trace_origins(preprocessed).includes) {
    files.emplace(file, is_system ? Stamp::quick : Stamp::content);
    if (!search.scan(read_file(file).value_or(""), fs::path(file).parent_path())) return std::nullopt;
  }

  const std::vector<fs::path> search_path = compiler.search_path();
  if (search_path.empty()) return std::nullopt;
  for (const fs::path& place : search.places(search_path))
    files.emplace(first_missing_part(place), Stamp::quick);
  return files;
}

}  // namespace plait::codelets
