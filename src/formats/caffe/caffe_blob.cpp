#include "formats/caffe/caffe_blob.hpp"

#include <array>
#include <utility>

#include "base/convert.hpp"
#include "base/shape.hpp"

namespace plait::formats::caffe {
namespace {

using protobuf::delimited;
using protobuf::fixed32;
using protobuf::fixed64;
using protobuf::Message;
using protobuf::varint;

struct DeclaredShape {
  Shape dims;
  /// Old files give num, channels, height and width. Where a file has both, these count.
  std::optional<Shape> legacy;

  void set_legacy(std::size_t axis, std::int64_t extent) {
    if (!legacy) legacy = Shape(4, 0);
    legacy->at(axis) = extent;
  }

  /// Refuses a shape that is not that of `count` values.
  Shape of(std::int64_t count) const {
    Shape shape = legacy.value_or(dims);
    if (shape.empty() && count > 1) return {count};
    if (const std::int64_t declared = element_count(shape); declared != count) {
      fail("a blob declares the shape {}, of {} values, but holds {}", shape, declared, count);
    }
    return shape;
  }
};

void append_dims(Message message, Shape& dims) {
  while (message.next(1)) {
    switch (message.tag_and_type()) {
      case varint(1): dims.push_back(message.get_int64()); break;
      case delimited(1): protobuf::append(dims, message.get_packed_int64()); break;
      default: message.skip();
    }
  }
}

/// NVIDIA's fork stores raw bytes beside a type.
DType raw_type(std::int64_t code) {
  constexpr std::array kTypes = {DType::float64, DType::float32, DType::float16};
  if (code < 0 || code >= std::ssize(kTypes)) fail("a blob's raw_data_type, {}, is not of floats", code);
  return kTypes.at(code);
}

/// The bytes of a repeated field, which are copied only if they come in several pieces.
class Pieces {
 public:
  void add(std::string_view piece) {
    if (first_.empty() && joined_.empty()) {
      first_ = piece;
    } else {
      add_copy(piece);
    }
  }
  void add_number(auto number) { add_copy({reinterpret_cast<const char*>(&number), sizeof(number)}); }

  bool empty() const { return first_.empty() && joined_.empty(); }

  Array to_floats(DType stored, const DeclaredShape& declared, const MappedFile& file) const {
    const std::string_view bytes = joined_.empty() ? first_ : joined_;
    if (bytes.size() % size_of(stored) != 0) fail("a blob ends in the middle of a number");
    const Shape shape = declared.of(static_cast<std::int64_t>(bytes.size() / size_of(stored)));
    if (joined_.empty() && stored == DType::float32) return file.borrow(stored, shape, bytes);
    return converted(Array::borrow(stored, shape, bytes.data()), DType::float32);
  }

 private:
  void add_copy(std::string_view piece) { joined_.append(std::exchange(first_, {})).append(piece); }

  std::string_view first_;
  std::string joined_;
};

}  // namespace

Array read_blob(const prototxt::Field& block) {
  const prototxt::Reader blob(block);
  DeclaredShape declared{blob.block("shape").list<std::int64_t>("dim"), std::nullopt};
  for (std::size_t axis = 0; const char* name : {"num", "channels", "height", "width"}) {
    if (const auto extent = blob.find<std::int64_t>(name)) declared.set_legacy(axis, *extent);
    ++axis;
  }
  const std::vector<float> values = blob.list<float>(blob.has("double_data") ? "double_data" : "data");
  blob.ignore({"diff", "double_diff"});
  blob.check_all_read();
  return Array::from(declared.of(std::ssize(values)), values);
}

Array read_blob(Message message, const MappedFile& file) {
  DeclaredShape declared;
  Pieces floats;
  Pieces doubles;
  Pieces raw;
  std::int64_t raw_code = 0;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1):
      case varint(2):
      case varint(3):
      case varint(4): {
        const std::size_t axis = message.tag() - 1;
        declared.set_legacy(axis, message.get_int64());
        break;
      }
      case delimited(5): floats.add(protobuf::get_bytes(message)); break;
      case fixed32(5): floats.add_number(message.get_float()); break;
      case delimited(7): append_dims(message.get_message(), declared.dims); break;
      case delimited(8): doubles.add(protobuf::get_bytes(message)); break;
      case fixed64(8): doubles.add_number(message.get_double()); break;
      case varint(10): raw_code = message.get_int64(); break;
      case delimited(12): raw.add(protobuf::get_bytes(message)); break;
      default: message.skip();
    }
  }
  if (!doubles.empty()) return doubles.to_floats(DType::float64, declared, file);
  if (floats.empty() && !raw.empty()) return raw.to_floats(raw_type(raw_code), declared, file);
  return floats.to_floats(DType::float32, declared, file);
}

}  // namespace plait::formats::caffe
