#include "ops/check.hpp"

#include "base/fail.hpp"

namespace plait::ops {

std::vector<std::int32_t> CheckStatus::failing_statuses() const {
  std::vector<std::int32_t> statuses;
  statuses.reserve(failures_.size());
  for (const auto& [status, message] : failures_) statuses.push_back(status);
  return statuses;
}

void CheckStatus::refuse(std::int32_t status, std::int64_t position, std::int64_t count) const {
  fail("{}{}; a program that reads the status tensor is not stopped",
       count > 1 ? fmt::format("case {}: ", position) : "", failures_.at(status));
}

std::vector<Type> CheckStatus::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  if (operands[0].dtype != DType::int32 || operands[0].shape.size() != 1)
    fail("{} needs a vector of int32, not {} {}", name(), operands[0].dtype, operands[0].shape);
  return {operands[0]};
}

void CheckStatus::evaluate(Views operands, Views results) const {
  const std::int64_t count = operands[0].layout->size();
  for (std::int64_t i = 0; i < count; ++i) {
    if (const auto status = get<std::int32_t>(operands[0], {i}); failures_.contains(status))
      refuse(status, i, count);
  }
  copy(operands[0], results[0]);
}

}  // namespace plait::ops
