// Protobuf's text format, read without a schema.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/text.hpp"

namespace plait::formats::prototxt {

/// A repeated field is a Field for each of its values.
struct Field {
  std::string name;
  std::int64_t line = 0;  ///< 0 if it comes from a binary file.
  /// A number, a word, or a string without its quotes and escapes. Empty for a block.
  std::optional<std::string> value{};
  std::vector<Field> fields{};
};

/// The fields of the text, in order, as a block without a name. Refusals name the file and the line.
Field parse(const TextFile& file);

/// Typed access to a block, which must outlive it. It notes what is asked for, so that what is not
/// understood can be refused. `T` is bool, std::int64_t, float or std::string.
class Reader {
 public:
  explicit Reader(const Field& block);

  bool has(std::string_view name) const;

  template <class T>
  std::vector<T> list(std::string_view name) const;

  /// Refuses a field that is given twice.
  template <class T>
  std::optional<T> find(std::string_view name) const;

  /// Also refuses a field that is not given.
  template <class T>
  T get(std::string_view name) const;

  bool flag(std::string_view name, bool otherwise = false) const {
    return find<bool>(name).value_or(otherwise);
  }
  std::int64_t integer(std::string_view name, std::int64_t otherwise) const {
    return find<std::int64_t>(name).value_or(otherwise);
  }
  float real(std::string_view name, float otherwise) const { return find<float>(name).value_or(otherwise); }

  /// A value of an enum, given by name or by number. `words` lists the values in order from `first`.
  template <class Enum>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> words, Enum otherwise,
              int first = 0) const {
    return static_cast<Enum>(find_choice(name, words, first).value_or(static_cast<int>(otherwise)));
  }

  /// A block that is not given reads as empty.
  Reader block(std::string_view name) const;
  std::vector<Reader> blocks(std::string_view name) const;

  /// Accepts these fields, whatever they hold.
  void ignore(std::initializer_list<std::string_view> names) const;

  /// Refuses every field, at any depth, that has been neither read nor ignored.
  void check_all_read() const;

 private:
  enum class Use : std::uint8_t { whole, opened };
  using Uses = std::map<const Field*, Use>;

  Reader(const Field& block, std::shared_ptr<Uses> uses) : block_(&block), uses_(std::move(uses)) {}

  std::vector<const Field*> take(std::string_view name, Use use) const;
  const Field* take_one(std::string_view name, Use use) const;
  Reader open(const Field& field) const;
  std::optional<int> find_choice(std::string_view name, std::initializer_list<std::string_view> words,
                                 int first) const;
  void list_unread(const Field& block, const std::string& path, std::vector<std::string>& unread) const;

  const Field* block_;
  std::shared_ptr<Uses> uses_;  // shared with the Readers of inner blocks
};

}  // namespace plait::formats::prototxt
