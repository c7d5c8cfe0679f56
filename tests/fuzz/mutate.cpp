#include "fuzz/mutate.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <protozero/buffer_string.hpp>
#include <protozero/exception.hpp>
#include <protozero/varint.hpp>
#include <string_view>
#include <vector>

#include "fuzz/targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace plait::fuzz {
namespace {

using Random = std::minstd_rand;

/// Small, or close to a power of two, and now and then negative.
std::int64_t awkward_integer(Random& random) {
  constexpr std::array kPowers = {7, 11, 16, 20, 24, 31, 32, 47, 62, 63};
  const std::uint64_t value = random() % 3 == 0
                                  ? (std::uint64_t{1} << kPowers.at(random() % kPowers.size())) - random() % 2
                                  : random() % 9;
  return static_cast<std::int64_t>(random() % 5 == 0 ? -value : value);
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  protozero::add_varint_to_buffer(&bytes, value);
  return bytes;
}

enum Wire : std::uint8_t { integer = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

struct Field {
  std::uint64_t key;
  std::string payload;

  int wire() const { return static_cast<int>(key % 8); }
};

/// Empty unless `bytes` are a message.
std::vector<Field> fields_of(std::string_view bytes) try {
  std::vector<Field> fields;
  const char* end = bytes.data() + bytes.size();
  for (const char* at = bytes.data(); at != end;) {
    Field& field = fields.emplace_back(Field{protozero::decode_varint(&at, end), {}});
    std::uint64_t size = 0;
    switch (field.wire()) {
      case integer: field.payload = varint(protozero::decode_varint(&at, end)); continue;
      case fixed64: size = 8; break;
      case fixed32: size = 4; break;
      case delimited: size = protozero::decode_varint(&at, end); break;
      default: return {};
    }
    if (field.key < 8 || size > static_cast<std::uint64_t>(end - at)) return {};
    field.payload.assign(at, size);
    at += size;
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

/// Drops, repeats or overwrites one item.
template <class Item>
void rearrange(std::vector<Item>& items, Random& random) {
  const auto any = [&] { return items.begin() + random() % items.size(); };
  const Item item = *any();
  switch (random() % 3) {
    case 0: items.erase(any()); break;
    case 1: items.insert(any(), item); break;
    default: *any() = item;
  }
}

/// A name, packed integers, or the elements of a tensor.
void mutate_payload(std::string& payload, Random& random) {
  if (!payload.empty() && payload.size() % 8 == 0 && random() % 4 != 0) {
    const std::int64_t value = awkward_integer(random);
    std::memcpy(&payload[random() % payload.size() / 8 * 8], &value, sizeof value);
  } else if (!payload.empty() && random() % 2 == 0) {
    payload.replace(random() % payload.size(), 1, varint(awkward_integer(random)));
  } else {
    mutate_bytes(payload, payload.size() + 8);
  }
}

// NOLINTNEXTLINE(misc-no-recursion): each level is shorter than the last
bool mutate_message(std::string& bytes, Random& random) {
  std::vector<Field> fields = fields_of(bytes);
  if (fields.empty()) return false;
  // The longer of two is likelier to be a message, with many fields to choose from.
  Field& one = fields[random() % fields.size()];
  Field& other = fields[random() % fields.size()];
  Field& field = one.payload.size() >= other.payload.size() || random() % 2 == 0 ? one : other;
  if (random() % 12 == 0) {
    rearrange(fields, random);
  } else if (field.wire() == integer) {
    field.payload = varint(awkward_integer(random));
  } else if (field.wire() != delimited) {
    field.payload.back() = static_cast<char>(random());  // a float's sign and exponent
  } else if (!mutate_message(field.payload, random)) {
    mutate_payload(field.payload, random);
  }
  bytes.clear();
  for (const Field& each : fields)
    bytes += varint(each.key) + (each.wire() == delimited ? varint(each.payload.size()) : "") + each.payload;
  return true;
}

/// A value in a Poplar executable: a tag and a varint, and then a text if that is its length.
struct Tagged {
  static constexpr char kText = 1;
  static constexpr char kHandle = 2;
  static constexpr char kLast = 5;

  char tag;
  std::uint64_t number;
  std::string text;
};

/// Empty unless `bytes` are such values.
std::vector<Tagged> tagged_values_of(std::string_view bytes) try {
  std::vector<Tagged> values;
  const char* end = bytes.data() + bytes.size();
  for (const char* at = bytes.data(); at != end;) {
    Tagged& value = values.emplace_back(Tagged{*at++, 0, {}});
    value.number = protozero::decode_varint(&at, end);
    const std::uint64_t size = value.tag == Tagged::kText ? value.number : 0;
    if (value.tag > Tagged::kLast || size > static_cast<std::uint64_t>(end - at)) return {};
    value.text.assign(at, size);
    at += size;
  }
  return values;
} catch (const protozero::exception&) {
  return {};
}

// NOLINTNEXTLINE(misc-no-recursion): each level is shorter than the last
bool mutate_tagged_values(std::string& bytes, Random& random) {
  std::vector<Tagged> values = tagged_values_of(bytes);
  if (values.empty()) return false;
  // Most of an executable is its journal, which is one text that holds more values.
  std::string& longest =
      std::ranges::max_element(values, {}, [](const Tagged& value) { return value.text.size(); })->text;
  Tagged& value = values[random() % values.size()];
  if (random() % 8 == 0 || !mutate_tagged_values(longest, random)) {
    if (random() % 12 == 0) {
      rearrange(values, random);
    } else if (value.tag == Tagged::kText) {
      mutate_payload(value.text, random);
    } else {
      value.number = value.tag == Tagged::kHandle ? random() % (value.number + 2) : awkward_integer(random);
    }
  }
  bytes.clear();
  for (const Tagged& each : values)
    bytes += each.tag + varint(each.tag == Tagged::kText ? each.text.size() : each.number) + each.text;
  return true;
}

bool mutate_executable(std::string& file, Random& random) {
  if (!file.starts_with(kExecutableTitle)) return false;
  const std::size_t start = file.find('\n') + 1;
  std::string body = file.substr(start);
  if (!mutate_tagged_values(body, random)) return false;
  file.replace(start, std::string::npos, body);
  return true;
}

/// Each piece ends with a separator, but perhaps the last.
std::vector<std::string> pieces_of(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    pieces.emplace_back(text.substr(0, std::min(text.find_first_of(separators), text.size() - 1) + 1));
    text.remove_prefix(pieces.back().size());
  }
  return pieces;
}

bool mutate_text(std::string& text, Random& random) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr std::array kReals = {"nan", "inf", "1e308", "1e-320", "0.5", "1e39", "1D2"};
  if (text.empty()) return false;
  const std::size_t number = text.find_first_of(kDigits, random() % text.size());
  if (number != std::string::npos && random() % 3 != 0) {
    text.replace(
        number, text.find_first_not_of(kDigits, number) - number,
        random() % 8 == 0 ? kReals.at(random() % kReals.size()) : std::to_string(awkward_integer(random)));
    return true;
  }
  std::vector<std::string> pieces = pieces_of(text, random() % 2 == 0 ? "\n" : " \n");
  rearrange(pieces, random);
  text.clear();
  for (const std::string& piece : pieces) text += piece;
  return true;
}

}  // namespace

void mutate_bytes(std::string& bytes, std::size_t most) {
  const std::size_t size = std::min(bytes.size(), most);
  bytes.resize(most);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, most));
}

bool mutate_structure(std::string& file, Random& random) {
  return mutate_executable(file, random) || mutate_message(file, random) || mutate_text(file, random);
}

}  // namespace plait::fuzz
