// The field numbers are those of caffe.proto.
#include "formats/caffe/caffe.hpp"

#include <algorithm>
#include <array>

#include "formats/caffe/caffe_blob.hpp"
#include "formats/caffe/caffe_schema.hpp"
#include "formats/gzip.hpp"

namespace plait::formats::caffe {
namespace {

using protobuf::delimited;
using protobuf::Message;
using protobuf::varint;
using prototxt::Field;

/// Where a generation of the format keeps its layers, and where they keep their names and blobs.
struct Generation {
  std::string_view field;
  std::uint32_t number;
  std::uint32_t name;
  std::uint32_t blobs;
};
constexpr Generation kCurrent{"layer", 100, 1, 7};
constexpr Generation kOld{"layers", 2, 4, 6};
constexpr Generation kOldest{"layer", 1, 1, 50};  // within an old layer

const Generation* generation_at(const Message& net) {
  if (net.tag_and_type() == delimited(kCurrent.number)) return &kCurrent;
  return net.tag_and_type() == delimited(kOld.number) ? &kOld : nullptr;
}

bool is_text(const MappedFile& file) {
  const std::string_view bytes = file.bytes().substr(0, 1024);
  if (bytes.starts_with(protobuf::kGitLfsPointer)) return false;
  if (is_gzip(bytes) || bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) return true;
  // The tags of a binary file's layers are control characters.
  return std::ranges::none_of(bytes, [](unsigned char c) { return c < '\t' || c == delimited(kOld.number); });
}

bool begins_like_prototxt(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  const auto skip_to = [&](std::size_t position) { text.remove_prefix(std::min(position, text.size())); };
  for (skip_to(text.find_first_not_of(kSpaces)); text.starts_with('#');) {
    skip_to(text.find_first_of("\r\n"));
    skip_to(text.find_first_not_of(kSpaces));
  }
  constexpr std::array kFirstFields = {"name",  "input", "input_dim", "input_shape",
                                       "state", "layer", "layers",    "force_backward"};
  return std::ranges::count(kFirstFields, text.substr(0, text.find_first_of(" \t\r\n:{<"))) > 0;
}

/// An ONNX model has a number in field 1 and a graph in field 7, and no field 100.
bool begins_like_caffemodel(std::string_view bytes) {
  try {
    for (Message net(bytes.data(), bytes.size()); net.next(); net.skip()) {
      if (net.tag_and_type() == varint(1) || net.tag_and_type() == delimited(7)) return false;
      if (generation_at(net) == &kCurrent) return true;
      if (generation_at(net) == &kOld &&
          Message(net).get_message().next(5, protozero::pbf_wire_type::varint)) {
        return true;
      }
    }
  } catch (const protozero::exception&) {
    return false;
  }
  return false;
}

/// Calls `visit` at each field of a binary net, which it must consume.
template <class Visit>
void for_each_field(const MappedFile& file, const Visit& visit) {
  if (file.bytes().starts_with("\x89HDF")) {
    fail("this is an HDF5 file; have Caffe load it, and save it under a name that ends in .caffemodel");
  }
  if (is_gzip(file.bytes())) fail("a caffemodel is mapped, so it cannot be compressed; gunzip it");
  protobuf::parse_as("a caffemodel", file.bytes(), [&](Message net) {
    while (net.next()) visit(net);
  });
}

void read_name_and_blobs(Message message, const Generation& generation, const MappedFile& file,
                         Layer& layer) {
  std::vector<Message> blobs;
  while (message.next()) {
    if (message.tag_and_type() == delimited(generation.name)) {
      layer.name = message.get_string();
    } else if (message.tag_and_type() == delimited(generation.blobs)) {
      blobs.push_back(message.get_message());
    } else if (&generation == &kOld && message.tag_and_type() == delimited(kOldest.number)) {
      read_name_and_blobs(message.get_message(), kOldest, file, layer);
    } else {
      message.skip();
    }
  }
  for (const Message& blob : blobs) {
    with_context([&] { return describe(layer); }, [&] { layer.blobs.push_back(read_blob(blob, file)); });
  }
}

void read_name_and_type(Layer& layer) {
  const prototxt::Reader fields(layer.block);
  layer.name = fields.find<std::string>("name").value_or("");
  if (fields.has("layer")) {
    fail("{} is in Caffe's very first format; convert the net with Caffe's upgrade_net_proto_text",
         describe(layer));
  }
  layer.type = modern_type(fields.get<std::string>("type"));
}

Net read_binary_net(const MappedFile& file) {
  Net net;
  for_each_field(file, [&](Message& message) {
    const Generation* generation = generation_at(message);
    if (generation == nullptr) return decode_field(message, net.block);
    Layer& layer = net.layers.emplace_back();
    Message fields = message.get_message();
    read_name_and_blobs(fields, *generation, file, layer);
    layer.block.name = generation->field;
    while (fields.next())
      fields.tag() == generation->blobs ? fields.skip() : decode_field(fields, layer.block);
    read_name_and_type(layer);
  });
  return net;
}

Net to_net(Field text) {
  Net net;
  for (Field& field : text.fields) {
    if (field.name != kCurrent.field && field.name != kOld.field) {
      net.block.fields.push_back(std::move(field));
      continue;
    }
    Layer& layer = net.layers.emplace_back();
    layer.block = std::move(field);
    read_name_and_type(layer);
    const auto is_blob = [](const Field& inner) { return inner.name == "blobs"; };
    for (const Field& inner : layer.block.fields) {
      if (!is_blob(inner)) continue;
      with_context([&] { return describe(layer); }, [&] { layer.blobs.push_back(read_blob(inner)); });
    }
    std::erase_if(layer.block.fields, is_blob);
    layer.block.fields.shrink_to_fit();
  }
  return net;
}

}  // namespace

std::string describe(const Layer& layer) {
  std::vector<std::string> facts;
  if (!layer.type.empty()) facts.push_back(layer.type);
  if (layer.block.line > 0) facts.push_back(fmt::format("line {}", layer.block.line));
  return facts.empty() ? fmt::format("layer {:?}", layer.name)
                       : fmt::format("layer {:?} ({})", layer.name, fmt::join(facts, ", "));
}

bool is_net(const MappedFile& file) {
  const std::string beginning = beginning_of(file);
  if (is_text(file) ? begins_like_prototxt(beginning) : begins_like_caffemodel(file.bytes())) return true;
  const std::string extension = extension_of(file.path());
  const bool begins_like_onnx = file.bytes().starts_with(static_cast<char>(varint(1)));
  return (extension == ".prototxt" || extension == ".caffemodel") && !begins_like_onnx;
}

Net read_net(const MappedFile& file) {
  const auto where = [&] { return file.path().string(); };
  if (!is_text(file)) return with_context(where, [&] { return read_binary_net(file); });
  Field text = prototxt::parse(TextFile(file));
  return with_context(where, [&] { return to_net(std::move(text)); });
}

std::vector<Layer> read_weights(const MappedFile& file) {
  std::vector<Layer> layers;
  const auto read = [&] {
    if (is_text(file) && begins_like_prototxt(beginning_of(file))) {
      fail("this is a prototxt, not a caffemodel; give the prototxt first, and its weights second");
    }
    for_each_field(file, [&](Message& message) {
      const Generation* generation = generation_at(message);
      if (generation == nullptr) return message.skip();
      read_name_and_blobs(message.get_message(), *generation, file, layers.emplace_back());
    });
    if (layers.empty()) fail("there are no layers: the file is cut off, or is not a caffemodel");
  };
  with_context([&] { return file.path().string(); }, read);
  std::erase_if(layers, [](const Layer& layer) { return layer.blobs.empty(); });
  return layers;
}

}  // namespace plait::formats::caffe
