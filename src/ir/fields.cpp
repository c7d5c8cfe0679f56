// All that follows from an op's fields: its text, equality, hash and digest.
#include "plait/experimental/fields.hpp"

#include <algorithm>

#include "base/digest.hpp"
#include "base/fail.hpp"
#include "plait/experimental/ir.hpp"

namespace plait::ir {
namespace {

/// A name and fields as bytes, which differ whenever they do. Structures are set aside, since their digests
/// are costly and seldom needed.
class Encoding {
 public:
  Encoding(const std::string& name, const Fields& fields) {
    add(name);
    add(fields);
  }
  explicit Encoding(const Op& op) : Encoding(op.name(), op.fields()) {}

  bool operator==(const Encoding& other) const {
    const auto is_same = [](const Structure* a, const Structure* b) {
      return a == b || a->digest() == b->digest();
    };
    return bytes_ == other.bytes_ && std::ranges::equal(structures_, other.structures_, is_same);
  }

  std::size_t hash() const { return std::hash<std::string>()(bytes_); }

  std::string digest() const {
    std::vector<std::string_view> parts = {bytes_};
    for (const Structure* structure : structures_) parts.emplace_back(structure->digest());
    return plait::digest(parts);
  }

 private:
  /// Numbers compare by their bits, so -0 differs from 0, and a NaN equals itself.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  void add(Number number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }

  void add(std::string_view text) {
    add(text.size());
    bytes_ += text;
  }

  void add(const Array& table) {
    add(plait::digest({fmt::format("{} {}", table.dtype(), table.shape()),
                       {static_cast<const char*>(table.data()), table.size_bytes()}}));
  }

  void add(const Structure* structure) { structures_.push_back(structure); }

  void add(const Fields& fields) {
    add(fields.size());
    for (const Field& field : fields) {
      add(field.name);
      add(static_cast<std::uint8_t>(field.content.index()));
      std::visit([this](const auto& content) { this->add(content); }, field.content);
    }
  }

  std::string bytes_;
  std::vector<const Structure*> structures_;
};

struct ContentPrinter {
  std::string operator()(bool flag) const { return fmt::to_string(flag); }
  std::string operator()(std::int64_t number) const { return fmt::to_string(number); }
  std::string operator()(double number) const { return fmt::format("{:g}", number); }
  std::string operator()(const std::string& text) const {
    return text.find(' ') == std::string::npos ? text : fmt::format("{:?}", text);
  }
  std::string operator()(const Array& table) const {
    return fmt::format("{}[{}]", table.dtype(), fmt::join(table.shape(), ","));
  }
  std::string operator()(const Structure* structure) const {
    return fmt::format("#{:.8}", structure->digest());
  }
  std::string operator()(const Fields& fields) const {
    if (!fields.empty() && !fields[0].name.empty()) return fmt::format("{{{}}}", to_string(fields));
    std::vector<std::string> items;
    items.reserve(fields.size());
    for (const Field& item : fields) items.push_back(std::visit(*this, item.content));
    return fmt::format("[{}]", fmt::join(items, ","));
  }
};

}  // namespace

const std::string& Structure::digest() const {
  std::call_once(is_digested_, [this] { digest_ = Encoding("", fields()).digest(); });
  return digest_;
}

std::string to_string(const Fields& fields) {
  std::vector<std::string> items;
  for (const auto& [name, content, is_default] : fields) {
    const bool* flag = std::get_if<bool>(&content);
    if (is_default || (flag != nullptr && !*flag)) continue;
    items.push_back(flag != nullptr ? std::string(name)
                                    : fmt::format("{}={}", name, std::visit(ContentPrinter(), content)));
  }
  return fmt::format("{}", fmt::join(items, " "));
}

std::string to_string(const Op& op) {
  const std::string fields = to_string(op.fields());
  return fields.empty() ? op.name() : fmt::format("{}<{}>", op.name(), fields);
}

bool Op::operator==(const Op& other) const {
  return this == &other || (typeid(*this) == typeid(other) && Encoding(*this) == Encoding(other));
}

std::size_t Op::hash() const { return Encoding(*this).hash(); }

std::string Op::digest() const { return Encoding(*this).digest(); }

}  // namespace plait::ir
