#include "support/allocations.hpp"
#include "support/codelets.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

using ::testing::ElementsAre;

class ComputeSets : public ::testing::Test, protected test::Sample {
 protected:
  ComputeSets() {
    test::add_test_codelets(graph);
    copy(program, constant({6}, {1, 2, 3, 4, 5, 6}), m_);
    execute(program, set_);
  }

  std::vector<double> of(const Tensor& tensor) { return values_of(*this, tensor); }
  Tensor floats(const Shape& shape, const std::string& name = "y") {
    return graph.variable(DType::float32, shape, name);
  }
  VertexRef dot(const Tensor& a, const Tensor& b, const Tensor& out) {
    return set_.add("Dot", {{"a", a}, {"b", b}, {"out", out}});
  }

  const Tensor m_ = floats({2, 3}, "m");
  const ComputeSet set_ = graph.compute_set("work");
};

TEST_F(ComputeSets, AVectorIsContiguousWhateverItsView) {
  const Tensor y = floats({4});
  const Tensor weights = input({2}, {1, 10});
  dot(m_[0], m_[1], y[0]);
  dot(m_.transpose()[2], weights, y[1]);
  dot(concat({m_[1].slice(0, 0, 1), constant({1}, {7})}, 0), weights.flip(0), y[2]);
  dot(m_[0][1].broadcast_to({3}), m_[0], y[3]);
  EXPECT_THAT(of(y), ElementsAre(32, 63, 47, 12));
}

TEST_F(ComputeSets, VerticesReadOpsAndOpsReadVertices) {
  const Tensor y = floats({});
  Program before;
  copy(before, constant({6}, {1, 2, 3, 4, 5, 6}), m_);
  dot(neg(before, m_)[0], add(before, constant({3}, {1, 2, 3}), 1), y);
  append(before, program);
  program = before;
  EXPECT_THAT(of(mul(program, y, 2)), ElementsAre(-40));
}

TEST_F(ComputeSets, AnOutputKeepsItsContentsAndMayAlsoBeAnInput) {
  set_.add("AddPrevious", {{"in", m_[0]}, {"out", m_[0]}});
  set_.add("AddPrevious", {{"in", m_[1].flip(0)}, {"out", m_[1].flip(0)}});
  EXPECT_THAT(of(m_), ElementsAre(1, 3, 6, 15, 11, 6));
}

TEST_F(ComputeSets, NestedVectorsTakeAMatrixOrAList) {
  const Tensor y = floats({5});
  set_.add("RowSums", {{"rows", m_.transpose()}, {"sums", y.slice(0, 0, 3)}});
  const VertexRef ragged = set_.add("RowSums");
  ragged.connect("rows", {m_, m_[0].slice(0, 0, 0)});
  ragged.connect("sums", {y[4], y[3]});
  EXPECT_THAT(of(y), ElementsAre(5, 7, 9, 0, 21));
}

TEST_F(ComputeSets, AMultiVertexHasSixWorkers) {
  const Tensor y = floats({2, 8});
  set_.add("AddWorker", {{"x", y[0]}});
  set_.add("AddWorker", {{"x", y[1].flip(0)}});
  EXPECT_THAT(of(y), ElementsAre(0, 1, 2, 3, 4, 5, 0, 1, 1, 0, 5, 4, 3, 2, 1, 0));
}

TEST_F(ComputeSets, PlainFieldsPersistAndAFailureLeavesTheEngineUsable) {
  const Tensor counts = graph.variable(DType::int32, {2});
  set_.add("Counter", {{"out", counts[0]}});
  const VertexRef second = set_.add("Counter", {{"out", counts[1]}});
  second.set("count", 7.0);
  second.set("steps", Array::from<std::int64_t>({2}, {1, 2}));
  graph.host_read("counts", counts);
  Engine engine(graph, {program, program});
  EXPECT_EQ(test::count_allocations([&] { engine.run(0); }), 0);
  EXPECT_REFUSED(engine.run(1), "compute set \"work\": vertex 1 (Counter): compute() returned false");
  engine.run(0);
  EXPECT_THAT(to_vector<int>(engine.read("counts")), ElementsAre(100, 16));

  Engine fresh = engine.clone();
  fresh.run();
  EXPECT_THAT(to_vector<int>(fresh.read("counts")), ElementsAre(100, 10));
}

TEST_F(ComputeSets, ManyVerticesAgreeWithMatMul) {
  const Tensor a = random_input({300, 50});
  const Tensor x = random_constant({50});
  const Tensor y = floats({300});
  for (int row = 0; row < 300; ++row) dot(a[row], x, y[row]);
  output(y);
  output(matmul(program, a, x));
  const std::vector<Array> results = run({.threads = 3});
  EXPECT_TRUE(test::is_close(results[0], results[1], 1e-6));
  expect_cpu_agrees(*this, 1e-6);
}

