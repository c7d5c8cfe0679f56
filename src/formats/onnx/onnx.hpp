// ONNX files as plain structs. What the operators mean is left to the importer.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/mapped_file.hpp"
#include "formats/onnx/onnx_metadata.hpp"
#include "plait/array.hpp"

namespace plait::formats::onnx {

struct Dim {
  std::optional<std::int64_t> size;  ///< Empty if the extent is open. Never negative.
  std::string symbol;                ///< The name of an open extent; may be empty.
};

/// An input or output of a graph.
struct ValueInfo {
  std::string name;
  /// Empty if the type is not declared, or is not a tensor of one of Plait's element types.
  std::optional<DType> dtype;
  /// A declared type that `dtype` cannot express, such as "a sequence" or "a tensor of bfloat16".
  std::string unsupported_type;
  /// Empty if not even the rank is declared.
  std::optional<std::vector<Dim>> shape;
  bool is_text = false;  ///< If so, `dtype` is int64, as in Text.
};

/// The value may lie in a mapped file, read-only and unaligned.
struct Tensor {
  std::string name;
  Array value;
  /// How an initializer's elements stand for those in the file.
  enum class Storage : std::uint8_t {
    plain,
    widened,   ///< Integers of 2 or 4 bits, which have been given a byte each.
    bfloat16,  ///< As uint16.
    text,      ///< As in Text.
  };
  Storage storage = Storage::plain;
};

/// Strings as data: a tensor of them, or an attribute whose name ends in `_string` or `_strings`.
struct Text {
  Array codes;  ///< Their int64 positions in the model's `strings`.
};

/// The code of "_Unused", which is the standard's default for a string.
inline constexpr std::int64_t kUnusedString = 0;

// TensorProto.DataType codes that no DType holds.
inline constexpr std::int64_t kString = 8;
inline constexpr std::int64_t kBfloat16 = 16;

struct Graph;
using Subgraph = std::shared_ptr<const Graph>;

struct Attribute {
  /// `monostate` stands for a kind that is not read, such as a type.
  using Variant = std::variant<std::monostate, float, std::int64_t, std::string, Array, Subgraph,
                               std::vector<float>, std::vector<std::int64_t>, std::vector<std::string>,
                               std::vector<Array>, std::vector<Subgraph>, Text>;
  std::string name;
  Variant value;
  /// Within a function: the caller's attribute that gives the value.
  std::string reference{};
};

struct Node {
  std::string op_type;
  std::string domain;  ///< Empty for the standard operators, however the file spells their domain.
  std::string name;
  std::vector<std::string> inputs;  ///< An empty name is an optional one left out.
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;  ///< Their names differ.
  std::string overload{};             ///< Tells functions of one name apart.
};

/// The node's name, or else its first output's.
const std::string& label_of(const Node& node);
/// Names a node in a message, as in: node "conv1" (Conv).
std::string describe(const Node& node);

/// Everything is in file order. Names are not checked, so nodes may be unsorted or form a cycle.
struct Graph {
  std::string name;
  std::vector<Node> nodes;
  std::vector<Tensor> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

/// An operator that the model defines itself.
struct Function {
  std::string domain;
  std::string name;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> defaults;
  std::vector<Node> nodes;
};

struct Model {
  std::int64_t ir_version = 0;
  std::map<std::string, std::int64_t> opsets;  ///< The key is the domain, spelt as in Node.
  Graph graph;
  std::vector<Function> functions;
  std::vector<std::string> strings;  ///< Each once.
  Metadata metadata;
};

/// Reads a model without touching its weights. Refusals name the file.
Model read_model(const MappedFile& file);
inline Model read_model(const std::filesystem::path& path) { return read_model(MappedFile(path)); }

/// Reads a file that holds one TensorProto, as ONNX's test data does. Refusals name the file.
Tensor read_tensor(const MappedFile& file);

/// The element type with this TensorProto.DataType code. Refuses, by name, one that Plait lacks.
DType element_type(std::int64_t code);

}  // namespace plait::formats::onnx
