#include "ops/cases.hpp"

#include "base/fail.hpp"

namespace plait::ops {

void expect_types(std::string_view op, Types operands, std::initializer_list<Type> wanted) {
  expect_operands(op, operands, wanted.size());
  for (std::size_t i = 0; const Type& type : wanted) {
    if (const Type& given = operands[i++]; given != type) {
      fail("operand {} of {} must be {} {}, not {} {}", i - 1, op, type.dtype, type.shape, given.dtype,
           given.shape);
    }
  }
}

const Type& leading_batch(std::string_view op, Types operands) {
  if (operands.empty() || operands[0].shape.size() != 2) fail("{} needs a row for each case", op);
  expect_wide_float(op, operands[0]);
  return operands[0];
}

}  // namespace plait::ops
