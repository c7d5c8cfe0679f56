#include "formats/caffe/prototxt.hpp"

#include <algorithm>
#include <charconv>

#include "base/limits.hpp"

namespace plait::formats::prototxt {
namespace {

bool is_name(std::string_view word) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; };
  return !word.empty() && is_letter(word[0]) &&
         std::ranges::all_of(word, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); });
}

class Parser {
 public:
  explicit Parser(const TextFile& file)
      : text_(file, "#"),
        fields_left_(limits::kUnlistedFields + limits::kFieldsInByte * file.size_on_disk()) {}

  Field parse_file() {
    Field file;
    while (!text_.at_end()) parse_field(file, 0);
    return file;
  }

 private:
  void parse_field(Field& block, int depth) {
    const std::string name(next_word());
    if (!is_name(name)) {
      if (follows_comma_ && name.find_first_of("0123456789") == 0)
        text_.fail("expected the name of a field, not {}; decimals take a point, not a comma", quote(name));
      expected("the name of a field");
    }
    const std::int64_t line = text_.line();
    text_.skip(name.size());
    if (!skip(':') && !is_at("{<[")) expected(fmt::format("':' or '{{' after {}", quote(name)));
    if (!skip('[')) {
      block.fields.push_back(parse_value({name, line}, depth));
    } else if (!skip(']')) {
      block.fields.push_back(parse_value({name, line}, depth));
      while (skip(',')) block.fields.push_back(parse_value({name, line}, depth));
      if (!skip(']')) expected(fmt::format("',' or ']' in the list of {}", name));
    }
    follows_comma_ = skip(',');
    if (!follows_comma_) skip(';');
  }

  Field parse_value(Field field, int depth) {
    if (--fields_left_ < 0)
      text_.fail("the fields are past the limit for a file of this size; gunzip it first");
    if (is_at("{<")) {
      parse_block(field, depth + 1);
    } else if (is_at("\"'")) {
      std::string& value = field.value.emplace();
      while (is_at("\"'")) parse_string(value);  // neighbours are joined, as in C
    } else {
      const std::string_view word = next_word();
      if (word.empty()) expected(fmt::format("a value for {}", field.name));
      field.value = word;
      text_.skip(word.size());
    }
    return field;
  }

  void parse_block(Field& block, int depth) {
    if (depth > limits::kNesting) text_.fail("blocks are nested past the limit of {}", limits::kNesting);
    const char closing = is_at("{") ? '}' : '>';
    text_.skip(1);
    while (!skip(closing)) {
      if (text_.at_end())
        expected(fmt::format("a '{}' to close the {} of line {}", closing, block.name, block.line));
      parse_field(block, depth);
    }
  }

  void parse_string(std::string& value) {
    const char mark = take_from_string();
    for (char c = take_from_string(); c != mark; c = take_from_string()) value += c == '\\' ? unescape() : c;
  }

  char take_from_string() {
    const std::string_view rest = text_.rest();
    if (rest.empty() || rest[0] == '\r' || rest[0] == '\n') text_.fail("a string has no closing quote");
    text_.skip(1);
    return rest[0];
  }

  /// Takes what follows a backslash.
  char unescape() {
    const std::string_view rest = text_.rest();
    const bool is_hex = rest.starts_with('x') || rest.starts_with('X');
    const std::string_view digits = is_hex ? rest.substr(1, 2) : rest.substr(0, 3);
    unsigned code = 0;
    if (const auto [end, error] = std::from_chars(digits.begin(), digits.end(), code, is_hex ? 16 : 8);
        error == std::errc()) {
      text_.skip(end - rest.begin());
      return static_cast<char>(code);
    }
    constexpr std::string_view kLetters = "abfnrtv\\?'\"";
    constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\?'\"";
    const std::size_t index = kLetters.find(take_from_string());
    if (index == std::string_view::npos)
      text_.fail("a string has an unknown escape; write a backslash twice");
    return kMeanings[index];
  }

  // These three first pass any spaces and comments.

  bool is_at(std::string_view any_of) {
    return !text_.at_end() && any_of.find(text_.rest()[0]) != std::string_view::npos;
  }

  bool skip(char token) {
    const bool found = is_at({&token, 1});
    if (found) text_.skip(1);
    return found;
  }

  std::string_view next_word() {
    if (text_.at_end()) return {};
    return text_.rest().substr(0, text_.rest().find_first_of(" \t\r\n\f\v#:,;{}<>[]\"'"));
  }

  [[noreturn]] void expected(std::string_view what) {
    if (text_.at_end()) text_.fail("expected {}, but the file ends", what);
    const std::size_t length = std::max<std::size_t>(next_word().size(), 1);
    text_.fail("expected {}, not {}", what, quote(text_.rest().substr(0, length)));
  }

  Scanner text_;
  std::int64_t fields_left_;
  bool follows_comma_ = false;
};

}  // namespace

Field parse(const TextFile& file) { return Parser(file).parse_file(); }

}  // namespace plait::formats::prototxt