TEST_F(ComputeSets, TwoWritersAreRefused) {
  set_.add("AddWorker", {{"x", m_[1]}});
  set_.add("AddWorker", {{"x", m_.transpose()[2]}});
  EXPECT_REFUSED(compile(),
                 "compute set \"work\": the field \"x\" of vertex 0 (AddWorker) writes elements [5, 6) of "
                 "the variable \"m\", which the field \"x\" of vertex 1 (AddWorker) also writes");
}

TEST_F(ComputeSets, VerticesOnOneTileShareWhatTheyUpdate) {
  set_.add("AddWorker", {{"x", m_.flatten().slice(0, 0, 5)}}).set_tile(7);
  set_.add("AddWorker", {{"x", m_.transpose()[1]}}).set_tile(7);
  set_.add("AddWorker", {{"x", m_[0]}}).set_tile(7);
  EXPECT_THAT(of(m_), ElementsAre(1, 4, 7, 7, 10, 6));
  set_.add("AddWorker", {{"x", m_[1].slice(0, 0, 1)}}).set_tile(8);
  EXPECT_REFUSED(compile(), "also writes");
}

TEST_F(ComputeSets, ReadingWhatAnotherWritesIsRefused) {
  dot(m_.flatten(), m_.flatten(), m_[1][1]);
  compile();
  dot(m_.flatten().slice(0, 1, 5), m_.flatten().slice(0, 0, 4), floats({}));
  EXPECT_REFUSED(compile(),
                 "the field \"out\" of vertex 0 (Dot) writes elements [4, 5) of the variable \"m\", "
                 "which the field \"a\" of vertex 1 (Dot) reads");
}

TEST_F(ComputeSets, HazardsAreFoundJustWhereBruteForceFindsThem) {
  int refused = 0;
  for (int round = 0; round < 500; ++round) {
    Graph own;
    test::add_test_codelets(own);
    const Tensor x = own.variable(DType::float32, {24});
    const ComputeSet set = own.compute_set();
    const auto any_part = [&](unsigned& mask) {
      const std::int64_t begin = pick(0, 23);
      const std::int64_t end = std::min<std::int64_t>(24, begin + pick(0, 5));
      const std::int64_t step = pick(1, 2);
      for (std::int64_t i = begin; i < end; i += step) mask |= 1U << i;
      return x.slice(0, begin, end, step);
    };
    bool clashes = false;
    unsigned all_read = 0;
    unsigned all_written = 0;
    for (int vertex = 0; vertex < 3; ++vertex) {
      unsigned read = 0;
      unsigned written = 0;
      set.add("AddPrevious", {{"in", any_part(read)}, {"out", any_part(written)}});
      clashes = clashes || (written & (all_read | all_written)) != 0 || (read & all_written) != 0;
      all_read |= read;
      all_written |= written;
    }
    Program p;
    execute(p, set);
    ASSERT_EQ(test::refusal([&] { Engine(own, p, {.threads = 1}); }).find("writes") != std::string::npos,
              clashes)
        << round;
    refused += clashes ? 1 : 0;
  }
  EXPECT_GT(refused, 100);
  EXPECT_LT(refused, 400);
}

TEST_F(ComputeSets, BadFieldsAreRefusedByName) {
  const VertexRef vertex = set_.add("Dot", {{"a", m_[0]}, {"out", floats({1})}});
  EXPECT_REFUSED(compile(), "the field \"b\" of vertex 0 (Dot) is not connected");
  EXPECT_REFUSED(vertex.connect("c", m_[0]), "compute set \"work\": vertex 0 (Dot) has no field \"c\"");
  EXPECT_REFUSED(vertex.connect("b", graph.variable(DType::int32, {3}, "n")),
                 "\"b\" of vertex 0 (Dot): it holds float32, but the tensor holds int32 (elements [0, 3) of "
                 "the variable \"n\")");
  EXPECT_REFUSED(vertex.connect("b", m_), "it takes a tensor of rank 1");
  EXPECT_REFUSED(vertex.connect("out", m_[0]), "a scalar takes one element");
  EXPECT_REFUSED(vertex.connect("out", graph.constant(Array::from<float>({2}, {1, 2}), "k")[1]),
                 "\"out\" of vertex 0 (Dot): cannot write to elements [1, 2) of the constant \"k\"");
  EXPECT_REFUSED(vertex.set("a", 1), "not a plain field");
  EXPECT_REFUSED(vertex.set_tile(1472), "vertex 0 (Dot): tile 1472 is out of range");
  EXPECT_REFUSED(set_.add("Dot", {{"z", m_}}), "no field \"z\"");
  vertex.connect("b", m_[1]);
  compile();
  EXPECT_REFUSED(set_.add("Counter").set("count", 0.5), "0.5 does not fit the type int32");
}

}  // namespace
}  // namespace plait
