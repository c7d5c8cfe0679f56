// Variables, control flow and host exchange, on every device that needs no tiles.
#include <sstream>

#include "support/allocations.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Programs : public ::testing::TestWithParam<const char*>, protected test::Sample {
 protected:
  /// A variable that the host can read and write.
  Tensor exposed(const std::string& name, const Shape& shape, DType dtype = DType::float32) {
    Tensor tensor = graph.variable(dtype, shape, name);
    graph.host_read(name, tensor);
    graph.host_write(name, tensor);
    return tensor;
  }

  Engine build(const std::vector<Program>& programs) const {
    return {graph, programs, {.device = GetParam(), .after_pass = [](const PassReport&) {}}};
  }

  static std::vector<double> read(Engine& engine, const std::string& name) {
    return to_vector<double>(engine.read(name));
  }

  static Program adding(const Tensor& x, int amount) {
    Program body;
    copy(body, add(body, x, amount), x);
    return body;
  }
};

INSTANTIATE_TEST_SUITE_P(Devices, Programs, ::testing::Values("reference", "cpu"));

TEST_P(Programs, VariablesStartAtZeroAndAreSharedByProgramsAndRuns) {
  const Tensor x = exposed("x", {2});
  Engine engine = build({adding(x, 1), adding(x[-1], 10)});
  engine.run(0);
  engine.run(1);
  engine.run(0);
  EXPECT_THAT(read(engine, "x"), ElementsAre(2, 12));
  Engine fresh = engine.clone();
  EXPECT_THAT(read(fresh, "x"), ElementsAre(0, 0));
  EXPECT_REFUSED(engine.run(2), "there is no program 2; the Engine has 2");
}

TEST_P(Programs, AnOpsResultIsAVariableToo) {
  const Tensor x = exposed("x", {1});
  const Tensor y = add(program, x, 5);
  graph.host_read("y", y);
  Engine engine = build({program, adding(y, 1)});
  engine.run(0);
  engine.run(1);
  EXPECT_THAT(read(engine, "y"), ElementsAre(6));
}

TEST_P(Programs, CopiesTakeAnyShapesAndMayOverlap) {
  const Tensor x = exposed("x", {2, 3});
  copy(program, constant({6}, {1, 2, 3, 4, 5, 6}), x.transpose());
  copy(program, x.flatten().slice(0, 0, 5), x.flatten().slice(0, 1, 6));
  Engine engine = build({program});
  engine.run();
  EXPECT_THAT(read(engine, "x"), ElementsAre(1, 1, 3, 5, 2, 4));
}

TEST_P(Programs, AViewAcrossVariablesCanSwapThem) {
  const Tensor a = exposed("a", {2});
  const Tensor b = exposed("b", {100});
  copy(program, concat({b.slice(0, 98, 100), b.slice(0, 0, 98), a}, 0), concat({a, b}, 0));
  Engine engine = build({program});
  engine.write("a", Array::from<float>({2}, {1, 2}));
  engine.run();
  EXPECT_EQ(read(engine, "b")[99], 2);
  engine.run();
  EXPECT_THAT(read(engine, "a"), ElementsAre(1, 2));
}

TEST_P(Programs, AViewSeesEachNewValue) {
  const Tensor x = exposed("x", {1});
  const Tensor twice = concat({x, x}, 0);
  const Tensor before = neg(program, twice);
  append(program, adding(x, 3));
  graph.host_read("sum", add(program, before, mul(program, twice, 10)));
  Engine engine = build({program});
  engine.write("x", Array::from<float>({1}, {1}));
  engine.run();
  EXPECT_THAT(read(engine, "sum"), ElementsAre(39, 39));
}

TEST_P(Programs, AnOpThatChangesNothingStillTakesASnapshot) {
  const Tensor x = exposed("x", {1});
  graph.host_read("cast", cast(program, x, DType::float32));
  graph.host_read("sum", reduce(program, Reduction::sum, x, {}));
  append(program, adding(x, 1));
  Engine engine = build({program});
  engine.run();
  EXPECT_THAT(read(engine, "cast"), ElementsAre(0));
  EXPECT_THAT(read(engine, "sum"), ElementsAre(0));
}

TEST_P(Programs, SlicesOfALongConcatReadOnlyTheirOwnParts) {
  std::vector<Tensor> parts(20);
  for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = exposed(std::to_string(i), {2});
  const Tensor all = concat(parts, 0);
  copy(program, constant({2}, {1, 2}), parts[7]);
  copy(program, all.slice(0, 14, 16).flip(0), parts[7]);
  copy(program, all.slice(0, 13, 17), exposed("across", {2, 2}));
  Engine engine = build({program});
  engine.run();
  EXPECT_THAT(read(engine, "across"), ElementsAre(0, 2, 1, 0));
  EXPECT_LT(engine.profile().size(), 10);
}

