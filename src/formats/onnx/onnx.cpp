// The field numbers are those of onnx.proto.
#include "formats/onnx/onnx.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/limits.hpp"
#include "formats/onnx/onnx_tensor.hpp"

namespace plait::formats::onnx {
namespace {

using protobuf::delimited;
using protobuf::fixed32;
using protobuf::Message;
using protobuf::varint;

std::string get_domain(Message& message) {
  std::string domain = message.get_string();
  if (domain == "ai.onnx") domain.clear();
  return domain;
}

Dim parse_dim(Message message) {
  Dim dim;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): dim.size = message.get_int64(); break;
      case delimited(2): dim.symbol = message.get_string(); break;
      default: message.skip();
    }
  }
  if (dim.size && *dim.size < 0) dim.size.reset();  // some exporters write -1 for an open extent
  return dim;
}

std::vector<Dim> parse_shape(Message message) {
  std::vector<Dim> shape;
  while (message.next(1, protozero::pbf_wire_type::length_delimited)) {
    if (shape.size() == limits::kRank) fail("a declared rank is past the limit of {}", limits::kRank);
    shape.push_back(parse_dim(message.get_message()));
  }
  return shape;
}

void parse_tensor_type(Message message, ValueInfo& info) {
  std::int64_t code = 0;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): code = message.get_int64(); break;
      case delimited(2): info.shape = parse_shape(message.get_message()); break;
      default: message.skip();
    }
  }
  info.is_text = code == kString;
  info.dtype = info.is_text ? DType::int64 : find_element_type(code);
  if (!info.dtype && code != 0) info.unsupported_type = "a tensor of " + element_type_name(code);
}

void parse_type(Message message, ValueInfo& info) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(1): parse_tensor_type(message.get_message(), info); continue;
      case delimited(4): info.unsupported_type = "a sequence"; break;
      case delimited(5): info.unsupported_type = "a map"; break;
      case delimited(7): info.unsupported_type = "an opaque value"; break;
      case delimited(8): info.unsupported_type = "a sparse tensor"; break;
      case delimited(9): info.unsupported_type = "an optional"; break;
      default: break;
    }
    message.skip();
  }
}

ValueInfo parse_value_info(Message message) {
  ValueInfo info;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(1): info.name = message.get_string(); break;
      case delimited(2): parse_type(message.get_message(), info); break;
      default: message.skip();
    }
  }
  return info;
}

void check_distinct(const std::vector<Attribute>& attributes) {
  for (std::set<std::string_view> names; const Attribute& attribute : attributes) {
    if (!names.insert(attribute.name).second) fail("the attribute {:?} is given twice", attribute.name);
  }
}

/// The value of an attribute of this AttributeType whose field is absent: an empty list, or a zero that a
/// proto3 writer has left out.
Attribute::Variant absent_value(std::int64_t type) {
  switch (type) {
    case 1: return 0.0F;
    case 2: return std::int64_t{0};
    case 3: return std::string();
    case 6: return std::vector<float>();
    case 7: return std::vector<std::int64_t>();
    case 8: return std::vector<std::string>();
    case 9: return std::vector<Array>();
    case 10: return std::vector<Subgraph>();
    default: return {};
  }
}

template <class T>
std::vector<T>& list_of(Attribute::Variant& value) {
  auto* list = std::get_if<std::vector<T>>(&value);
  return list != nullptr ? *list : value.emplace<std::vector<T>>();
}

[[noreturn]] void refuse_sparse(Message sparse) {
  std::string name;
  if (sparse.next(1, protozero::pbf_wire_type::length_delimited)) {
    Message values = sparse.get_message();
    if (values.next(8, protozero::pbf_wire_type::length_delimited)) name = values.get_string();
  }
  fail("the sparse tensor '{}' is not supported; export the model with dense weights", name);
}

using Opsets = decltype(Model::opsets);

void parse_opset(Message message, Opsets& opsets) {
  std::string domain;
  std::int64_t version = 0;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(1): domain = get_domain(message); break;
      case varint(2): version = message.get_int64(); break;
      default: message.skip();
    }
  }
  // Of two imports of one domain, the standard has the higher version win.
  opsets[domain] = std::max(opsets[domain], version);
}

/// Reads the messages that can hold tensors and further graphs.
class GraphParser {
 public:
  explicit GraphParser(Files& files) : files_(files) {}

  /// Adds to `graph`, since protobuf merges a message that comes in parts.
  void parse_graph(Message message, Graph& graph) {
    while (message.next()) {
      switch (message.tag_and_type()) {
        case delimited(1): graph.nodes.push_back(parse_node(message.get_message())); break;
        case delimited(2): graph.name = message.get_string(); break;
        case delimited(5):
          graph.initializers.push_back(parse_tensor(message.get_message(), files_, true));
          break;
        case delimited(11): graph.inputs.push_back(parse_value_info(message.get_message())); break;
        case delimited(12): graph.outputs.push_back(parse_value_info(message.get_message())); break;
        case delimited(15): refuse_sparse(message.get_message());
        default: message.skip();
      }
    }
  }

