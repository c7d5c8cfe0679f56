// What follows from an op's fields: its text, equality, hash and digest.
#include <cmath>

#include "ops/contraction.hpp"
#include "ops/elementwise.hpp"
#include "ops/indexing.hpp"
#include "ops/messages.hpp"
#include "ops/sparse.hpp"
#include "ops/triangular.hpp"
#include "ops/window.hpp"
#include "plait/experimental/compile.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

using SharedOp = std::shared_ptr<const ir::Op>;

SharedOp sparse_product(const std::vector<std::int32_t>& columns) {
  const std::vector<std::int64_t> starts = {0, 1, 2};
  return std::make_shared<ops::SparseProduct>(
      std::make_shared<ops::SlicedPattern>(ops::CsrPattern{2, starts, columns}));
}

SharedOp marginals(double log_weight) {
  const auto factors = std::make_shared<FactorList>();
  factors->add_variables(2, 2);
  factors->add_factor(FactorKind::table, std::array{0, 1}, std::array{0.0, 0.0, 0.0, log_weight});
  const auto graph = std::make_shared<ops::MessageGraph>();
  graph->factors = factors;
  return std::make_shared<ops::Marginals>(graph);
}

SharedOp contraction(std::int64_t stride, std::int64_t work_size) {
  const ops::Contraction::Term term{ops::Contraction::Space::tables, 0, {stride}};
  const auto list = std::make_shared<std::vector<ops::Contraction>>(1, ops::Contraction{{2}, 1, {term}});
  return std::make_shared<ops::Contract>(*list, list, ops::Semiring::sum, work_size);
}

/// No two are equal, and each call makes them anew.
std::vector<SharedOp> distinct_ops() {
  const auto product = [](double low) { return std::make_shared<ops::MatMul>(ops::Epilogue{.low = low}); };
  const auto triangle = [](bool is_transposed, std::int32_t column) {
    ops::TriangularPattern pattern{3, 1, {{0, 1, 2}}, {0, column}};
    pattern.end_task();
    pattern.end_level();
    return std::make_shared<ops::TriangularSolve>(std::make_shared<ops::TriangularPattern>(pattern),
                                                  is_transposed);
  };
  const auto round_trip = [](DType through) {
    return std::make_shared<ops::Elementwise>(
        1, std::vector<ops::Elementwise::Node>{{ops::Function::cast, through, {0}},
                                               {ops::Function::cast, DType::float32, {1}}});
  };
  return {product(0.0),
          product(-0.0),
          product(1),
          product(1 + 1e-12),
          product(NAN),
          round_trip(DType::int8),
          round_trip(DType::float16),
          std::make_shared<ops::Elementwise>(ops::Function::cast, DType::int8),
          std::make_shared<ops::Elementwise>(ops::Function::cast, DType::int32),
          std::make_shared<ops::Reinterpret>(DType::int32),
          std::make_shared<ops::Reinterpret>(DType::float32),
          std::make_shared<ops::Reduce>(ops::Reduce::Kind::sum, 0),
          std::make_shared<ops::Reduce>(ops::Reduce::Kind::max, 0),
          std::make_shared<ops::Conv>(ops::Window{{.pad_before = 1}}, 1),
          std::make_shared<ops::Conv>(ops::Window{{.pad_after = 1}}, 1),
          sparse_product({0, 1}),
          sparse_product({1, 0}),
          triangle(false, 2),
          triangle(false, 1),
          triangle(true, 1),
          marginals(1),
          marginals(2),
          contraction(1, 1),
          contraction(2, 1),
          contraction(1, 2)};
}

TEST(Fields, OpsCompareByContent) {
  const std::vector<SharedOp> first = distinct_ops();
  const std::vector<SharedOp> second = distinct_ops();
  for (std::size_t i = 0; i < first.size(); ++i) {
    SCOPED_TRACE(to_string(*first[i]));
    EXPECT_EQ(first[i]->hash(), second[i]->hash());
    EXPECT_EQ(to_string(*first[i]), to_string(*second[i]));
    for (std::size_t j = 0; j < second.size(); ++j) {
      EXPECT_EQ(*first[i] == *second[j], i == j) << to_string(*second[j]);
      EXPECT_EQ(first[i]->digest() == second[j]->digest(), i == j) << to_string(*second[j]);
    }
  }
}

TEST(Fields, DefaultsAreNotPrinted) {
  EXPECT_EQ(to_string(ops::MatMul()), "matmul");
  EXPECT_EQ(to_string(ops::Conv({{.kernel = 3, .stride = 2}, {}}, 1, {.bias = true, .low = 0})),
            "conv<kernel=[3,1] stride=[2,1] bias clamp=[0,inf]>");
}

struct CountsItsReads final : ir::Structure {
  ir::Fields fields() const override {
    ++reads;
    return {};
  }
  mutable int reads = 0;
};

/// Gives its operand back.
struct HoldsAStructure final : ir::Op {
  explicit HoldsAStructure(const ir::Structure& held) : structure(&held) {}
  std::string name() const override { return "holder"; }
  ir::Fields fields() const override { return {{"structure", *structure}}; }
  std::vector<ir::Type> infer(ops::Types operands) const override { return {operands[0]}; }
  void evaluate(ops::Views operands, ops::Views results) const override {
    ops::copy(operands[0], results[0]);
  }

  const ir::Structure* structure;
};

TEST(Fields, AStructureIsDigestedOnceAndOnlyWhenNeeded) {
  const CountsItsReads structure;
  test::Sample sample;
  const Tensor x = sample.input({2}, {1, 2});
  for (int i = 0; i < 2; ++i)
    sample.output(ir::append_op(sample.program, std::make_shared<HoldsAStructure>(structure), {x})[0]);
  Engine engine(sample.graph, sample.program);
  EXPECT_THAT(to_vector<float>(engine.evaluate(sample.inputs).at("1")), ::testing::ElementsAre(1, 2));
  EXPECT_EQ(structure.reads, 0);

  EXPECT_EQ(HoldsAStructure(structure).digest(), HoldsAStructure(structure).digest());
  EXPECT_EQ(structure.reads, 1);
}

}  // namespace
}  // namespace plait
