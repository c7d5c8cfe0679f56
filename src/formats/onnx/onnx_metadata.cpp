#include "formats/onnx/onnx_metadata.hpp"

#include "formats/protobuf.hpp"

namespace plait::formats::onnx {
namespace {

using protobuf::delimited;
using protobuf::Message;
using protobuf::varint;

std::string text_field(Message message, std::uint32_t field) {
  std::string text;
  while (message.next(field, protozero::pbf_wire_type::length_delimited)) text = message.get_string();
  return text;
}

}  // namespace

Metadata parse_metadata(std::string_view model) {
  Message message(model.data(), model.size());
  Metadata metadata;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(2): metadata.producer_name = message.get_string(); break;
      case delimited(4): metadata.domain = message.get_string(); break;
      case varint(5): metadata.version = message.get_int64(); break;
      case delimited(6): metadata.description = message.get_string(); break;
      case delimited(7): {
        const Message graph = message.get_message();
        metadata.graph_name = text_field(graph, 2);
        metadata.graph_description = text_field(graph, 10);
        break;
      }
      case delimited(14): {
        const Message property = message.get_message();
        metadata.properties[text_field(property, 1)] = text_field(property, 2);
        break;
      }
      default: message.skip();
    }
  }
  return metadata;
}

}  // namespace plait::formats::onnx