  Function parse_function(Message message, Opsets& opsets) {
    Function function;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case delimited(1): function.name = message.get_string(); break;
        case delimited(4): function.inputs.push_back(message.get_string()); break;
        case delimited(5): function.outputs.push_back(message.get_string()); break;
        case delimited(7): function.nodes.push_back(parse_node(message.get_message())); break;
        case delimited(9): parse_opset(message.get_message(), opsets); break;
        case delimited(10): function.domain = get_domain(message); break;
        case delimited(11): function.defaults.push_back(parse_attribute(message.get_message())); break;
        case delimited(13): function.overload = message.get_string(); break;
        default: message.skip();
      }
    }
    with_context([&] { return fmt::format("function {:?}", function.name); },
                 [&] { check_distinct(function.defaults); });
    return function;
  }

 private:
  Node parse_node(Message message) {
    Node node;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case delimited(1): node.inputs.push_back(message.get_string()); break;
        case delimited(2): node.outputs.push_back(message.get_string()); break;
        case delimited(3): node.name = message.get_string(); break;
        case delimited(4): node.op_type = message.get_string(); break;
        case delimited(5): node.attributes.push_back(parse_attribute(message.get_message())); break;
        case delimited(7): node.domain = get_domain(message); break;
        case delimited(8): node.overload = message.get_string(); break;
        default: message.skip();
      }
    }
    if (node.op_type.empty()) fail("the node '{}' names no operator", node.name);
    with_context([&] { return describe(node); }, [&] { check_distinct(node.attributes); });
    return node;
  }

  Attribute parse_attribute(Message message) {
    std::string name;
    std::string reference;
    Attribute::Variant value;
    std::int64_t type = 0;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case delimited(1): name = message.get_string(); break;
        case fixed32(2): value = message.get_float(); break;
        case varint(3): value = message.get_int64(); break;
        case delimited(4): value = message.get_string(); break;
        case delimited(5): value = get_tensor(message); break;
        case delimited(6): value = get_subgraph(message); break;
        case fixed32(7): list_of<float>(value).push_back(message.get_float()); break;
        case delimited(7): protobuf::append(list_of<float>(value), message.get_packed_float()); break;
        case varint(8): list_of<std::int64_t>(value).push_back(message.get_int64()); break;
        case delimited(8): protobuf::append(list_of<std::int64_t>(value), message.get_packed_int64()); break;
        case delimited(9): list_of<std::string>(value).push_back(message.get_string()); break;
        case delimited(10):
          list_of<Array>(value).push_back(parse_tensor(message.get_message(), files_).value);
          break;
        case delimited(11): list_of<Subgraph>(value).push_back(get_subgraph(message)); break;
        case varint(20): type = message.get_int64(); break;
        case delimited(21): reference = message.get_string(); break;
        case delimited(22):
        case delimited(23): refuse_sparse(message.get_message());
        default: message.skip();
      }
    }
    if (std::holds_alternative<std::monostate>(value)) value = absent_value(type);
    if (const auto* one = std::get_if<std::string>(&value); one != nullptr && name.ends_with("_string"))
      value = Text{files_.encode({}, {*one})};
    if (const auto* many = std::get_if<std::vector<std::string>>(&value);
        many != nullptr && !many->empty() && name.ends_with("_strings"))
      value = Text{files_.encode({std::ssize(*many)}, *many)};
    return {std::move(name), std::move(value), std::move(reference)};
  }

  Attribute::Variant get_tensor(Message& message) {
    const Tensor tensor = parse_tensor(message.get_message(), files_);
    if (tensor.storage == Tensor::Storage::text) return Text{tensor.value};
    return tensor.value;
  }

  Subgraph get_subgraph(Message& message) {
    if (++depth_ > limits::kNesting) fail("graphs are nested past the limit of {}", limits::kNesting);
    auto graph = std::make_shared<Graph>();
    parse_graph(message.get_message(), *graph);
    --depth_;
    return graph;
  }

  Files& files_;
  int depth_ = 0;
};

Model parse_model(Message message, Files& files) {
  Model model;
  std::vector<Message> graph_parts;
  std::vector<Message> functions;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): model.ir_version = message.get_int64(); break;
      case delimited(7): graph_parts.push_back(message.get_message()); break;
      case delimited(8): parse_opset(message.get_message(), model.opsets); break;
      case delimited(25): functions.push_back(message.get_message()); break;
      default: message.skip();
    }
  }
  // A file that is cut between two fields is still valid protobuf.
  if (graph_parts.empty()) fail("there is no graph: the file is cut off, or is not an ONNX model");
  if (model.opsets.empty()) fail("there is no opset: the file is cut off, or is older than ONNX 1.0");

  for (const Message& part : graph_parts) GraphParser(files).parse_graph(part, model.graph);
  // The standard has a function's operators mean the same in its opsets as in the model's.
  Opsets further;
  for (const Message& function : functions)
    model.functions.push_back(GraphParser(files).parse_function(function, further));
  model.opsets.merge(further);
  model.strings = files.strings();
  model.metadata = parse_metadata(files.model().bytes());
  return model;
}

}  // namespace

const std::string& label_of(const Node& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name;
}

std::string describe(const Node& node) { return fmt::format("node {:?} ({})", label_of(node), node.op_type); }

Model read_model(const MappedFile& file) {
  // A FlatBuffer has its identifier after the offset of its root.
  if (file.bytes().size() >= 8 && file.bytes().substr(4, 4) == "ORTM") {
    fail(
        "{}: this is ONNX Runtime's own .ort format, which is not supported; give the .onnx file that it was made from",
        file.path().string());
  }
  Files files{file};
  const auto parse = [&](Message message) { return parse_model(message, files); };
  return with_context([&] { return file.path().string(); },
                      [&] { return protobuf::parse_as("an ONNX model", files.model().bytes(), parse); });
}

}  // namespace plait::formats::onnx
