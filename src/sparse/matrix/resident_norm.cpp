#include "sparse/matrix/resident_norm.hpp"

#include <map>

#include "graph/plan_cache.hpp"
#include "plait/ops.hpp"
#include "runtime/mirror.hpp"
#include "sparse/matrix/precision.hpp"

namespace plait::sparse {
namespace {

/// The plans of a cache are for one device.
graph::PlanCache& plans_for(const runtime::AddressSpace& space) {
  static std::mutex mutex;
  static auto* const caches = new std::map<const runtime::AddressSpace*, graph::PlanCache>;
  const std::scoped_lock lock(mutex);
  return caches->try_emplace(&space, graph::PlanCache::Policy()).first->second;
}

}  // namespace

long double resident_norm(const Array& array) {
  const runtime::AddressSpace& space = *runtime::space_of(array);
  graph::PlanCache& plans = plans_for(space);
  const auto entry = plans.get(std::pair(array.dtype(), array.size()), [&] {
    Graph graph;
    Program program;
    const Tensor x = cast(program, graph.input("x", array.dtype(), {array.size()}), DType::float64);
    graph.output("squares", reduce(program, Reduction::sum, mul(program, x, x), {0}));
    graph.output("sizes", reduce(program, Reduction::sum, abs(program, x), {0}));
    return plans.compile(graph, program, {.device = space.device(), .threads = 1});
  });
  double squares = 0;
  double sizes = 0;
  plans.with_engine(*entry, [&](Engine& engine) {
    engine.bind_input("x", runtime::lent(array.reshape({array.size()})));
    engine.bind_output("squares", Array::borrow(DType::float64, {}, &squares));
    engine.bind_output("sizes", Array::borrow(DType::float64, {}, &sizes));
    engine.run();
  });
  const bool is_safe = sizes == 0 || (std::isfinite(squares) && squares > kLeastSafeSquares);
  return is_safe ? std::sqrt(squares) : norm_of(runtime::on_host(array));
}

}  // namespace plait::sparse
