#include "formats/factor_graphs/bif_states.hpp"

#include <array>

namespace plait::formats {
namespace {

/// What lies between two words.
struct Gap {
  bool has_comma;
  bool has_space;
  bool is_in_brackets;
};

std::vector<Gap> gaps_between(const std::vector<std::string_view>& words) {
  std::vector<Gap> gaps;
  // Intervals mix the kinds of bracket, so one count serves all.
  for (std::size_t i = 1, depth = 0; i < words.size(); ++i) {
    for (const char c : words[i - 1]) {
      if (c == '(' || c == '[' || c == '{') ++depth;
      if ((c == ')' || c == ']' || c == '}') && depth > 0) --depth;
    }
    const std::string_view text(words[i - 1].end(), words[i].begin());
    const auto has = [&](std::string_view marks) {
      return text.find_first_of(marks) != std::string_view::npos;
    };
    // A quote ends a name under every rule.
    if (has("\"")) depth = 0;
    gaps.push_back({has(",\""), has(" \t\r\n\""), depth > 0});
  }
  return gaps;
}

/// The ways of telling which gaps separate names, from the likeliest.
constexpr auto kSeparators = std::to_array<bool (*)(const Gap&)>({
    [](const Gap& gap) { return gap.has_comma && !gap.is_in_brackets; },
    [](const Gap& gap) { return gap.has_comma && gap.has_space; },
    [](const Gap& gap) { return gap.has_comma; },
    [](const Gap& gap) { return !gap.is_in_brackets; },
});

}  // namespace

std::vector<std::string_view> join_state_names(const std::vector<std::string_view>& words,
                                               std::int64_t count) {
  if (std::ssize(words) <= count || words.empty()) return words;
  const std::vector<Gap> gaps = gaps_between(words);
  const auto* fitting = std::ranges::find_if(
      kSeparators, [&](const auto separates) { return std::ranges::count_if(gaps, separates) + 1 == count; });
  const auto separates = fitting != kSeparators.end() ? *fitting : kSeparators.front();
  if (fitting == kSeparators.end() && std::ranges::none_of(gaps, separates)) return words;
  std::vector names{words[0]};
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (separates(gaps[i - 1])) names.push_back(words[i]);
    names.back() = {names.back().begin(), words[i].end()};
  }
  return names;
}

bool StateNames::add(std::string_view name) {
  lengths_.insert(name.size());
  return numbers_.insert(name, static_cast<std::int32_t>(numbers_.entries().size())).second;
}

std::string_view StateNames::at_start_of(std::string_view label) const {
  for (const std::size_t length : lengths_) {
    if (length >= label.size() || label.substr(length, 1).find_first_of(" \t\r\n,)") != 0) continue;
    if (find(label.substr(0, length)) != nullptr) return label.substr(0, length);
  }
  return {};
}

}  // namespace plait::formats
