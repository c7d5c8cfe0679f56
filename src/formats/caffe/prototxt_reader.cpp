#include <algorithm>
#include <charconv>

#include "base/fail.hpp"
#include "formats/caffe/prototxt.hpp"

namespace plait::formats::prototxt {
namespace {

std::string describe(const Field& field) {
  return field.line > 0 ? fmt::format("{} (line {})", field.name, field.line) : field.name;
}

[[noreturn]] void refuse(const Field& field, std::string_view wanted) {
  fail("{} must be {}, not {}", describe(field), wanted, field.value ? quote(*field.value) : "a block");
}

template <class T>
T value_of(const Field& field);

template <>
std::string value_of(const Field& field) {
  if (!field.value) refuse(field, "a string");
  return *field.value;
}

template <>
bool value_of(const Field& field) {
  const std::string word = field.value.value_or("");
  if (word == "true" || word == "True" || word == "t" || word == "1") return true;
  if (word == "false" || word == "False" || word == "f" || word == "0") return false;
  refuse(field, "true or false");
}

/// As in C, 0x begins a hexadecimal number and 0 an octal one.
template <>
std::int64_t value_of(const Field& field) {
  std::string digits = field.value.value_or("");
  const std::size_t first = digits.starts_with('-') ? 1 : 0;
  const std::string prefix = digits.substr(first, 2);
  int base = prefix.starts_with('0') ? 8 : 10;
  if (prefix == "0x" || prefix == "0X") {
    base = 16;
    digits.erase(first, 2);
  }
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  if (error != std::errc() || *end != 0) refuse(field, "a whole number");
  return number;
}

template <>
float value_of(const Field& field) {
  const std::string text = field.value.value_or("");
  std::optional<double> number = parse_real(text);
  if (!number && (text.ends_with('f') || text.ends_with('F'))) {
    number = parse_real(text.substr(0, text.size() - 1));
  }
  if (!number) refuse(field, "a number");
  return static_cast<float>(*number);
}

}  // namespace

Reader::Reader(const Field& block) : Reader(block, std::make_shared<Uses>()) {}

bool Reader::has(std::string_view name) const {
  return std::ranges::find(block_->fields, name, &Field::name) != block_->fields.end();
}

template <class T>
std::vector<T> Reader::list(std::string_view name) const {
  std::vector<T> values;
  for (const Field* field : take(name, Use::whole)) values.push_back(value_of<T>(*field));
  return values;
}

template <class T>
std::optional<T> Reader::find(std::string_view name) const {
  const Field* field = take_one(name, Use::whole);
  return field != nullptr ? std::optional(value_of<T>(*field)) : std::nullopt;
}

template <class T>
T Reader::get(std::string_view name) const {
  const std::optional<T> value = find<T>(name);
  if (!value) fail("{} lacks the field {}", block_->name.empty() ? "it" : describe(*block_), name);
  return *value;
}

template std::vector<std::int64_t> Reader::list(std::string_view) const;
template std::vector<float> Reader::list(std::string_view) const;
template std::vector<std::string> Reader::list(std::string_view) const;
template std::optional<bool> Reader::find(std::string_view) const;
template std::optional<std::int64_t> Reader::find(std::string_view) const;
template std::optional<float> Reader::find(std::string_view) const;
template std::optional<std::string> Reader::find(std::string_view) const;
template std::int64_t Reader::get(std::string_view) const;
template float Reader::get(std::string_view) const;
template std::string Reader::get(std::string_view) const;

Reader Reader::block(std::string_view name) const {
  static const Field empty;
  const Field* field = take_one(name, Use::opened);
  return open(field != nullptr ? *field : empty);
}

std::vector<Reader> Reader::blocks(std::string_view name) const {
  std::vector<Reader> readers;
  for (const Field* field : take(name, Use::opened)) readers.push_back(open(*field));
  return readers;
}

void Reader::ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    for (const Field* field : take(name, Use::whole)) (*uses_)[field] = Use::whole;
  }
}

void Reader::check_all_read() const {
  std::vector<std::string> unread;
  list_unread(*block_, "", unread);
  if (unread.empty()) return;
  const bool is_binary = block_->fields.front().line == 0;
  fail("unknown field{} {}, which could change the answer; {}", unread.size() > 1 ? "s" : "",
       fmt::join(unread, ", "),
       is_binary ? "give the .prototxt too, which names its fields" : "remove what has no effect");
}

std::vector<const Field*> Reader::take(std::string_view name, Use use) const {
  std::vector<const Field*> found;
  for (const Field& field : block_->fields) {
    if (field.name != name) continue;
    uses_->emplace(&field, use);
    found.push_back(&field);
  }
  return found;
}

const Field* Reader::take_one(std::string_view name, Use use) const {
  const std::vector<const Field*> found = take(name, use);
  if (found.size() > 1) fail("{} is given twice, but takes one value", describe(*found[1]));
  return found.empty() ? nullptr : found[0];
}

Reader Reader::open(const Field& field) const {
  if (field.value) refuse(field, "a block in braces");
  return {field, uses_};
}

std::optional<int> Reader::find_choice(std::string_view name, std::initializer_list<std::string_view> words,
                                       int first) const {
  const Field* field = take_one(name, Use::whole);
  if (field == nullptr) return std::nullopt;
  for (int index = 0; const std::string_view word : words) {
    if (field->value == word || field->value == std::to_string(first + index)) return index;
    ++index;
  }
  refuse(*field, fmt::format("{}", fmt::join(words, " or ")));
}

void Reader::list_unread(const Field& block, const std::string& path,
                         std::vector<std::string>& unread) const {
  constexpr std::size_t kMostListed = 10;
  for (const Field& field : block.fields) {
    if (const auto use = uses_->find(&field); use == uses_->end()) {
      if (unread.size() < kMostListed) unread.push_back(path + describe(field));
    } else if (use->second == Use::opened) {
      list_unread(field, path + field.name + '.', unread);
    }
  }
}

}  // namespace plait::formats::prototxt
