#include "formats/onnx/onnx_tensor.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <map>
#include <utility>

#include "base/element.hpp"
#include "base/shape.hpp"
#include "formats/stored_array.hpp"

namespace plait::formats::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are used where they lie in the file");

using protobuf::delimited;
using protobuf::fixed32;
using protobuf::fixed64;
using protobuf::get_bytes;
using protobuf::Message;
using protobuf::varint;

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype{};
  int packed_bits = 0;  // of an integer that is narrower than a byte
};

/// The index is the TensorProto.DataType code.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {"undefined"},
    {"float32", DType::float32},
    {"uint8", DType::uint8},
    {"int8", DType::int8},
    {"uint16", DType::uint16},
    {"int16", DType::int16},
    {"int32", DType::int32},
    {"int64", DType::int64},
    {"string"},
    {"bool", DType::boolean},
    {"float16", DType::float16},
    {"float64", DType::float64},
    {"uint32", DType::uint32},
    {"uint64", DType::uint64},
    {"complex64"},
    {"complex128"},
    {"bfloat16"},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4", {}, 4},
    {"int4", {}, 4},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2", {}, 2},
    {"int2", {}, 2},
    {"float6e2m3"},
    {"float6e3m2"},
});

bool is_known(std::int64_t code) { return code >= 0 && code < std::ssize(kElementTypes); }

/// A TensorProto's fields, which may come in any order.
struct Fields {
  std::string name;
  std::int64_t type = 0;
  Shape shape;
  bool segmented = false;
  std::optional<std::string_view> raw;
  bool external = false;
  std::map<std::string, std::string> external_data;
  /// The list of numbers, in the pieces that hold it: all of it if it is packed, else one for each number.
  std::vector<std::string_view> floats;
  std::vector<std::string_view> doubles;
  std::vector<std::int64_t> integers;
  std::vector<std::string> strings;
};

std::pair<std::string, std::string> parse_entry(Message message) {
  std::pair<std::string, std::string> entry;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(1): entry.first = message.get_string(); break;
      case delimited(2): entry.second = message.get_string(); break;
      default: message.skip();
    }
  }
  return entry;
}

/// The bytes of the current field, which has a fixed width.
std::string_view get_fixed(Message& message) {
  const char* begin = message.data().data();
  message.skip();
  return {begin, message.data().data()};
}

Fields parse_fields(Message message) {
  Fields fields;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): fields.shape.push_back(message.get_int64()); break;
      case delimited(1): protobuf::append(fields.shape, message.get_packed_int64()); break;
      case varint(2): fields.type = message.get_int64(); break;
      case delimited(3): fields.segmented = !get_bytes(message).empty(); break;
      case fixed32(4): fields.floats.push_back(get_fixed(message)); break;
      case delimited(4): fields.floats.push_back(get_bytes(message)); break;
      case fixed64(10): fields.doubles.push_back(get_fixed(message)); break;
      case delimited(10): fields.doubles.push_back(get_bytes(message)); break;
      case varint(5):  // int32_data, int64_data and uint64_data
      case varint(7):
      case varint(11): fields.integers.push_back(message.get_int64()); break;
      case delimited(5):
      case delimited(7):
      case delimited(11): protobuf::append(fields.integers, message.get_packed_int64()); break;
      case delimited(6): fields.strings.push_back(message.get_string()); break;
      case delimited(8): fields.name = message.get_string(); break;
      case delimited(9): fields.raw = get_bytes(message); break;
      case delimited(13): fields.external_data.insert(parse_entry(message.get_message())); break;
      case varint(14): fields.external = message.get_int64() == 1; break;
      default: message.skip();
    }
  }
  return fields;
}

void check_count(const Shape& shape, std::size_t count) {
  if (std::cmp_not_equal(element_count(shape), count)) {
    fail("its shape {} declares {} elements, but the file holds {}", shape, element_count(shape), count);
  }
}

Array join(DType dtype, const Shape& shape, const std::vector<std::string_view>& pieces,
           const MappedFile& file) {
  std::size_t count = 0;
  for (const std::string_view piece : pieces) {
    if (piece.size() % size_of(dtype) != 0) fail("its list of {} ends within a number", dtype);
    count += piece.size() / size_of(dtype);
  }
  check_count(shape, count);
  if (pieces.size() == 1) return file.borrow(dtype, shape, pieces.front());

  Array array = Array::uninitialized(dtype, shape);
  auto* next = static_cast<char*>(array.mutable_data());
  for (const std::string_view piece : pieces) next += piece.copy(next, piece.size());
  return array;
}

Array narrow(DType dtype, const Shape& shape, const std::vector<std::int64_t>& integers) {
  check_count(shape, integers.size());
  if (dtype != DType::float16) return to_array(dtype, shape, integers);
  const Array bits = to_array(DType::uint16, shape, integers);
  return Array::borrow(dtype, shape, bits.data(), bits.owner());
}

/// Returns 0 if the entry is absent.
std::size_t byte_count(const Fields& fields, const std::string& key) {
  const auto entry = fields.external_data.find(key);
  if (entry == fields.external_data.end()) return 0;
  const std::string& text = entry->second;
  std::size_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("the {} of its external data, '{}', is not a number of bytes", key, text);
  }
  return count;
}

