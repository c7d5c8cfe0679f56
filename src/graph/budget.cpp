#include "graph/budget.hpp"

#include <utility>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/machine.hpp"
#include "base/memory.hpp"
#include "graph/front_end.hpp"

namespace plait::graph {
namespace {

thread_local Budget* innermost_budget = nullptr;

}  // namespace

Budget::Budget(std::size_t max_memory)
    : limit_(memory_limit(max_memory)), outer_(std::exchange(innermost_budget, this)) {}

Budget::~Budget() { innermost_budget = outer_; }

void Budget::spend(double bytes) {
  if (innermost_budget == nullptr) return;
  innermost_budget->check(bytes);
  innermost_budget->spent_ += bytes;
}

void Budget::check_size(const Graph& graph) {
  // Measured at the peak of a compilation. The first tensors are free, so that a limit which is set to fit a
  // small network's data need leave no room for them.
  constexpr double kBytesForTensor = 4096;
  constexpr double kFreeTensors = 1 << 13;
  const double counted = static_cast<double>(tensor_count(graph)) - kFreeTensors;
  if (innermost_budget != nullptr && counted > 0) innermost_budget->check(counted * kBytesForTensor);
}

void Budget::check(double more) const {
  if (const double needed = spent_ + more; needed > static_cast<double>(limit_)) {
    fail(
        "the network needs at least {} of memory, past the limit of {}; "
        "use smaller inputs or raise max memory",
        format_bytes(convert<std::size_t>(needed)), format_bytes(limit_));
  }
}

void check_table(std::int64_t length) {
  std::optional<Budget> all_memory;
  if (innermost_budget == nullptr) all_memory.emplace(0);
  Budget::spend(static_cast<double>(length) * sizeof(std::int64_t));
}

std::optional<Array> work_out(const Tensor& tensor) {
  if (!is_known(tensor)) return std::nullopt;
  Budget::spend(bytes_behind(tensor));
  return known_value(tensor);
}

std::optional<Array> work_out_if_light(const Tensor& tensor) {
  if (!is_known(tensor) || work_behind(tensor, limits::kKnownWork) > limits::kKnownWork) return std::nullopt;
  return work_out(tensor);
}

}  // namespace plait::graph
