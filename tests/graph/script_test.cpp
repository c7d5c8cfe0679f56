#include "plait/script.hpp"

#include <cmath>
#include <stdexcept>

#include "support/programs.hpp"

namespace plait {
namespace {

using ::testing::ElementsAre;

class ScriptTest : public ::testing::Test {
 public:
  Value vector_of(const std::vector<float>& values) {
    return {script, sample.input({std::ssize(values)}, values)};
  }
  std::vector<double> values_of(const Value& value) const { return test::values_of(sample, value); }

  test::Sample sample;
  Script script{sample.graph, sample.program};
};

TEST_F(ScriptTest, AValueIsRenamedAndAVariableIsWritten) {
  const Value first = vector_of({1, 2});
  Value renamed = first;
  renamed += 10;
  Variable x(first);
  const Value view = x.flip(0);
  const Variable before(x);
  x *= 3;
  EXPECT_THAT(values_of(concat({first, renamed, view, before}, 0)), ElementsAre(1, 2, 11, 12, 6, 3, 1, 2));
}

TEST_F(ScriptTest, NestedLoopsCountCollatzSteps) {
  Variable n(cast(vector_of({27})[0], DType::int64));
  Variable steps(n.number(0));
  script.repeat_while([&] { return n != 1; },
                      [&] {
                        script.if_else(
                            n % 2, [&] { n = 3 * n + 1; }, [&] { n /= 2; });
                        steps += 1;
                      });
  EXPECT_THAT(values_of(steps), ElementsAre(111));
}

TEST_F(ScriptTest, ComparisonsWithNanAreFalseButForInequality) {
  const Value x = vector_of({NAN});
  EXPECT_THAT(values_of(concat({x == 1, x<1, x <= 1, x> 1, x >= 1, x != 1, is_finite(x)}, 0)),
              ElementsAre(0, 0, 0, 0, 0, 1, 0));
}

TEST_F(ScriptTest, NothingHasNoneThatAreTrueAndNoneThatAreFalse) {
  const Value nothing = vector_of({1}).head(0);
  EXPECT_THAT(values_of(concat({nothing.any({}, true), nothing.all({}, true)}, 0)), ElementsAre(0, 1));
}

TEST_F(ScriptTest, ANumberKeepsAllItsDigits) {
  Variable n(script, DType::int64, {});
  n = (std::int64_t{1} << 60) + 1;
  EXPECT_THAT(values_of(n - (std::int64_t{1} << 60)), ElementsAre(1));
}

TEST_F(ScriptTest, RefusesToRenameAcrossALoopOrABranch) {
  Value x = vector_of({1});
  EXPECT_REFUSED(script.repeat(2, [&] { x += 1; }), "make that a Variable");
  EXPECT_REFUSED(script.if_else(x, [&] { x = -x; }), "make that a Variable");
  Variable total(x);
  script.repeat(2, [&] {
    Value term = x;
    term *= 5;
    total += term;
  });
  EXPECT_THAT(values_of(total), ElementsAre(11));
}

TEST_F(ScriptTest, RefusesWhatHasNoOneMeaning) {
  const Value x = vector_of({1, 2});
  Program elsewhere;
  Script other(sample.graph, elsewhere);
  EXPECT_REFUSED(x + Value(other, x), "different Scripts");
  EXPECT_REFUSED(plait::max(1, 2), "one operand must be a Value");
  EXPECT_REFUSED(where(x > 1, 1, 2), "needs a tensor");
  EXPECT_REFUSED(x + cast(x, DType::int32), "operands of one type");
  EXPECT_REFUSED(cast(x, DType::int32) * 0.5, "0.5");
  EXPECT_REFUSED(x[0] = 1, "input");
}

TEST_F(ScriptTest, ABodyThatThrowsAppendsNothing) {
  Variable x(vector_of({1}));
  const auto body = [&] {
    x += 100;
    throw std::runtime_error("the user's own");
  };
  EXPECT_THROW(script.repeat(2, body), std::runtime_error);
  x += 1;
  EXPECT_THAT(values_of(x), ElementsAre(2));
}

}  // namespace
}  // namespace plait