Array borrow_external(DType dtype, const Fields& fields, Files& files) {
  const auto location = fields.external_data.find("location");
  if (location == fields.external_data.end()) fail("its external data has no location");
  const std::size_t needed = element_count(fields.shape) * size_of(dtype);
  const std::size_t offset = byte_count(fields, "offset");
  if (const std::size_t length = byte_count(fields, "length"); length != 0 && length != needed) {
    fail("{} {} needs {} bytes, but its external data has length {}", dtype, fields.shape, needed, length);
  }
  const MappedFile& file = files.external(location->second);
  const std::size_t size = file.bytes().size();
  if (file.bytes().starts_with(protobuf::kGitLfsPointer)) {
    fail("'{}' is a Git LFS pointer; fetch the real file with `git lfs pull`", location->second);
  }
  if (offset > size || needed > size - offset) {
    fail("it needs {} bytes at offset {} of '{}', which has only {}; that file may be cut off", needed,
         offset, location->second, size);
  }
  return file.borrow(dtype, fields.shape, file.bytes().substr(offset, needed));
}

Array stored_value(const Fields& fields, Files& files) {
  const DType dtype = element_type(fields.type);
  if (fields.segmented) fail("tensors in segments are not supported");
  if (fields.external) return borrow_external(dtype, fields, files);
  if (fields.raw) return files.model().borrow(dtype, fields.shape, *fields.raw);
  if (dtype == DType::float32) return join(dtype, fields.shape, fields.floats, files.model());
  if (dtype == DType::float64) return join(dtype, fields.shape, fields.doubles, files.model());
  return narrow(dtype, fields.shape, fields.integers);
}

Array clean_value(const Fields& fields, Files& files) {
  const Array value = stored_value(fields, files);
  if (value.dtype() == DType::boolean) files.count_copy(value.size_bytes());
  return with_clean_booleans(value);
}

/// Integers of a few bits, which fill each byte from its lowest bit.
Array widened_value(Fields fields, Files& files) {
  const ElementType& type = kElementTypes.at(fields.type);
  const int per_byte = 8 / type.packed_bits;
  const Shape shape = std::exchange(fields.shape, {ceil_div(element_count(fields.shape), per_byte)});
  fields.type = 2;  // uint8
  const Array bytes = stored_value(fields, files);
  files.count_copy(bytes.size_bytes());

  const bool is_signed = type.name.starts_with("int");
  const int range = 1 << type.packed_bits;
  Array array = Array::uninitialized(is_signed ? DType::int8 : DType::uint8, shape);
  for (std::int64_t i = 0; i < array.size(); ++i) {
    const int field =
        (load<std::uint8_t>(bytes.data(), i / per_byte) >> (i % per_byte * type.packed_bits)) % range;
    store(array.mutable_data(), i,
          static_cast<std::uint8_t>(is_signed && 2 * field >= range ? field - range : field));
  }
  return array;
}

}  // namespace

std::optional<DType> find_element_type(std::int64_t code) {
  return is_known(code) ? kElementTypes.at(code).dtype : std::nullopt;
}

std::string element_type_name(std::int64_t code) {
  return is_known(code) ? std::string(kElementTypes.at(code).name) : fmt::format("number {}", code);
}

DType element_type(std::int64_t code) {
  const std::optional<DType> dtype = find_element_type(code);
  if (!dtype) fail("the element type {} is not supported", element_type_name(code));
  return *dtype;
}

Tensor parse_tensor(Message message, Files& files, bool may_widen) {
  Fields fields = parse_fields(message);
  const auto where = [&] { return fields.name.empty() ? "tensor" : fmt::format("tensor '{}'", fields.name); };
  if (fields.type == kString) {
    with_context(where, [&] { check_count(fields.shape, fields.strings.size()); });
    return {fields.name, files.encode(fields.shape, fields.strings), Tensor::Storage::text};
  }
  if (may_widen && is_known(fields.type) && kElementTypes.at(fields.type).packed_bits > 0)
    return {fields.name, with_context(where, [&] { return widened_value(fields, files); }),
            Tensor::Storage::widened};
  if (may_widen && fields.type == kBfloat16) {
    fields.type = 4;  // uint16
    return {fields.name, with_context(where, [&] { return stored_value(fields, files); }),
            Tensor::Storage::bfloat16};
  }
  return {fields.name, with_context(where, [&] { return clean_value(fields, files); })};
}

Tensor read_tensor(const MappedFile& file) {
  Files files(file);
  const auto parse = [&](Message message) {
    if (!Message(message).next(2, protozero::pbf_wire_type::varint)) {
      fail("there is no element type: the file is cut off, or is not an ONNX tensor");
    }
    Tensor tensor = parse_tensor(message, files);
    if (tensor.storage == Tensor::Storage::text) fail("the element type string is not supported");
    return tensor;
  };
  return with_context([&] { return file.path().string(); },
                      [&] { return protobuf::parse_as("an ONNX tensor", file.bytes(), parse); });
}

}  // namespace plait::formats::onnx
