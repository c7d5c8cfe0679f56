#include "formats/onnx/onnx.hpp"

#include <sys/stat.h>
#include <protozero/pbf_writer.hpp>

#include "base/element.hpp"
#include "base/limits.hpp"
#include "formats/samples.hpp"
#include "support/refusal.hpp"
#include "support/temp_dir.hpp"

namespace plait::formats::onnx {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

constexpr int kFloat = 1;
constexpr int kUint8 = 2;
constexpr int kInt64 = 7;

// Protobuf by hand, for files that no exporter would write. A message is its fields, concatenated.

std::string field(int number, std::int64_t value) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_int64(number, value);
  return bytes;
}

std::string field(int number, const std::string& value) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_bytes(number, value);
  return bytes;
}

std::string model_with(const std::string& graph) {
  return field(1, 8) + field(7, graph) + field(8, field(2, 13));
}

std::string initializer(int type, std::int64_t size, const std::string& data) {
  return field(5, field(1, size) + field(2, type) + field(8, "w") + data);
}

std::string entry(const std::string& key, const std::string& value) {
  return field(13, field(1, key) + field(2, value));
}

/// Three bytes from another file.
std::string external(const std::string& location, const std::string& more = "") {
  return initializer(kUint8, 3, field(14, 1) + entry("location", location) + more);
}

std::string text_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.value.data()), tensor.value.size_bytes()};
}

class Onnx : public ::testing::Test {
 protected:
  Model read(const std::string& bytes) const { return read_model(folder_.write("net/m.onnx", bytes)); }
  Graph read_graph(const std::string& graph) const { return read(model_with(graph)).graph; }

  test::TempDir folder_;
};

TEST_F(Onnx, ReadsNodesAndAttributes) {
  const Model model = read_model(test::sample("everything.onnx"));
  EXPECT_EQ(model.ir_version, 8);
  EXPECT_THAT(model.opsets, ElementsAre(Pair("", 13)));
  const Node& node = model.graph.nodes.at(0);
  EXPECT_EQ(node.op_type, "Everything");
  EXPECT_EQ(node.domain, "");
  EXPECT_EQ(node.name, "first");
  EXPECT_THAT(node.inputs, ElementsAre("x", "", "raw"));
  EXPECT_THAT(node.outputs, ElementsAre("y"));

  const auto value = [&](int index) { return node.attributes.at(index).value; };
  EXPECT_EQ(node.attributes.at(0).name, "a_float");
  EXPECT_EQ(std::get<float>(value(0)), 0.5);
  EXPECT_EQ(std::get<std::int64_t>(value(1)), -3);
  EXPECT_EQ(model.strings.at(to_vector<std::int64_t>(std::get<Text>(value(2)).codes).at(0)), "text");
  EXPECT_THAT(to_vector<int>(std::get<Array>(value(3))), ElementsAre(7));
  EXPECT_EQ(std::get<Subgraph>(value(4))->nodes.at(0).op_type, "Neg");
  EXPECT_THAT(std::get<std::vector<float>>(value(5)), ElementsAre(1.5, 2.5));
  EXPECT_THAT(std::get<std::vector<std::int64_t>>(value(6)), ElementsAre(-1, 1LL << 40));
  const std::vector<std::int64_t> codes = to_vector<std::int64_t>(std::get<Text>(value(7)).codes);
  ASSERT_EQ(codes.size(), 2);
  EXPECT_EQ(model.strings.at(codes[0]) + model.strings.at(codes[1]), "pq");
  EXPECT_THAT(std::get<std::vector<std::int64_t>>(value(8)), IsEmpty());
}

