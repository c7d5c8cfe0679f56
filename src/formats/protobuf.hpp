// What readers of protobuf files need beside protozero.
#pragma once

#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>

#include <cstdint>
#include <string_view>

#include "base/fail.hpp"

namespace plait::formats::protobuf {

using Message = protozero::pbf_reader;

/// The beginning of a Git LFS pointer file.
inline constexpr std::string_view kGitLfsPointer = "version https://git-lfs";

// Cases for a switch over `Message::tag_and_type`. Matching the wire type too means that a field which
// has the wrong one is skipped as unknown, as the protobuf library does.

constexpr std::uint32_t varint(std::uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::varint);
}
constexpr std::uint32_t fixed32(std::uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::fixed32);
}
constexpr std::uint32_t fixed64(std::uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::fixed64);
}
/// A string, a message or a packed list.
constexpr std::uint32_t delimited(std::uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited);
}

/// The current field's bytes, without reading them.
inline std::string_view get_bytes(Message& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

template <class List, class Range>
void append(List& list, const Range& packed) {
  for (const auto value : packed) list.push_back(value);
}

/// Calls `parse`, and refuses bytes that are not protobuf. `kind` is what they should be: "an ONNX model".
template <class Parse>
auto parse_as(std::string_view kind, std::string_view bytes, const Parse& parse) {
  if (bytes.empty()) fail("the file is empty, so it is not {}", kind);
  if (bytes.starts_with(kGitLfsPointer)) {
    fail("this is a Git LFS pointer, not {}; fetch the real file with `git lfs pull`", kind);
  }
  try {
    return parse(Message(bytes.data(), bytes.size()));
  } catch (const protozero::end_of_buffer_exception&) {
    fail("the data ends too early: the file is cut off, or is not {}", kind);
  } catch (const protozero::exception&) {
    fail("the data is not valid protobuf: the file is damaged, or is not {}", kind);
  }
}

}  // namespace plait::formats::protobuf
