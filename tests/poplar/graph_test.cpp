// Devices, tensors, tile mappings and vertices.
#include <poplar/DeviceManager.hpp>
#include <poputil/VertexTemplates.hpp>

#include "fixture.hpp"

namespace {

using namespace fixture;
using namespace poplar;
using namespace poplar::program;
using testing::ElementsAre;

TEST(Devices, ModelsDescribeTheirTargets) {
  const Target mk2 = IPUModel().createDevice().getTarget();
  EXPECT_EQ(mk2.getNumTiles(), 1472U);
  EXPECT_EQ(mk2.getBytesPerTile(), 624U * 1024);
  EXPECT_EQ(mk2.getNumWorkerContexts(), 6U);
  EXPECT_EQ(mk2.getExchangeBytesPerCycle(), 4U);
  EXPECT_EQ(mk2.getHalfVectorWidth(), 4U);

  IPUModel model("ipu1");
  model.numIPUs = 2;
  model.minIPUSyncDelay = 0;
  model.relativeSyncDelay = IPUModel::RelativeSyncDelayType::NO_DELAY;
  const Target mk1 = model.createDevice().getTarget();
  EXPECT_EQ(mk1.getNumTiles(), 2 * 1216U);
  EXPECT_EQ(mk1.getTileClockFrequency(), 1600e6);
  EXPECT_EQ(mk1.getMinIPUSyncDelay(), 0U);
  EXPECT_EQ(mk1.getTargetArchString(), "ipu1");

  EXPECT_ERROR(IPUModel("ipu9"), invalid_machine_model, "ipu9");
  model.tilesPerIPU = 0;
  EXPECT_ERROR(model.createDevice(), invalid_machine_model, "0 tiles");
}

TEST(Devices, TheManagerOffersWhatIsAskedFor) {
  const DeviceManager manager = DeviceManager::createDeviceManager();
  const std::vector<Device> pairs = manager.getDevices(TargetType::IPU, 2);
  ASSERT_EQ(pairs.size(), 1U);
  EXPECT_TRUE(pairs[0].attach());
  EXPECT_EQ(manager.getDevice(pairs[0].getId()).getTarget().getNumTiles(), 2 * 1472U);
  EXPECT_TRUE(manager.getDevices(TargetType::IPU, 3).empty());
  EXPECT_FALSE(Device().attach());
}

TEST(Halves, SurviveARoundTrip) {
  std::vector<std::uint16_t> halves;
  for (unsigned bits = 0; bits < 0x10000; ++bits) {
    if ((bits & 0x7fff) <= 0x7c00) halves.push_back(bits);  // all but NaN
  }
  Floats floats(halves.size());
  std::vector<std::uint16_t> back(halves.size());
  copyDeviceHalfToFloat(Target(), halves.data(), floats.data(), halves.size());
  copyFloatToDeviceHalf(Target(), floats.data(), back.data(), halves.size());
  EXPECT_TRUE(back == halves);
  EXPECT_EQ(floats[0x3c00], 1);
  EXPECT_EQ(floats[1], std::ldexp(1.0F, -24));
}

TEST(Halves, RoundToEven) {
  const Floats floats = {2049, 2051, 2047.75, 65519, 65520, -1e-9};
  std::vector<std::uint16_t> halves(floats.size());
  copyFloatToDeviceHalf(Target(), floats.data(), halves.data(), floats.size());
  EXPECT_THAT(halves, ElementsAre(0x6800, 0x6802, 0x6800, 0x7bff, 0x7c00, 0x8000));
}

using Tensors = OnModel;

TEST_F(Tensors, ViewsHavePoplarsShapes) {
  const Tensor t = graph.addVariable(UNSIGNED_INT, {2, 3, 4});
  EXPECT_EQ(t[1].elementType(), equivalent_device_type<unsigned>().value);
  EXPECT_THAT(t.flatten(1, 3).shape(), ElementsAre(2, 12));
  EXPECT_THAT(t.reshapePartial(2, 3, {2, 2}).shape(), ElementsAre(2, 3, 2, 2));
  EXPECT_THAT(t.dimRoll(2).shape(), ElementsAre(4, 2, 3));
  EXPECT_THAT(t.dimRoll(0, 2).shape(), ElementsAre(3, 4, 2));
  EXPECT_THAT(t.dimShufflePartial({0, 1}, {2, 0}).shape(), ElementsAre(3, 4, 2));
  EXPECT_THAT(t.expand({0, 1, 1, 3}).shape(), ElementsAre(1, 2, 1, 1, 3, 4, 1));
  EXPECT_THAT(t.expand({0, 3}).squeeze({4, 0}).shape(), ElementsAre(2, 3, 4));
  EXPECT_THAT(t.slices({{0, 1}, {1, 4}}, 2)[1].shape(), ElementsAre(2, 3, 3));
  EXPECT_EQ(t.index({1, 2, 3}).rank(), 0U);
}

TEST_F(Tensors, ViewsPickPoplarsElements) {
  const Tensor t = counting({2, 3});
  EXPECT_THAT(after_run(t.slice({1, 1}, {2, 3})), ElementsAre(4, 5));
  EXPECT_THAT(after_run(t.slice({1, 2}, 1)), ElementsAre(1, 4));
  EXPECT_THAT(after_run(t.transpose().flatten().slice(1, 4)), ElementsAre(3, 1, 4));
  EXPECT_THAT(after_run(t.subSample(2, 1).reverse(0)), ElementsAre(3, 5, 0, 2));
  EXPECT_THAT(after_run(t.slice(0, 2, 1).broadcast(2, 1)), ElementsAre(0, 1, 0, 1, 3, 4, 3, 4));
  EXPECT_THAT(after_run(concat({t[1], t[0].slice(0, 1)})), ElementsAre(3, 4, 5, 0));
  EXPECT_THAT(after_run(append(t, counting({2}), 1)), ElementsAre(0, 1, 2, 0, 3, 4, 5, 1));
}

TEST_F(Tensors, BadViewsAreRefused) {
  const Tensor t = counting({2, 3});
  EXPECT_THROW(t[2], index_error);
  EXPECT_ERROR(t[static_cast<std::size_t>(-1)], index_error, "negative");
  EXPECT_ERROR(t.reshape({static_cast<std::size_t>(-1)}), index_error, "negative");
  EXPECT_ERROR(t.dim(static_cast<unsigned>(-1)), index_error, "no dimension");
  EXPECT_ERROR(t.squeeze({0}), index_error, "squeeze");
  EXPECT_ERROR(t.dimShufflePartial({0, 1}, {1, 1}), index_error, "destination");
  EXPECT_ERROR(t[0].transpose(), index_error, "matrix");
  EXPECT_ERROR(Tensor().rank(), poplar_error, "empty");
}

TEST_F(Tensors, ConstantsTakeEveryFormOfValue) {
  const std::vector<double> list = {1.5, -2};
  const int numbers[] = {7, 8};
  const Tensor all =
      concat({graph.addConstant<float>(FLOAT, {2}, {1.0, 2}), graph.addConstant(FLOAT, {2}, list, "list"),
              graph.addConstant(FLOAT, {2}, numbers), graph.addConstant<float>(FLOAT, {2}, 0),
              graph.addConstant(FLOAT, {2}, {9}), graph.addConstant(FLOAT, {1}, true),
              graph.addConstant(FLOAT, {2}, ArrayRef<double>(list))});
  graph.setTileMapping(all, 0);
  EXPECT_THAT(after_run(all), ElementsAre(1, 2, 1.5, -2, 7, 8, 0, 0, 9, 9, 1, 1.5, -2));

  const Tensor large = graph.addConstant(UNSIGNED_LONGLONG, {2}, {-1LL, (1LL << 62) + 1});
  graph.setTileMapping(large, 0);
  EXPECT_THAT(after_run<std::uint64_t>(large), ElementsAre(ULLONG_MAX, (1ULL << 62) + 1));

  EXPECT_ERROR(graph.addConstant(FLOAT, {3}, list), tensor_creation_error, "2 values");
  EXPECT_ERROR(graph.addConstant(SHORT, {}, 70000), type_error, "does not fit");
}

TEST_F(Tensors, MappingsAreReadAndCloned) {
  const Tensor t = graph.addVariable(FLOAT, {2, 3}, "t");
  graph.setTileMapping(t[0], 2);
  EXPECT_THROW(graph.getTileMapping(t), invalid_tile_mapping);
  graph.setTileMapping(t[1], {{{0, 1}}, {{1, 3}}});
  const Graph::TileToTensorMapping mapping = graph.getTileMapping(graph.clone(INT, t));
  ASSERT_EQ(mapping.size(), 1472U);
  EXPECT_THAT(mapping[0], ElementsAre(Interval(3, 4)));
  EXPECT_THAT(mapping[1], ElementsAre(Interval(4, 6)));
  EXPECT_THAT(mapping[2], ElementsAre(Interval(0, 3)));
  EXPECT_THROW(graph.setTileMapping(t, 1472), invalid_tile_mapping);

  const Tensor line = graph.addVariable(FLOAT, {64});
  poputil::mapTensorLinearly(graph, line);
  EXPECT_THAT(graph.getTileMapping(line)[1], ElementsAre(Interval(32, 64)));
  EXPECT_EQ(graph.getTileMapping(line), poputil::calcLinearTileMapping(graph, line));
}

TEST_F(Tensors, AModelRefusesAVariableWithNoTile) {
  prog.add(Copy(counting({2}), graph.addVariable(FLOAT, {2}, "homeless")));
  EXPECT_ERROR(Engine(graph, prog), poplar_error, "homeless");
}

struct Vertices : OnModel {
  Vertices() {
    std::stringstream source(R"(
      #include <poplar/Vertex.hpp>
      using namespace poplar;

      template <class T>
      struct Scale : Vertex {
        Input<Vector<T>> in;
        Input<T> factor;
        Output<Vector<T>> out;
        unsigned bias;
        void compute() {
          for (unsigned i = 0; i < in.size(); ++i) out[i] = in[i] * *factor + bias + OFFSET;
        }
      };

      struct Weigh : Vertex {
        Vector<Input<Vector<float>>> rows;
        Vector<float> weights;
        Output<float> out;
        bool compute() {
          *out = 0;
          for (unsigned i = 0; i < rows.size(); ++i)
            for (float x : rows[i]) *out += weights[i] * x;
          return *out >= 0;
        }
      };)");
    graph.addCodelets(source, "-O1 --target ipu2 \"-DOFFSET=(50 + 50)\"");
    prog.add(Execute(set));
  }