TEST_F(Onnx, ReadsDeclaredTypes) {
  const Graph graph = read_model(test::sample("everything.onnx")).graph;
  const std::vector<Dim> shape = graph.inputs.at(0).shape.value();
  EXPECT_EQ(graph.inputs.at(0).dtype, DType::float32);
  EXPECT_EQ(shape.at(0).symbol, "batch");
  EXPECT_EQ(shape.at(1).size, 3);
  for (const int open : {0, 2, 3}) EXPECT_EQ(shape.at(open).size, std::nullopt);
  EXPECT_FALSE(graph.inputs.at(1).shape);
  EXPECT_THAT(graph.inputs.at(2).shape.value(), IsEmpty());
  EXPECT_EQ(graph.inputs.at(3).unsupported_type, "a tensor of bfloat16");
  EXPECT_EQ(graph.inputs.at(4).unsupported_type, "a sequence");
  EXPECT_EQ(graph.outputs.at(0).dtype, std::nullopt);
  EXPECT_EQ(graph.outputs.at(0).unsupported_type, "");
}

TEST_F(Onnx, DecodesTheListOfEveryType) {
  const Graph graph = read_model(test::sample("everything.onnx")).graph;
  ASSERT_EQ(graph.initializers.size(), 13);
  for (const auto& [name, value, is_widened] : std::span(graph.initializers).subspan(1)) {
    EXPECT_EQ(to_string(value.dtype()), name);
    const double unless_boolean = name.starts_with('u') ? 200 : -100;
    EXPECT_THAT(to_vector<double>(value), ElementsAre(0, 1, name == "bool" ? 1 : unless_boolean)) << name;
  }
}

TEST_F(Onnx, LeavesWeightsInTheFile) {
  const MappedFile mapped(test::sample("everything.onnx"));
  const Model model = read_model(mapped);
  const std::string_view file = mapped.bytes();
  for (const int index : {0, 11, 12}) {  // raw_data, float_data and double_data
    const auto* data = static_cast<const char*>(model.graph.initializers.at(index).value.data());
    EXPECT_TRUE(data > file.data() && data < file.data() + file.size()) << index;
  }
  EXPECT_THAT(to_vector<float>(model.graph.initializers[0].value), ElementsAre(1, 2, 3, 4));
}

TEST_F(Onnx, JoinsListsThatAreNotPacked) {
  std::string floats;
  protozero::pbf_writer(floats).add_float(4, 1.5F);
  protozero::pbf_writer(floats).add_float(4, -2);
  const Graph graph =
      read_graph(initializer(kFloat, 2, floats) + initializer(kInt64, 2, field(7, -5) + field(7, 6)));
  EXPECT_THAT(to_vector<float>(graph.initializers.at(0).value), ElementsAre(1.5, -2));
  EXPECT_THAT(to_vector<int>(graph.initializers.at(1).value), ElementsAre(-5, 6));
}

TEST_F(Onnx, RefusesTensorsByName) {
  constexpr std::int64_t kGiant = 1'000'000'000'000;
  EXPECT_REFUSED(
      read_graph(initializer(kFloat, kGiant, field(9, "abcd"))),
      "m.onnx: tensor 'w': float32 [1000000000000] needs 4000000000000 bytes, but the file holds 4");
  EXPECT_REFUSED(read_graph(initializer(kFloat, kGiant, "")), "1000000000000 elements, but the file holds 0");
  EXPECT_REFUSED(read_graph(initializer(kInt64, kGiant, field(7, 1))), "but the file holds 1");
  EXPECT_REFUSED(read_graph(initializer(kFloat, -1, "")), "negative extent");
  EXPECT_REFUSED(read_graph(initializer(kFloat, 1, field(4, "abcde"))), "ends within a number");
  EXPECT_REFUSED(read_graph(initializer(8, 1, "")), "tensor 'w': its shape [1] declares 1 elements");
  EXPECT_REFUSED(read_graph(initializer(99, 0, "")), "element type number 99");
  EXPECT_REFUSED(read_graph(field(15, field(1, field(8, "thin")))), "sparse tensor 'thin' is not supported");
}

TEST_F(Onnx, RefusesAFileCutAnywhere) {
  const std::string whole = test::contents(test::sample("everything.onnx"));
  for (std::size_t size = 1; size < whole.size(); ++size) {
    EXPECT_REFUSED(read(whole.substr(0, size)), "the file is cut off") << size;
  }
}

