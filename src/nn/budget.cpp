#include "nn/budget.hpp"

#include <utility>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/machine.hpp"
#include "base/memory.hpp"
#include "graph/front_end.hpp"

namespace plait::nn {
namespace {

thread_local Budget* innermost_budget = nullptr;

}  // namespace

Budget::Budget(std::size_t max_memory)
    : limit_(memory_limit(max_memory)), outer_(std::exchange(innermost_budget, this)) {}

Budget::~Budget() { innermost_budget = outer_; }

void Budget::spend(double bytes) {
  Budget* budget = innermost_budget;
  if (budget == nullptr) return;
  if (const double needed = budget->spent_ + bytes; needed > static_cast<double>(budget->limit_)) {
    fail(
        "the network needs at least {} of memory, past the limit of {}; use smaller inputs or raise max "
        "memory",
        format_bytes(convert<std::size_t>(needed)), format_bytes(budget->limit_));
  }
  budget->spent_ += bytes;
}

std::optional<Array> work_out(const Tensor& tensor) {
  if (!graph::is_known(tensor)) return std::nullopt;
  Budget::spend(graph::bytes_behind(tensor));
  return graph::known_value(tensor);
}

std::optional<Array> work_out_if_light(const Tensor& tensor) {
  if (!graph::is_known(tensor) || graph::work_behind(tensor) > limits::kKnownWork) return std::nullopt;
  return work_out(tensor);
}

}  // namespace plait::nn
