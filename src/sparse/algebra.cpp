#include "sparse/algebra.hpp"

#include <utility>

#include "base/element.hpp"
#include "graph/front_end.hpp"
#include "ops/indexing.hpp"

namespace plait::sparse {
namespace {

std::vector<Tensor> over_ranks(const Script& script, Combine combine, const std::vector<Tensor>& own) {
  graph::Exchanges* const exchanges = RankScript::exchanges_of(script);
  return exchanges != nullptr ? exchanges->all_reduce(script.graph(), script.program(), combine, own) : own;
}

Value patched(const Value& y, const std::optional<Map::Patch>& patch) {
  if (!patch) return y;
  return y.with(graph::apply(y.program(), std::make_shared<ops::Scatter>(ops::Function::add),
                             {y.tensor().reshape({-1, 1}), patch->rows, patch->terms.reshape({-1, 1})})
                    .flatten());
}

}  // namespace

Value noise_like(const Value& a) {
  return a.script().constant(to_array(a.dtype(), a.shape(), noise(a.size())));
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

Value own_dot(const Value& a, const Value& b) { return (a * b).sum({0}); }

Value peak(const Value& a) {
  if (a.size() == 0) return greatest(a.number(0));
  const Value low = abs(a.min({0}));
  return greatest(max(low, abs(a.max({0}))));
}

Value ratio(const Value& a, const Value& b) {
  const Value quotient = a / b;
  return where(is_finite(quotient), quotient, 0);
}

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
  if (patch) sum = *sum + own_dot(gather(x, x.with(patch->rows)), x.with(patch->terms));
  const Value whole = patched(*y, patch);
  return {whole, total(*sum)};
}

}  // namespace plait::sparse
