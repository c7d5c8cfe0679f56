// The common parts of the text readers: decoding a file, and scanning words and numbers with line numbers.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/fail.hpp"
#include "base/mapped_file.hpp"

namespace plait::formats {

/// Strips the byte-order mark that Windows editors put in front of UTF-8.
constexpr std::string_view without_bom(std::string_view text) {
  constexpr std::string_view kBom = "\xef\xbb\xbf";
  return text.starts_with(kBom) ? text.substr(kBom.size()) : text;
}

bool is_utf8(std::string_view text);

/// Changes only ASCII letters, whatever the locale.
std::string to_lower(std::string_view text);

/// The extension in lower case, ignoring any ".gz": ".mtx" for "A.MTX.gz".
std::string extension_of(const std::filesystem::path& path);

/// The first 64 KiB of a file, gunzipped and without a byte-order mark, for telling its
/// format. Other compressions and encodings are refused by name.
std::string beginning_of(const MappedFile& file);

/// Parses a number in any usual spelling, such as "+.5", "1.", "1D-3" or "inf", whatever the locale. Empty if
/// `word` is not one, or is too large for a double.
std::optional<double> parse_real(std::string_view word);
std::optional<std::int64_t> parse_integer(std::string_view word);

/// A word from a file, quoted and cut to a length that suits a message.
std::string quote(std::string_view word);

/// A file's characters, gunzipped and without a byte-order mark. Copies share them.
class TextFile {
 public:
  /// Other compressions and encodings are refused by name.
  explicit TextFile(MappedFile file);
  explicit TextFile(const std::filesystem::path& path) : TextFile(MappedFile(path)) {}

  const std::filesystem::path& path() const { return file_.path(); }
  std::string_view text() const { return text_; }
  /// The size as stored, before any gunzipping.
  std::int64_t size_on_disk() const { return std::ssize(file_.bytes()); }

 private:
  MappedFile file_;
  std::shared_ptr<const std::string> inflated_;
  std::string_view text_;
};

/// Reads words that white space separates. Lines end with LF, CRLF or CR. Refusals begin "file: line 7: ".
class Scanner {
 public:
  /// Any of `comment_marks`, where a word could begin, hides the rest of its line. `file` must outlive this.
  explicit Scanner(const TextFile& file, std::string_view comment_marks = "")
      : file_(&file), text_(file.text()), comment_marks_(comment_marks) {}

  /// Skips white space and comments, and returns whether the text has ended.
  bool at_end();
  /// Does the same within the current line.
  bool at_line_end();

  // `what`, such as "a row index", is for messages. These may cross line ends.
  std::string_view word(std::string_view what);
  std::int64_t integer(std::string_view what, std::int64_t least, std::int64_t most);
  double real(std::string_view what);

  /// Takes what is left of the line, without the line ending.
  std::string_view rest_of_line();

  /// A reader with its own tokens can look at the remaining text, and skip part of it.
  std::string_view rest() const { return text_.substr(position_); }
  void skip(std::size_t count) { position_ += count; }

  /// The line of the next character, or of the last word once the text has run out. Lines count from 1.
  std::int64_t line() const;

  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) const {
    refuse(fmt::format(message, std::forward<Args>(args)...));
  }

 private:
  [[noreturn]] void refuse(std::string_view message) const;

  const TextFile* file_;
  std::string_view text_;
  std::string_view comment_marks_;
  std::size_t position_ = 0;
  // Lines are counted only when `line` is called.
  mutable std::size_t counted_to_ = 0;
  mutable std::int64_t line_ = 1;
};

}  // namespace plait::formats