TEST_F(Onnx, SaysWhatElseAFileIs) {
  EXPECT_REFUSED(read(""), "m.onnx: the file is empty");
  EXPECT_REFUSED(read("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer");
  EXPECT_REFUSED(read("<!DOCTYPE html>"), "not an ONNX model");
  EXPECT_REFUSED(read_model(test::sample("tensor.pb")), "not an ONNX model");
  EXPECT_REFUSED(read_tensor(MappedFile(test::sample("everything.onnx"))), "not an ONNX tensor");
}

TEST_F(Onnx, BoundsNesting) {
  const auto wrap = [](const std::string& graph) {
    return field(1, field(4, "If") + field(5, field(6, graph)));
  };
  std::string graph;
  for (int depth = 0; depth < limits::kNesting; ++depth) graph = wrap(graph);
  EXPECT_EQ(read_graph(graph + graph).nodes.size(), 2);
  EXPECT_REFUSED(read_graph(wrap(graph)), "nested past the limit of 32");
}

TEST_F(Onnx, MapsEachExternalFileOnce) {
  folder_.write("net/sub/w.bin", "abcdef");
  const Model model = read(model_with(external("sub/w.bin") +
                                      external("./sub/w.bin", entry("offset", "3") + entry("length", "3"))));
  EXPECT_EQ(text_of(model.graph.initializers.at(0)), "abc");
  EXPECT_EQ(text_of(model.graph.initializers.at(1)), "def");
  EXPECT_EQ(model.graph.initializers[0].value.owner(), model.graph.initializers[1].value.owner());
}

TEST_F(Onnx, ChecksTheRangeOfExternalData) {
  folder_.write("net/w.bin", "abcdef");
  const auto read_with = [&](const char* key, const char* value) {
    read_graph(external("w.bin", entry(key, value)));
  };
  EXPECT_REFUSED(read_with("offset", "4"), "3 bytes at offset 4 of 'w.bin', which has only 6");
  EXPECT_REFUSED(read_with("offset", "18446744073709551615"), "which has only 6");
  EXPECT_REFUSED(read_with("offset", "-1"), "'-1', is not a number of bytes");
  EXPECT_REFUSED(read_with("length", "2"), "needs 3 bytes, but its external data has length 2");
  EXPECT_REFUSED(read_graph(external("absent.bin")), "absent.bin: No such file");
}

TEST_F(Onnx, KeepsExternalDataInTheFolder) {
  const fs::path other = folder_.write("net2/w.bin", "abc");
  const fs::path net = folder_.write("net/m.onnx", "").parent_path();
  fs::create_symlink(other, net / "link");
  fs::create_directory_symlink(other.parent_path(), net / "door");
  for (const std::string location : {"../net2/w.bin", other.c_str(), "link", "door/w.bin"}) {
    EXPECT_REFUSED(read_graph(external(location)), "outside the model's folder") << location;
  }
  ASSERT_EQ(mkfifo((net / "pipe").c_str(), 0600), 0);
  EXPECT_REFUSED(read_graph(external("pipe")), "'pipe' is not a regular file");
  EXPECT_REFUSED(read_graph(external({"m.onnx\0x", 8})), "no valid location");
}

TEST_F(Onnx, FollowsLinksIntoTheModelsOwnBlobFolder) {
  const fs::path snapshot = folder_.path() / "snapshot";
  fs::create_directory(snapshot);
  fs::create_symlink(folder_.write("blobs/1", model_with(external("w.bin"))), snapshot / "m.onnx");
  fs::create_symlink(folder_.write("blobs/2", "abc"), snapshot / "w.bin");
  EXPECT_EQ(text_of(read_model(snapshot / "m.onnx").graph.initializers.at(0)), "abc");

  fs::remove(snapshot / "w.bin");
  fs::create_symlink(folder_.write("other/2", "abc"), snapshot / "w.bin");
  EXPECT_REFUSED(read_model(snapshot / "m.onnx"), "outside the model's folder");
}

}  // namespace
}  // namespace plait::formats::onnx
