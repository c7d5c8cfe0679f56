#include "codelets/type_name.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "codelets/tokens.hpp"

namespace plait::codelets {
namespace {

using Tokens = std::span<const std::string_view>;

constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
    {"int8_t", "signed char"},   {"uint8_t", "unsigned char"},
    {"int16_t", "short"},        {"uint16_t", "unsigned short"},
    {"int32_t", "int"},          {"uint32_t", "unsigned int"},
    {"int64_t", "long"},         {"uint64_t", "unsigned long"},
    {"size_t", "unsigned long"}, {"half", "half"},
};

bool is_integer_word(std::string_view token) {
  return is_one_of(token, {"signed", "unsigned", "char", "short", "int", "long"});
}

std::string integer_type(Tokens words) {
  const auto count = [&](std::string_view word) { return std::ranges::count(words, word); };
  std::string type = count("unsigned") > 0 ? "unsigned " : "";
  if (count("char") > 0) return count("signed") > 0 ? "signed char" : type + "char";
  if (count("short") > 0) return type + "short";
  return type + std::array{"int", "long", "long long"}[std::min<std::ptrdiff_t>(count("long"), 2)];
}

/// Takes one word of the canonical name, or one sign, off the front of `tokens`.
std::string take_word(Tokens& tokens, bool starts_argument) {
  if (const std::size_t count = std::ranges::find_if_not(tokens, is_integer_word) - tokens.begin()) {
    return integer_type(std::exchange(tokens, tokens.subspan(count)).first(count));
  }
  const bool qualified =
      tokens.size() > 2 && is_one_of(tokens[0], {"std", "plait", "poplar"}) && tokens[1] == "::";
  const std::size_t last = qualified ? 2 : 0;
  for (const auto& [alias, type] : kAliases) {
    if (!starts_argument || tokens[last] != alias) continue;
    tokens = tokens.subspan(last + 1);
    return std::string(type);
  }
  std::string word(std::exchange(tokens, tokens.subspan(1)).front());
  if (word[0] >= '0' && word[0] <= '9') word.erase(word.find_last_not_of("uUlL") + 1);
  return word == "," ? ", " : word;
}

/// Identifiers joined by `::`, then perhaps arguments, in which nothing can be called, declared or ended.
bool is_class_name(Tokens tokens) {
  std::size_t next = 0;
  do {
    if (next >= tokens.size() || !is_identifier(tokens[next])) return false;
    next += 2;
  } while (next <= tokens.size() && tokens[next - 1] == "::");

  int depth = 0;
  for (const std::string_view& token : tokens.subspan(next - 1)) {
    if (token == "<") ++depth;
    if (depth == 0) return false;
    if (token == ">") --depth;
    if (depth == 0 && &token != &tokens.back()) return false;
    if (!is_alphanumeric(token) && !is_one_of(token, {"<", ">", ",", "::", "-"})) return false;
  }
  return depth == 0;
}

}  // namespace

std::optional<std::string> canonical_name(std::string_view text) {
  const std::vector<std::string_view> all = tokenize(text);
  Tokens tokens = all;
  if (!tokens.empty() && tokens[0] == "::") tokens = tokens.subspan(1);
  if (!is_class_name(tokens)) return std::nullopt;

  std::string name;
  while (!tokens.empty()) {
    const std::string word = take_word(tokens, name.ends_with('<') || name.ends_with(", "));
    if (!name.empty() && is_alphanumeric({&name.back(), 1}) && is_alphanumeric({word.data(), 1})) name += ' ';
    name += word;
  }
  return name;
}

}  // namespace plait::codelets
