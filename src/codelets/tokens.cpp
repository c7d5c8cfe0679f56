#include "codelets/tokens.hpp"

#include <algorithm>
#include <string>

namespace plait::codelets {
namespace {

constexpr std::string_view kKeywords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t"
    " class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue"
    " decltype default delete do double dynamic_cast else enum explicit export extern false float for friend"
    " goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private"
    " protected public register reinterpret_cast requires return short signed sizeof static static_assert"
    " static_cast struct switch template this thread_local throw true try typedef typeid typename union"
    " unsigned using virtual void volatile wchar_t while xor xor_eq ";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }

/// Letters beyond ASCII come as UTF-8, or as escapes such as \u00e9.
bool is_word_character(char c) {
  return is_digit(c) || is_upper(c) || (c >= 'a' && c <= 'z') || c == '_' || c == '$' || c == '\\' ||
         static_cast<unsigned char>(c) >= 0x80;
}

std::size_t quoted_length(std::string_view code) {
  std::size_t end = 1;
  while (end < code.size() && code[end] != code[0] && code[end] != '\n') end += code[end] == '\\' ? 2 : 1;
  return end + 1;
}

std::size_t raw_string_length(std::string_view code, std::size_t quote) {
  const std::size_t open = code.find('(', quote);
  const std::string closer = ')' + std::string(code.substr(quote + 1, open - quote - 1)) + '"';
  const std::size_t close = code.find(closer, open);
  return close == std::string_view::npos ? code.size() : close + closer.size();
}

std::size_t token_length(std::string_view code) {
  if (code[0] == '"' || code[0] == '\'') return quoted_length(code);
  if (!is_word_character(code[0])) return code.starts_with("::") ? 2 : 1;
  const auto continues = [&](char c) {
    return is_word_character(c) || (is_digit(code[0]) && (c == '\'' || c == '.'));
  };
  const std::size_t end = std::ranges::find_if_not(code, continues) - code.begin();
  return code.substr(end - 1).starts_with("R\"") ? raw_string_length(code, end) : end;
}

}  // namespace

std::vector<std::string_view> tokenize(std::string_view code) {
  std::vector<std::string_view> tokens;
  while (true) {
    code.remove_prefix(std::min(code.find_first_not_of(" \t\n\r\f\v"), code.size()));
    if (code.empty()) return tokens;
    tokens.push_back(code.substr(0, token_length(code)));
    code.remove_prefix(tokens.back().size());
  }
}

bool is_one_of(std::string_view token, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, token) != words.end();
}

bool is_identifier(std::string_view token) {
  if (!is_alphanumeric(token) || is_digit(token[0])) return false;
  // Compilers keep these for keywords of their own.
  if (token.starts_with("__") || (token.size() > 1 && token[0] == '_' && is_upper(token[1]))) return false;
  return kKeywords.find(' ' + std::string(token) + ' ') == std::string_view::npos;
}

bool is_alphanumeric(std::string_view token) {
  return !token.empty() && std::ranges::all_of(token, is_word_character);
}

}  // namespace plait::codelets
