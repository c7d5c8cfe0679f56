#include "graph/multiplier.hpp"

#include <tuple>

#include "graph/plan_cache.hpp"
#include "plait/ops.hpp"

namespace plait::graph {

struct Multiplier::Impl {
  explicit Impl(const Options& given) : options(given), plans({.max_memory = given.max_memory}) {}

  Options options;
  PlanCache plans;
};

Multiplier::Multiplier(const Options& options) : impl_(std::make_shared<Impl>(options)) {}

Array Multiplier::multiply(const Factor& a, const Factor& b) const {
  const auto key_of = [](const Factor& factor) {
    return std::tuple(factor.stored.dtype(), factor.stored.shape(), factor.is_transposed);
  };
  const auto entry = impl_->plans.get(std::pair(key_of(a), key_of(b)), [&] {
    Graph graph;
    Program program;
    const auto input = [&](const std::string& name, const Factor& factor) {
      const Tensor stored = graph.input(name, factor.stored.dtype(), factor.stored.shape());
      return factor.is_transposed ? stored.transpose() : stored;
    };
    graph.output("product", matmul(program, input("a", a), input("b", b)));
    return impl_->plans.compile(graph, program, impl_->options);
  });
  return impl_->plans.evaluate(*entry, {{"a", a.stored}, {"b", b.stored}}).at("product");
}

}  // namespace plait::graph
