#include "formats/text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <locale>

#include "formats/gzip.hpp"
#include "formats/protobuf.hpp"

namespace plait::formats {
namespace {

using namespace std::string_view_literals;

constexpr bool ends_line(char c) { return c == '\n' || c == '\r'; }
constexpr bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/// The signatures of unsupported compressions and encodings, each with advice for the user.
constexpr auto kDisguises = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"BZh", "the file is compressed with bzip2; unpack it"},
    {"\xfd"
     "7zXZ",
     "the file is compressed with xz; unpack it"},
    {"\x28\xb5\x2f\xfd", "the file is compressed with zstd; unpack it"},
    {"\xff\xfe", "the text is UTF-16; save it as UTF-8"},
    {"\xfe\xff", "the text is UTF-16; save it as UTF-8"},
});

void refuse_disguises(const std::filesystem::path& path, std::string_view text) {
  for (const auto& [beginning, advice] : kDisguises) {
    if (text.starts_with(beginning)) fail("{}: {}", path.string(), advice);
  }
}

bool is_tar(std::string_view bytes) {
  constexpr std::size_t kMagicAt = 257;
  return bytes.size() > kMagicAt && bytes.substr(kMagicAt).starts_with("ustar") &&
         bytes[kMagicAt - 1] == '\0';
}

std::string_view without_plus(std::string_view word) {
  return word.starts_with('+') && !word.starts_with("+-") ? word.substr(1) : word;
}

/// Whether a number that is out of a double's range lies nearer to zero than 1.
bool is_tiny(std::string_view number) {
  const std::size_t mark = std::min(number.find_first_of("eE"), number.size());
  const std::string_view digits = number.substr(0, mark);
  const std::string_view exponent = mark < number.size() ? number.substr(mark + 1) : "0"sv;
  const std::optional<std::int64_t> power = parse_integer(exponent);
  if (!power) return exponent.starts_with('-');
  const auto point = static_cast<std::int64_t>(std::min(digits.find('.'), digits.size()));
  return *power < static_cast<std::int64_t>(digits.find_first_of("123456789")) - point;
}

/// The length of the first word if it is a number in C's spelling, and otherwise 0. Nearly all are, and so
/// are crossed only once.
template <class T>
std::size_t plain_number(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const std::size_t length = end - text.data();
  return error == std::errc() && (length == text.size() || is_space(*end)) ? length : 0;
}

}  // namespace

bool is_utf8(std::string_view text) {
  const auto& decoder =
      std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const std::u8string bytes(text.begin(), text.end());
  std::mbstate_t state{};
  return decoder.length(state, bytes.data(), bytes.data() + bytes.size(), bytes.size()) == std::ssize(bytes);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::string extension_of(const std::filesystem::path& path) {
  const std::string last = to_lower(path.extension().string());
  const bool is_packed = last == ".gz" || last == ".bz2" || last == ".xz" || last == ".zst";
  return is_packed ? to_lower(path.stem().extension().string()) : last;
}

std::string beginning_of(const MappedFile& file) {
  constexpr std::size_t kLength = 1 << 16;  // past any licence in a comment
  const std::string_view bytes = file.bytes();
  const std::string text =
      is_gzip(bytes) ? gunzip_beginning(bytes, kLength) : std::string(bytes.substr(0, kLength));
  refuse_disguises(file.path(), text);
  return std::string(without_bom(text));
}

std::optional<double> parse_real(std::string_view word) {
  word = without_plus(word);
  double value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error == std::errc::invalid_argument) return std::nullopt;
  if (const std::size_t length = end - word.data(); length < word.size()) {
    // Fortran writes D for E, and leaves the letter out of an exponent of three digits.
    const std::string_view tail = word.substr(length);
    const bool has_letter = tail[0] == 'd' || tail[0] == 'D';
    const bool is_bare = tail.size() == 4 && (tail[0] == '+' || tail[0] == '-') && word.find('.') < length;
    const std::string_view exponent = tail.substr(has_letter ? 1 : 0);
    if (!(has_letter || is_bare) || !parse_integer(exponent) || word.find_first_of("eEnN") < length)
      return std::nullopt;
    return parse_real(fmt::format("{}e{}", word.substr(0, length), exponent));
  }
  if (error == std::errc()) return value;
  if (!is_tiny(word)) return std::nullopt;
  return word.starts_with('-') ? -0.0 : 0.0;
}

