#include "graph/multiplier.hpp"

#include <array>

#include "graph/plan_cache.hpp"
#include "graph/state.hpp"
#include "plait/ops.hpp"
#include "runtime/executor.hpp"
#include "runtime/resident.hpp"

namespace plait::graph {
namespace {

struct CachedProduct : PlanCache::Entry {
  std::array<bool, 2> is_transposed{};

  bool takes(std::size_t port, const Multiplier::Factor& factor) const {
    const auto& [dtype, shape] = plan->inputs[port].type;
    return factor.is_transposed == is_transposed[port] && factor.stored.dtype() == dtype &&
           factor.stored.shape() == shape;
  }
};

}  // namespace

struct Multiplier::Impl {
  explicit Impl(const Options& given) : options(given), plans({.max_memory = given.max_memory}) {}

  Options options;
  PlanCache plans;
};

Multiplier::Multiplier(const Options& options) : impl_(std::make_shared<Impl>(options)) {}

Array Multiplier::multiply(const Factor& a, const Factor& b) const {
  const auto fits = [&](const CachedProduct& cached) { return cached.takes(0, a) && cached.takes(1, b); };
  const auto entry = impl_->plans.get<CachedProduct>(nullptr, fits, [&] {
    Graph graph;
    Program program;
    const auto input = [&](const std::string& name, const Factor& factor) {
      const Tensor stored = graph.input(name, factor.stored.dtype(), factor.stored.shape());
      return factor.is_transposed ? stored.transpose() : stored;
    };
    const Tensor left = input("a", a);
    graph.output("product", matmul(program, left, input("b", b)));
    auto made = std::make_shared<CachedProduct>();
    made->plan = impl_->plans.compile(graph, program, impl_->options);
    made->is_transposed = {a.is_transposed, b.is_transposed};
    return made;
  });

  // The ports are known by position, since finding them by name would take as long as a small product.
  const auto& [dtype, shape] = entry->plan->outputs.front().type;
  Array product = runtime::uninitialized_in(runtime::space_of(a.stored), dtype, shape);
  const std::array ports = {runtime::memory_of(a.stored), runtime::memory_of(b.stored),
                            runtime::memory_of(product)};
  impl_->plans.with_engine(*entry, [&](Engine& engine) { Access::run(engine, ports); });
  return product;
}

}  // namespace plait::graph
