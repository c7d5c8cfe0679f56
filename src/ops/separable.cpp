#include "ops/separable.hpp"

#include "base/fail.hpp"

namespace plait::ops {

bool Separable::can_join(const Conv& first, std::int64_t channels, std::int64_t features,
                         const Conv& second) {
  return first.groups() == channels && features == channels && !first.epilogue().residual &&
         !first.epilogue().activation && second.is_pointwise() && second.groups() == 1;
}

std::vector<Type> Separable::pointwise_operands(Types operands) const {
  std::vector<Type> types = depthwise_.infer(operands.first(slot_shift() + 1));
  std::ranges::copy(operands.subspan(slot_shift() + 1), std::back_inserter(types));
  return types;
}

std::vector<Type> Separable::infer(Types operands) const {
  expect_operands(name(), operands, slot_shift() + pointwise_.epilogue().operand_count());
  const std::vector<Type> second = pointwise_operands(operands);
  if (!can_join(depthwise_, operands[0].shape[1], second[0].shape[1], pointwise_))
    fail(
        "separable needs a depthwise convolution with no residual or activation, and a pointwise one; got {}",
        to_string(fields()));
  return pointwise_.infer(second);
}

double Separable::flops(Types operands) const {
  return depthwise_.flops(operands) + pointwise_.flops(pointwise_operands(operands));
}

void Separable::evaluate(Views operands, Views results) const {
  const Views second = operands.subspan(slot_shift());  // but for its input
  const ir::Layout& result = *results[0].layout;
  visit_wide_float(results[0].dtype, [&]<class T>() {
    for_each_index(result.shape, [&](const Index& index) {
      double sum = 0;
      Index between = index;
      for (between[1] = 0; between[1] < depthwise_.groups(); ++between[1]) {
        const auto value = static_cast<T>(depthwise_.element(operands, between));
        sum += value * get<T>(second[1], {index[1], between[1]});
      }
      put<T>(results[0], index, pointwise_.finish(sum, second, result.rank(), index));
    });
  });
}

}  // namespace plait::ops
