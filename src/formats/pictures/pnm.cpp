// PGM and PPM, as text (P2 and P3) and as bytes (P5 and P6).
#include <algorithm>
#include <charconv>

#include "base/fail.hpp"
#include "formats/pictures/picture.hpp"
#include "formats/text.hpp"

namespace plait::formats {
namespace {

constexpr std::int64_t kLargestMaximum = 65535;

class PnmDecoder {
 public:
  explicit PnmDecoder(std::string_view bytes) : text_(bytes), rest_(text_) {}

  Picture decode() {
    const std::string_view magic = word();
    const bool binary = magic == "P5" || magic == "P6";
    if (!binary && magic != "P2" && magic != "P3") {
      fail("this is not a PGM or PPM picture, which begins with P2, P3, P5 or P6");
    }
    const std::int64_t channels = magic == "P3" || magic == "P6" ? 3 : 1;
    const std::int64_t width = number("the width");
    const std::int64_t height = number("the height");
    check_picture_size(height, width);
    maximum_ = number("the maximum value");
    if (maximum_ < 1 || maximum_ > kLargestMaximum) {
      fail("line {}: the maximum value is {}, but must be from 1 to {}", line(), maximum_, kLargestMaximum);
    }

    // As text, too, each sample takes at least two bytes.
    const std::int64_t least_bytes = height * width * channels * (binary && maximum_ <= 255 ? 1 : 2);
    if (binary) skip_end_of_header(least_bytes);
    if (std::ssize(rest_) < least_bytes) {
      fail("the file is cut off: it is too short for the {}x{} pixels that it declares", width, height);
    }

    Picture picture =
        Picture::uninitialized(height, width, channels, std::max(static_cast<int>(maximum_), 255));
    const auto next = [&] { return binary ? binary_sample() : text_sample(); };
    if (maximum_ > 255) {
      std::ranges::generate(picture.pixels.mutable_values<std::uint16_t>(), next);
    } else {
      std::ranges::generate(picture.pixels.mutable_values<std::uint8_t>(),
                            [&] { return (next() * 255 + maximum_ / 2) / maximum_; });
    }
    if (!word().empty()) fail("the file holds more than the {}x{} pixels that it declares", width, height);
    return picture;
  }

 private:
  static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

  template <class Predicate>
  std::string_view take_until(const Predicate& stop) {
    const std::string_view taken(rest_.begin(), std::ranges::find_if(rest_, stop));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_comment() {
    if (rest_.starts_with('#')) take_until([](char c) { return c == '\n' || c == '\r'; });
  }

  /// The word is empty at the end of the file.
  std::string_view word() {
    for (skip_comment(); !rest_.empty() && is_space(rest_.front()); skip_comment()) rest_.remove_prefix(1);
    return take_until([](char c) { return is_space(c) || c == '#'; });
  }

  std::int64_t number(std::string_view what) {
    const std::string_view digits = word();
    if (digits.empty()) fail("the file is cut off: it ends where {} should be", what);
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || end != digits.data() + digits.size() || value < 0) {
      fail("line {}: {} must be a whole number, not '{}'", line(), what, digits.substr(0, 24));
    }
    return value;
  }

  /// One white space ends the header, or two where a Windows program has written it.
  void skip_end_of_header(std::int64_t sample_bytes) {
    skip_comment();
    if (rest_.starts_with("\r\n") && std::ssize(rest_) >= sample_bytes + 2) rest_.remove_prefix(1);
    if (!rest_.empty()) rest_.remove_prefix(1);
  }

  std::int64_t text_sample() {
    const std::int64_t value = number("a sample");
    if (value > maximum_) fail("line {}: the sample {} is above the maximum of {}", line(), value, maximum_);
    return value;
  }

  std::int64_t binary_sample() {
    std::int64_t value = take_byte();
    if (maximum_ > 255) value = value << 8 | take_byte();
    if (value > maximum_) fail("the sample {} is above the maximum of {}", value, maximum_);
    return value;
  }

  std::uint8_t take_byte() {
    const auto byte = static_cast<std::uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    return byte;
  }

  std::int64_t line() const {
    return 1 + std::ranges::count(text_.substr(0, text_.size() - rest_.size()), '\n');
  }

  std::string_view text_;
  std::string_view rest_;
  std::int64_t maximum_ = 0;
};

}  // namespace

Picture read_pnm(const MappedFile& file) {
  const TextFile text(file);
  return with_context([&] { return file.path().string(); }, [&] { return PnmDecoder(text.text()).decode(); });
}

}  // namespace plait::formats
