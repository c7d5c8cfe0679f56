#include "journal.hpp"

namespace poplar::detail {
namespace {

using Tag = Values::Tag;

auto& calls() {
  static std::map<std::string_view, std::function<std::any(Reader&)>> by_name;
  return by_name;
}

}  // namespace

void enrol(const char* name, std::function<std::any(Reader&)> replay) {
  if (!calls().emplace(name, std::move(replay)).second) fail<std::logic_error>("two calls are named ", name);
}

std::variant<std::int64_t, double> to_number(long double number) {
  // Zero goes as a double, to keep its sign; so does anything that no int64 holds.
  if (number != 0 && number == std::trunc(number) && std::abs(number) < 0x1p63L)
    return static_cast<std::int64_t>(number);
  return static_cast<double>(number);
}

void Writer::put(Tag tag, std::uint64_t number) {
  values_.bytes += static_cast<char>(tag);
  for (; number >= 0x80; number >>= 7) values_.bytes += static_cast<char>(number | 0x80);
  values_.bytes += static_cast<char>(number);
}

void Writer::put(std::string_view text) {
  put(Tag::text, text.size());
  values_.bytes += text;
}

void Writer::put(const Origin& origin) {
  if (journal_ == nullptr) journal_ = origin.journal;
  if (journal_ != origin.journal) fail<poplar_error>("the arguments belong to different Graphs");
  put(Tag::made, origin.entry);
}

void Writer::put(const TensorOrNumber& operand) {
  put(operand.is_tensor);
  if (operand.is_tensor) return put(operand.tensor);
  const auto number = to_number(operand.number);
  put(std::holds_alternative<double>(number));
  std::visit([&](auto value) { put(value); }, number);
}

void Writer::put(const plait::Array& array) {
  put(Tag::array, 0);
  values_.arrays.push_back(array);
}

void Writer::put(const CodeletSource& source) {
  put(Tag::codelets, 0);
  values_.codelets.push_back(source);
}

Origin Writer::commit() {
  put(Tag::end, 0);
  if (journal_ == nullptr) journal_ = std::make_shared<Journal>();
  const std::scoped_lock lock(journal_->mutex);
  Values& all = journal_->values;
  all.bytes += values_.bytes;
  std::ranges::move(values_.arrays, std::back_inserter(all.arrays));
  std::ranges::move(values_.codelets, std::back_inserter(all.codelets));
  return {journal_, journal_->entries++};
}

void Reader::fail_damaged() { fail<parse_error>("the executable is damaged"); }

std::uint64_t Reader::expect(Tag tag) {
  if (!rest_.starts_with(static_cast<char>(tag))) fail_damaged();
  std::uint64_t number = 0;
  for (std::size_t i = 1; i < rest_.size() && i <= 10; ++i) {
    const auto byte = static_cast<std::uint8_t>(rest_[i]);
    number |= std::uint64_t{byte & 0x7fU} << 7 * (i - 1);
    if (byte >= 0x80) continue;
    rest_.remove_prefix(i + 1);
    return number;
  }
  fail_damaged();
}

const std::any* Reader::made() {
  const std::uint64_t entry = expect(Tag::made);
  return entry < made_.size() ? &made_[entry] : nullptr;
}

void Reader::get(std::string_view& text) {
  const std::uint64_t size = expect(Tag::text);
  if (size > rest_.size()) fail_damaged();
  text = rest_.substr(0, size);
  rest_.remove_prefix(size);
}

void Reader::get(TensorOrNumber& operand) {
  if (take<bool>()) {
    operand = take<Tensor>();
  } else {
    operand = take<bool>() ? TensorOrNumber(take<double>()) : TensorOrNumber(take<std::int64_t>());
  }
}

void Reader::get(plait::Array& array) {
  if (expect(Tag::array) != 0 || arrays_.empty()) fail_damaged();
  array = arrays_.front();
  arrays_ = arrays_.subspan(1);
}

void Reader::get(CodeletSource& source) {
  if (expect(Tag::codelets) != 0 || codelets_.empty()) fail_damaged();
  source = codelets_.front();
  codelets_ = codelets_.subspan(1);
}

void Reader::replay(const Values& values) {
  const std::string_view later = std::exchange(rest_, values.bytes);
  arrays_ = values.arrays;
  codelets_ = values.codelets;
  while (!rest_.empty()) {
    const auto name = take<std::string_view>();
    const auto call = calls().find(name);
    if (call == calls().end())
      fail<parse_error>("the executable needs ", std::quoted(name), ", which this version of Plait lacks");
    made_.push_back(call->second(*this));
    expect(Tag::end);
  }
  rest_ = later;
}

std::vector<Reader::Entry> Reader::entries() {
  std::vector<Entry> all;
  while (!rest_.empty()) {
    Entry& entry = all.emplace_back();
    entry.call = take<std::string_view>();
    for (Tag tag{}; tag != Tag::end;) {
      tag = static_cast<Tag>(rest_.front());
      if (tag == Tag::text) {
        entry.texts.push_back(take<std::string_view>());
        continue;
      }
      const std::uint64_t number = expect(tag);
      if (tag == Tag::made) entry.made.push_back(number);
      if (tag == Tag::number) entry.numbers.push_back(static_cast<std::int64_t>(number));
    }
  }
  return all;
}

}  // namespace poplar::detail
