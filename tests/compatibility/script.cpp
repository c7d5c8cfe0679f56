#include <plait/script.hpp>

#include <cmath>
#include <plait/sparse.hpp>
#include <vector>

#include "check.hpp"

namespace {

using plait::Array;
using plait::concat;
using plait::DType;
using plait::Value;
using plait::Variable;

/// Values, and what each should come to.
class Expectations {
 public:
  void add(const Value& value, const std::vector<double>& expected) {
    graph.output(std::to_string(expected_.size()), cast(value, DType::float64));
    expected_.push_back(expected);
  }

  void check_all(const plait::NamedArrays& inputs = {}) const {
    const plait::NamedArrays outputs = plait::Engine(graph, program).evaluate(inputs);
    for (std::size_t i = 0; i < expected_.size(); ++i) {
      const std::string name = std::to_string(i);
      check(std::ranges::equal(outputs.at(name).values<double>(), expected_[i], near),
            ("value " + name).c_str(), __LINE__);
    }
  }

  plait::Graph graph;
  plait::Program program;
  plait::Script script{graph, program};

 private:
  std::vector<std::vector<double>> expected_;
};

void use_operators() {
  Expectations e;
  const Value x = e.script.input("x", DType::float64, {3});
  e.add(-x + 2 * x - 1, {0, 1, 2});
  Value y = x;
  y = 6 / y;
  e.add(y, {6, 3, 2});
  e.add(x % 2, {1, 0, 1});
  e.add(concat({x == 2, x != 2, x<2, x <= 2, 2 < x, x> 2, x >= 2}, 0),
        {0, 1, 0, 1, 0, 1, 1, 0, 0, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0, 1, 1});
  const Value a = x < 3;
  const Value b = x > 1;
  e.add(concat({!a, ~a, a && b, a || b, a & b, a | false, a ^ b}, 0),
        {0, 0, 1, 0, 0, 1, 0, 1, 0, 1, 1, 1, 0, 1, 0, 1, 1, 0, 1, 0, 1});
  const Value n = cast(x, DType::uint8);
  e.add(concat({~n, n & 2, n | 4, n ^ 1, 1 << n, n >> 1}, 0),
        {254, 253, 252, 0, 2, 2, 5, 6, 7, 0, 3, 2, 2, 4, 8, 0, 1, 1});
  e.check_all({{"x", Array::from<double>({3}, {1, 2, 3})}});
}

void use_functions() {
  Expectations e;
  const Value x = e.script.constant(Array::from<double>({}, {0.5}));
  e.add(sqrt(x), {std::sqrt(0.5)});
  e.add(exp(x), {std::exp(0.5)});
  e.add(expm1(x), {std::expm1(0.5)});
  e.add(log(x), {std::log(0.5)});
  e.add(log1p(x), {std::log1p(0.5)});
  e.add(sin(x), {std::sin(0.5)});
  e.add(cos(x), {std::cos(0.5)});
  e.add(tan(x), {std::tan(0.5)});
  e.add(asin(x), {std::asin(0.5)});
  e.add(acos(x), {std::acos(0.5)});
  e.add(atan(x), {std::atan(0.5)});
  e.add(sinh(x), {std::sinh(0.5)});
  e.add(cosh(x), {std::cosh(0.5)});
  e.add(tanh(x), {std::tanh(0.5)});
  e.add(asinh(x), {std::asinh(0.5)});
  e.add(atanh(x), {std::atanh(0.5)});
  e.add(erf(x), {std::erf(0.5)});
  e.add(erfc(x), {std::erfc(0.5)});
  e.add(floor(x), {std::floor(0.5)});
  e.add(ceil(x), {std::ceil(0.5)});
  e.add(round(x), {std::nearbyint(0.5)});
  e.add(acosh(x + 1), {std::acosh(1.5)});
  e.add(abs(-x) + relu(-x) + sigmoid(x), {0.5 + 1 / (1 + std::exp(-0.5))});
  e.add(pow(x, 3) + atan2(1, x), {0.125 + std::atan2(1, 0.5)});

  const Value m = e.script.constant(Array::from<double>({2, 3}, {1, 6, 3, 4, 2, 5}));
  e.add(min(m[0], 4) + max(m[1], 3), {5, 7, 8});
  e.add(clamp(m[0], 2, 5), {2, 5, 3});
  e.add(where(is_finite(1 / (m[0] - 3)), m[1], 0), {4, 2, 0});
  e.add(matmul(m, m.transposed()), {46, 31, 31, 45});
  e.add(softmax(zeros_like(m[0])) + filled(m[0], 2), {7.0 / 3, 7.0 / 3, 7.0 / 3});
  e.add(cumsum(m[0], 0), {1, 7, 10});
  e.add(gather(m[1], m.argmax(1)), {2, 5});
  e.add(m.argmin(0), {0, 1, 0});
  e.add(m.with(sort(e.script, m[0])), {1, 3, 6});
  e.add(m.sum() + m.product() + m.number(0.5), {741.5});
  e.add(m.mean({0}), {2.5, 4, 4});
  e.add(m.max({1}, true) - m.min({1}, true), {5, 3});
  e.add(concat({(m > 5).any({1}), (m - 1).all({1})}, 0), {1, 0, 0, 1});
  e.add(concat(std::vector{m.corner(1).flatten(), m.head(1).flip(1).reshape({3}), m.permute({1, 0})[2],
                           m[1].slice(0, 0, 3, 2)},
               0),
        {1, 3, 6, 1, 3, 5, 4, 5});
  CHECK(m.dtype() == DType::float64 && m.rank() == 2 && m.dim(1) == 3 && m.size() == 6);
  CHECK(m.broadcast_to({4, 2, 3}).shape() == plait::Shape{4, 2, 3});
  e.check_all();
}

void use_statements() {
  Expectations e;
  plait::Script& script = e.script;
  Variable n(script, DType::int32, {}, "n");
  n = 1;
  script.repeat(3, [&] { n *= 2; });                             // 8
  script.repeat_while([&] { return n < 20; }, [&] { n += 7; });  // 22
  script.if_else(
      n % 2 == 1, [&] { n = 0; }, [&] { n -= 2; });               // 20
  script.switch_on(n, {{20, [&] { n /= 4; }}}, [&] { n = -1; });  // 5
  append(script, script.record([&] { n |= 8; }));                 // 13
  e.add(n, {13});

  Variable x(script.constant(Array::from<float>({4}, {1, 2, 3, 4})));
  x[0] = 9;
  x.slice(0, 1, 4) += x.slice(0, 0, 3);
  x[3].assign(x[3] / 2);
  e.add(x, {9, 11, 5, 3.5});

  const auto twice = script.as_callback([&](const Value& v) { return 2 * v; });
  e.add(x.with(plait::sparse::append_solve(script.graph(), script, twice, x,
                                           {.method = plait::sparse::Method::cg})
                   .x),
        {4.5, 5.5, 2.5, 1.75});
  e.check_all();
}

}  // namespace

PROGRAM(script) {
  use_operators();
  use_functions();
  use_statements();
}
