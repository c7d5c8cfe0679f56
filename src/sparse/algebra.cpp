#include "sparse/algebra.hpp"

#include <utility>

#include "base/element.hpp"
#include "graph/front_end.hpp"
#include "ops/indexing.hpp"

namespace plait::sparse {
namespace {

std::vector<Tensor> over_ranks(const Script& script, Combine combine, const std::vector<Tensor>& own) {
  if (script.exchanges() == nullptr) return own;
  return script.exchanges()->all_reduce(script.graph(), script.program(), combine, own);
}

Value patched(const Value& y, const std::optional<Map::Patch>& patch) {
  if (!patch) return y;
  return y.with(graph::apply(y.program(), std::make_shared<ops::Scatter>(ops::Function::add),
                             {y.tensor().reshape({-1, 1}), patch->rows, patch->terms.reshape({-1, 1})})
                    .flatten());
}

}  // namespace

Program Script::record(const std::function<void()>& write) {
  Program inner;
  Program* const outer = std::exchange(program_, &inner);
  write();  // if this throws, the Script is abandoned
  program_ = outer;
  return inner;
}

Value Value::number(double value) const {
  return with(script_->graph().constant(to_array(tensor_.dtype(), {}, std::vector{value})));
}

Value noise_like(const Value& a) {
  const Tensor& like = a.tensor();
  return a.with(a.script().graph().constant(to_array(like.dtype(), like.shape(), noise(like.size()))));
}

Value total(const Value& own) { return own.with(over_ranks(own.script(), Combine::sum, {own.tensor()})[0]); }

std::pair<Value, Value> totals(const Value& first, const Value& second) {
  const std::vector<Tensor> both =
      over_ranks(first.script(), Combine::sum, {first.tensor(), second.tensor()});
  return {first.with(both[0]), first.with(both[1])};
}

Value greatest(const Value& own) {
  return own.with(over_ranks(own.script(), Combine::max, {own.tensor()})[0]);
}

Value own_dot(const Value& a, const Value& b) {
  return a.with(reduce(a.program(), Reduction::sum, (a * b).tensor(), {0}));
}

Value peak(const Value& a) {
  if (a.tensor().size() == 0) return greatest(a.number(0));
  const auto extreme = [&](Reduction which) {
    return abs(a.with(reduce(a.program(), which, a.tensor(), {0}))).tensor();
  };
  const Tensor low = extreme(Reduction::min);
  return greatest(a.with(maximum(a.program(), low, extreme(Reduction::max))));
}

Value ratio(const Value& a, const Value& b) {
  const Value quotient = a / b;
  return where(is_finite(quotient), quotient, a.number(0));
}

Map::Map(Script& script, std::function<Value(const Value&)> apply)
    : apply_([&script, apply = std::move(apply)](Program& /*the script's*/, const Tensor& x) {
        return apply({script, x}).tensor();
      }) {}

Value Map::operator()(const Value& x) const {
  if (!border_) return own_product(x);
  std::optional<Value> y;
  const std::optional<Patch> patch = border_(x, [&] { y = own_product(x); });
  return patched(*y, patch);
}

std::pair<Value, Value> Map::with_dot(const Value& x) const {
  std::optional<Value> y;
  std::optional<Value> sum;
  const auto multiply = [&] {
    y = own_product(x);
    sum = own_dot(x, *y);
  };
  std::optional<Patch> patch;
  if (border_) {
    patch = border_(x, multiply);
  } else {
    multiply();
  }
  if (patch) sum = *sum + own_dot(x.with(gather(x.program(), x.tensor(), patch->rows)), x.with(patch->terms));
  const Value whole = patched(*y, patch);
  return {whole, total(*sum)};
}

}  // namespace plait::sparse