std::optional<std::int64_t> parse_integer(std::string_view word) {
  word = without_plus(word);
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error != std::errc() || end != word.data() + word.size()) return std::nullopt;
  return value;
}

std::string quote(std::string_view word) {
  constexpr std::size_t kLongest = 40;
  return fmt::format("{:?}{}", word.substr(0, kLongest), word.size() > kLongest ? "..." : "");
}

TextFile::TextFile(MappedFile file) : file_(std::move(file)), text_(file_.bytes()) {
  with_context([&] { return path().string(); },
               [&] {
                 if (is_gzip(text_)) text_ = *(inflated_ = std::make_shared<std::string>(gunzip(text_)));
                 if (is_tar(text_)) fail("the file is a tar archive; unpack it");
                 if (text_.starts_with("PK\x03\x04") && extension_of(path()) == ".npz")
                   fail(
                       "this is a NumPy archive; load a sparse matrix with scipy.sparse.load_npz, "
                       "and write it as Matrix Market with scipy.io.mmwrite");
                 if (text_.starts_with("PK\x03\x04")) fail("the file is a zip archive; unpack it");
                 if (text_.starts_with(protobuf::kGitLfsPointer))
                   fail("this is a Git LFS pointer; fetch the real file with `git lfs pull`");
               });
  refuse_disguises(path(), text_);
  text_ = without_bom(text_);
}

bool Scanner::at_end() {
  while (at_line_end() && position_ < text_.size()) ++position_;
  return position_ == text_.size();
}

bool Scanner::at_line_end() {
  const std::string_view text = text_;
  std::size_t at = position_;  // a copy stays in a register
  while (at < text.size() && is_space(text[at]) && !ends_line(text[at])) ++at;
  position_ = at;
  if (at == text.size() || ends_line(text[at])) return true;
  if (std::ranges::find(comment_marks_, text[at]) == comment_marks_.end()) return false;
  rest_of_line();
  return true;
}

std::string_view Scanner::word(std::string_view what) {
  if (at_end()) fail("the file ends where {} should be", what);
  const std::string_view text = rest();
  const std::size_t length = std::ranges::find_if(text, [](char c) { return is_space(c); }) - text.begin();
  skip(length);
  return text.substr(0, length);
}

std::int64_t Scanner::integer(std::string_view what, std::int64_t least, std::int64_t most) {
  std::int64_t plain = 0;
  if (const std::size_t length = at_end() ? 0 : plain_number(rest(), plain);
      length > 0 && plain >= least && plain <= most) {
    skip(length);
    return plain;
  }
  const std::string_view text = word(what);
  const std::optional<std::int64_t> value = parse_integer(text);
  if (value && *value >= least && *value <= most) return *value;
  if (text.find_first_not_of("+-0123456789") != std::string_view::npos)
    fail("expected {}, a whole number, but found {}", what, quote(text));
  fail("{} is out of range for {}, which must be from {} to {}", value ? std::string(text) : quote(text),
       what, least, most);
}

double Scanner::real(std::string_view what) {
  double plain = 0;
  if (const std::size_t length = at_end() ? 0 : plain_number(rest(), plain); length > 0) {
    skip(length);
    return plain;
  }
  const std::string_view text = word(what);
  if (const std::optional<double> value = parse_real(text)) return *value;
  double ignored = 0;
  const std::string_view number = without_plus(text);
  if (std::from_chars(number.data(), number.data() + number.size(), ignored).ec ==
      std::errc::result_out_of_range)
    fail("{} is too large for float64", quote(text));
  fail("expected {}, a number, but found {}{}", what, quote(text),
       text.find(',') != std::string_view::npos
           ? "; decimals take a point, not a comma, and spaces separate numbers"
           : "");
}

std::string_view Scanner::rest_of_line() {
  const std::size_t begin = position_;
  while (position_ < text_.size() && !ends_line(text_[position_])) ++position_;
  return text_.substr(begin, position_ - begin);
}

std::int64_t Scanner::line() const {
  std::size_t end = position_;
  if (end == text_.size()) {
    while (end > 0 && is_space(text_[end - 1])) --end;
  }
  for (; counted_to_ < end; ++counted_to_) {
    if (ends_line(text_[counted_to_]) && !text_.substr(counted_to_).starts_with("\r\n")) ++line_;
  }
  return line_;
}

void Scanner::refuse(std::string_view message) const {
  plait::fail("{}: line {}: {}", file_->path().string(), line(), message);
}

}  // namespace plait::formats