TEST_P(Programs, LoopsCountAndTest) {
  const Tensor x = exposed("x", {}, DType::int32);
  Program inner;
  repeat(inner, 4, adding(x, 1));
  Program counted;
  repeat(counted, 3, inner);
  repeat(counted, 0, inner);

  Program condition;
  Program doubling;
  copy(doubling, mul(doubling, x, 2), x);
  Program tested;
  const Tensor is_small = less(condition, x, 100);
  repeat_while(tested, condition, is_small, doubling);
  Program countdown;
  repeat_until(countdown, condition, is_small, adding(x, -50));

  Engine engine = build({counted, tested, countdown});
  for (const auto& [index, expected] : {std::pair{0, 12}, {1, 192}, {1, 192}, {2, 92}}) {
    engine.run(index);
    EXPECT_THAT(read(engine, "x"), ElementsAre(expected));
  }
}

TEST_P(Programs, BranchesRunOneBody) {
  const Tensor x = exposed("x", {});
  const Tensor choice = exposed("choice", {1}, DType::int8);
  switch_on(program, choice, {{-1, adding(x, 1)}, {4, adding(x, 10)}}, adding(x, 100));
  if_else(program, mul(program, cast(program, choice, DType::float32), 0.1), adding(x, 1000));
  // A fault that is never reached is none.
  Program never;
  copy(never, gather(never, constant({1}, {1}), graph.constant(Array::from<int>({}, {5}))), x);
  if_else(program, constant({}, {0}), never);
  Engine engine = build({program});
  for (const auto& [value, expected] : {std::pair{-1, 1001}, {4, 2011}, {0, 2111}}) {
    engine.write("choice", to_array(DType::int8, {1}, std::vector{value}));
    engine.run();
    EXPECT_THAT(read(engine, "x"), ElementsAre(expected));
  }
}

TEST_P(Programs, StreamsGoRoundTheirBuffersAndCallBack) {
  const Tensor x = graph.variable(DType::int32, {2});
  Program body;
  receive(body, "in", x.flip(0));
  send(body, x, "out");
  send(body, reduce(body, Reduction::sum, x, {0}), "sums");
  repeat(program, 3, body);

  Engine engine = build({program});
  const Array out = Array::zeros(DType::int32, {8});
  engine.connect("in", Array::from<int>({4}, {1, 2, 3, 4}));
  engine.connect("out", out);
  EXPECT_REFUSED(engine.run(), "the stream \"sums\" is not connected");
  int total = 0;
  engine.connect("sums", [&](const Array& sum) { total += sum.values<int>()[0]; });
  EXPECT_EQ(test::count_allocations([&] { engine.run(); }), 0);
  EXPECT_THAT(to_vector<int>(out), ElementsAre(2, 1, 4, 3, 2, 1, 0, 0));
  EXPECT_EQ(total, 13);

  engine.connect("in", [](const Array& next) { std::ranges::fill(next.mutable_values<int>(), 7); });
  engine.run();
  EXPECT_THAT(to_vector<int>(out), ElementsAre(7, 7, 7, 7, 2, 1, 7, 7));
}

TEST_P(Programs, ACallbackMayThrowButNotReenter) {
  send(program, exposed("x", {1}), "out");
  Engine engine = build({program});
  engine.connect("out", [](const Array&) { throw std::logic_error("mine"); });
  EXPECT_THROW(engine.run(), std::logic_error);
  engine.connect("out", [&](const Array&) { engine.read("x"); });
  EXPECT_REFUSED(engine.run(), "a callback cannot use it");
  EXPECT_THAT(read(engine, "x"), ElementsAre(0));
}

TEST_P(Programs, ACallbackCannotWriteWhatIsSent) {
  send(program, exposed("x", {1}), "out");
  Engine engine = build({program});
  engine.connect("out", [](const Array& sent) { sent.mutable_data(); });
  EXPECT_REFUSED(engine.run(), "read-only");
}

TEST_P(Programs, Prints) {
  print(program, "v", constant({2}, {1, 1.5}));
  print(program, "m", graph.constant(Array::from<std::int8_t>({2, 2}, {1, 2, 3, -4})).transpose());
  print(program, "tiny", constant({}, {0x1p-20}));
  Engine engine = build({program});
  std::ostringstream out;
  engine.print_to(out);
  engine.run();
  EXPECT_EQ(out.str(), "v: [1.0000000 1.5000000]\nm: [\n [1 3]\n [2 -4]\n]\ntiny: 9.5367432e-07\n");
}

