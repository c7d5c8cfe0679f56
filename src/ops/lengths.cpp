#include "ops/lengths.hpp"

#include "base/fail.hpp"

namespace plait::ops {

std::vector<Type> CheckLengths::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  if (operands[0].dtype != DType::int64) fail("{} needs int64, not {}", name(), operands[0].dtype);
  return {operands[0]};
}

void CheckLengths::evaluate(Views operands, Views results) const {
  for_each_index(operands[0].layout->shape, [&](const Index& index) {
    const auto length = get<std::int64_t>(operands[0], index);
    if (length < 0 || length > most_)
      fail("a sequence's length must be from 0 to {}, the number of time steps, not {}", most_, length);
    put<std::int64_t>(results[0], index, length);
  });
}

}  // namespace plait::ops