  VertexRef weigh(const Tensor& out) {
    VertexRef vertex = graph.addVertex(set, "Weigh", {{"out", out}});
    graph.setTileMapping(vertex, 0);
    graph.setCycleEstimate(vertex, 10);
    return vertex;
  }

  ComputeSet set = graph.addComputeSet("set");
};

TEST_F(Vertices, TakeTensorsNumbersAndInitialValues) {
  EXPECT_EQ(poputil::templateVertex("V", UNSIGNED_INT, true, 3), "V<unsigned int,true,3>");
  const Tensor out = counting({3});
  const VertexRef vertex = graph.addVertex(set, poputil::templateVertex("Scale", FLOAT),
                                           {{"in", counting({3})}, {"factor", 2.0}, {"out", out}});
  graph.setInitialValue(vertex["bias"], 10);
  graph.setTileMapping(vertex, 1);
  graph.setPerfEstimate(vertex, 20);
  EXPECT_THAT(after_run(out), ElementsAre(110, 112, 114));
}

TEST_F(Vertices, TakeVectorFieldsWholeOrByEntry) {
  const Tensor data = counting({2, 2});
  const Tensor out = variable({4}, {-1, -1, -1, -1});

  const VertexRef by_entry = weigh(out[0]);
  graph.setFieldSize(by_entry["rows"], 2);
  graph.connect(by_entry["rows"][1], data.flatten());
  graph.connect(by_entry["rows"][0], data[0]);
  graph.setFieldSize(by_entry["weights"], 2);
  graph.setInitialValue(by_entry["weights"][0], 100);
  graph.setInitialValue(by_entry["weights"][1], 1);

  const VertexRef by_rows = weigh(out[1]);
  graph.setFieldSize(by_rows["rows"], 2);
  graph.connect(by_rows["rows"], data);
  graph.setInitialValue<float>(by_rows["weights"], {10, 1});

  const VertexRef by_list = weigh(out[2]);
  graph.connect(by_list["rows"], {data[1], data[0]});
  graph.setInitialValue(by_list["weights"], Floats{10, 1});

  const VertexRef empty = weigh(out[3]);
  graph.setFieldSize(empty["rows"], 0);
  graph.setFieldSize(empty["weights"], 0);

  EXPECT_THAT(after_run(out), ElementsAre(106, 15, 51, 0));
}

TEST_F(Vertices, MistakesArePoplarsErrors) {
  EXPECT_ERROR(graph.addCodelets("no-such-file.cpp"), graph_program_compilation_error, "no-such-file.cpp");
  EXPECT_ERROR(graph.addCodelets({"no-such-file.cpp"}, "-O3"), poplar_error, "no-such-file.cpp");
  EXPECT_ERROR(graph.addVertex(set, "Missing"), unknown_vertex_type, "Missing");

  const Tensor data = counting({2});
  const VertexRef vertex = weigh(counting({}));
  EXPECT_ERROR(graph.connect(vertex["typo"], data), graph_connection_error, "typo");
  EXPECT_ERROR(graph.connect(vertex["rows"][0], data), index_error, "setFieldSize");
  graph.setFieldSize(vertex["rows"], 2);
  EXPECT_ERROR(graph.connect(vertex["rows"][2], data), index_error, "2 entries");
  graph.connect(vertex["rows"][0], data);
  EXPECT_ERROR(Engine(graph, prog), graph_connection_error, "entry 1 of the field \"rows\"");

  graph.connect(vertex["rows"][1], data);
  graph.setInitialValue(vertex["weights"], {-1, -1});
  EXPECT_ERROR(after_run(data), application_runtime_error, "Weigh");
}

}  // namespace