TEST_P(Programs, RefusalsNameTheCause) {
  const Tensor x = exposed("x", {4});
  const Tensor four = constant({4}, {1, 2, 3, 4});
  EXPECT_REFUSED(copy(program, x, four), "cannot write to elements [0, 4) of the constant");
  EXPECT_REFUSED(copy(program, x, x.slice(0, 0, 3)), "one type and size");
  EXPECT_REFUSED(copy(program, four, x[1].broadcast_to({4})), "element 1 of the variable \"x\" twice");
  EXPECT_REFUSED(receive(program, "s", concat({x, x.slice(0, 3, 4)}, 0)),
                 "element 3 of the variable \"x\" twice");
  EXPECT_REFUSED(if_else(program, x, {}), "must have one element");
  EXPECT_REFUSED(x[4], "index 4 is out of range");
  EXPECT_REFUSED(graph.host_read("r", concat({input({1}, {1}), x}, 0).slice(0, 1, 5)),
                 "exists only during a run");
  Program deep;
  EXPECT_REFUSED(for (;;) repeat(deep, 1, Program(deep)), "nested past the limit");

  send(program, x, "s");
  Engine engine = build({program});
  EXPECT_REFUSED(engine.connect("t", Array()), "no stream named \"t\"; the streams are [\"s\"]");
  EXPECT_REFUSED(engine.connect("s", Array::zeros(DType::float32, {6})), "a multiple of 4 elements");
  EXPECT_REFUSED(engine.write("x", Array::zeros(DType::int32, {4})), "takes float32 [4]");
  send(program, x[0], "s");
  EXPECT_REFUSED(build({program}), "carries both float32 [4] and float32 []");
}

TEST(Variables, OpsOnThemFuseInsideLoops) {
  test::Sample s;
  const Tensor x = s.graph.variable(DType::float32, {8, 8});
  const Tensor weights = s.graph.variable(DType::float32, {8, 8});
  Program body;
  copy(body, relu(body, add(body, matmul(body, x, weights), s.graph.variable(DType::float32, {8}))), x);
  repeat(s.program, 2, body);
  EXPECT_THAT(s.ir_after("plan-memory"), HasSubstr("matmul<bias clamp=[0,inf]>"));
}

/// Random statements on random views of three variables.
class RandomStatements : public test::Sample {
 public:
  explicit RandomStatements(int seed) : Sample(seed) {
    for (int i = 0; i < 3; ++i) {
      tensors_.push_back(graph.variable(DType::float32, {4, 4}));
      if (!one_in(3)) copy(program, random_input({16}), tensors_.back());
    }
    const std::vector<Tensor> variables = tensors_;
    fill(program, 0);
    for (const Tensor& variable : variables) output(variable);
  }

 private:
  Tensor any() { return tensors_[one_in(2) ? tensors_.size() - 1 : pick(0, std::ssize(tensors_) - 1)]; }

  /// Has no element twice.
  Tensor view() {
    Tensor x = any();
    switch (pick(0, 5)) {
      case 0: return x.transpose();
      case 1: return x.transpose().reshape({2, 8}).flip(1).reshape({4, 4});
      case 2: return concat({x.slice(1, 2, 4), any().slice(1, 0, 2)}, 1);
      default: return x;
    }
  }

  void fill(Program& p, int depth) {
    for (std::int64_t steps = pick(1, 7); steps > 0; --steps) {
      const Tensor a = view();
      const Tensor b = view();
      Program body;
      switch (pick(0, depth < 2 ? 7 : 4)) {
        case 0: tensors_.push_back(tanh(p, add(p, a, b))); break;
        case 1: tensors_.push_back(mul(p, a, 0.5)); break;
        case 2: tensors_.push_back(clamp(p, add(p, matmul(p, a, random_constant({4, 4})), b), -1, 1)); break;
        case 3:
        case 4: copy(p, a, b); break;
        case 5: fill(body, depth + 1), repeat(p, pick(0, 3), body); break;
        case 6: fill(body, depth + 1), if_else(p, input({}, {one_in(3) ? 0.0F : 1.0F}), body); break;
        default: fill(body, depth + 1), append(p, body), append(p, body);
      }
    }
  }

  std::vector<Tensor> tensors_;
};

TEST(Variables, RandomStatementsAgreeWithTheReference) {
  for (int seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    expect_cpu_agrees(RandomStatements(seed), 1e-4, {}, 1);
  }
}

}  // namespace
}  // namespace plait
