#include "formats/npy.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <utility>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "base/write_file.hpp"
#include "formats/stored_array.hpp"

namespace plait::formats {
namespace {

/// NumPy's code for each type, without the byte order.
constexpr auto kTypeCodes = std::to_array<std::pair<std::string_view, DType>>({
    {"b1", DType::boolean},
    {"i1", DType::int8},
    {"i2", DType::int16},
    {"i4", DType::int32},
    {"i8", DType::int64},
    {"u1", DType::uint8},
    {"u2", DType::uint16},
    {"u4", DType::uint32},
    {"u8", DType::uint64},
    {"f2", DType::float16},
    {"f4", DType::float32},
    {"f8", DType::float64},
});

struct Header {
  DType dtype = DType::float32;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
  bool is_complex = false;
};

[[noreturn]] void refuse_elements(std::string_view kind) {
  fail("arrays of {} are not supported; save one of real numbers or booleans", kind);
}

DType parse_type_code(std::string_view code) {
  for (const auto& [known, dtype] : kTypeCodes) {
    if (code == known) return dtype;
  }
  if (code.starts_with('O')) refuse_elements("Python objects");
  if (code.starts_with('U') || code.starts_with('S')) refuse_elements("strings");
  refuse_elements(fmt::format("type '{}'", code));
}

/// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    each_item_until("}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        if (accept("[")) refuse_elements("records");
        descr = string();
      } else if (key == "fortran_order") {
        fortran_order = boolean();
      } else if (key == "shape") {
        shape = tuple();
      } else {
        fail("the header has the unknown key '{}'", key);
      }
    });
    if (!descr || !fortran_order || !shape) fail("the header lacks descr, fortran_order or shape");

    const bool big_endian = descr->starts_with('>');
    if (descr->find_first_of("<>|=") == 0) descr->remove_prefix(1);
    if (*descr == "c8" || *descr == "c16") {
      shape->push_back(2);
      return {*descr == "c8" ? DType::float32 : DType::float64, big_endian, *fortran_order, *shape, true};
    }
    return {parse_type_code(*descr), big_endian, *fortran_order, *shape};
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail("the header is damaged: expected '{}' at \"{}\"", token, rest_.substr(0, 20));
  }

  template <class ParseItem>
  void each_item_until(std::string_view close, const ParseItem& parse_item) {
    do {
      if (accept(close)) return;
      parse_item();
    } while (accept(","));
    expect(close);
  }

  std::string_view string() {
    skip_spaces();
    const std::string_view quote = rest_.starts_with('"') ? "\"" : "'";
    expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  Shape tuple() {
    Shape shape;
    expect("(");
    each_item_until(")", [&] {
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), shape.emplace_back());
      if (error != std::errc()) fail("the header declares the impossible extent \"{}\"", rest_.substr(0, 20));
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // as Python 2 wrote long integers
    });
    return shape;
  }

  std::string_view rest_;
};

/// Takes the preamble and the header off the front of `bytes`.
Header take_header(std::string_view& bytes) {
  const auto take = [&](std::size_t count) {
    if (bytes.size() < count) fail("the file is cut off within its header");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };
  if (!bytes.starts_with(kNpyMagic)) fail("this is not a .npy file; write one with numpy.save");
  take(kNpyMagic.size());
  const int version = load<std::uint8_t>(take(2).data());
  if (version < 1 || version > 3) fail("version {} of the .npy format is not supported", version);
  const std::size_t length =
      version == 1 ? load<std::uint16_t>(take(2).data()) : load<std::uint32_t>(take(4).data());
  return HeaderParser(take(length)).parse();
}

/// A copy of `stored`, row-major and little-endian.
Array rearrange(const Array& stored, const Header& header) {
  // Fortran order walks the axes first to last, so only the strides differ.
  const Shape shape = header.fortran_order ? header.shape : Shape{stored.size()};
  const std::size_t width = size_of(header.dtype);
  std::vector<std::int64_t> strides(shape.size(), static_cast<std::int64_t>(width));
  const bool has_pairs = header.is_complex && header.fortran_order;  // whose parts stay side by side
  if (has_pairs && shape.size() > 1) strides[0] *= 2;
  for (std::size_t axis = 1; axis + (has_pairs ? 1 : 0) < shape.size(); ++axis)
    strides[axis] = strides[axis - 1] * shape[axis - 1];

  Array array = Array::uninitialized(header.dtype, header.shape);
  auto* target = static_cast<std::byte*>(array.mutable_data());
  const auto* source = static_cast<const std::byte*>(stored.data());
  Shape index(shape.size());
  for (std::int64_t i = 0; i < array.size(); ++i) {
    target = header.big_endian ? std::reverse_copy(source, source + width, target)
                               : std::copy_n(source, width, target);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) {
        source += strides[axis];
        break;
      }
      source -= strides[axis] * (shape[axis] - 1);
      index[axis] = 0;
    }
  }
  return array;
}

Numbers parse_npy(const MappedFile& file) {
  std::string_view bytes = file.bytes();
  const Header header = take_header(bytes);
  const std::size_t needed = element_count(header.shape) * size_of(header.dtype);
  if (bytes.size() < needed) {
    fail("the header declares {} {}, which needs {} bytes, but only {} follow: the file is cut off",
         header.dtype, header.shape, needed, bytes.size());
  }
  const Array stored = file.borrow(header.dtype, header.shape, bytes.substr(0, needed));
  const bool is_plain = !header.big_endian && !header.fortran_order;
  return {with_clean_booleans(is_plain ? aligned(stored) : rearrange(stored, header)), header.is_complex};
}

}  // namespace

Array read_npy(const MappedFile& file) {
  const auto [array, is_complex] = read_npy_numbers(file);
  if (is_complex)
    with_context([&] { return file.path().string(); }, [] { refuse_elements("complex numbers"); });
  return array;
}

Numbers read_npy_numbers(const MappedFile& file) {
  return with_context([&] { return file.path().string(); }, [&] { return parse_npy(file); });
}

void write_npy(const std::filesystem::path& path, const Numbers& numbers) {
  const Array& array = numbers.array;
  const Shape shape = numbers.shape();
  const auto* type = std::ranges::find(kTypeCodes, array.dtype(), &decltype(kTypeCodes)::value_type::second);
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_of(array.dtype()) == 1 ? '|' : '<',
                  numbers.is_complex ? fmt::format("c{}", 2 * size_of(array.dtype())) : type->first,
                  fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  // Spaces and a newline bring the elements to a multiple of 64 bytes.
  constexpr std::int64_t kPreamble = 10;
  header.resize(round_up(kPreamble + std::ssize(header) + 1, 64) - kPreamble, ' ');
  header.back() = '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() & 0xff),
                                          static_cast<char>(header.size() >> 8)};
  write_file(
      path,
      {kNpyMagic, version_and_length, header, {static_cast<const char*>(array.data()), array.size_bytes()}});
}

}  // namespace plait::formats
