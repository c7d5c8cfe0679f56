// Element-wise functions, as the text of kernels. The kernel's file must include "functions.cl".
#pragma once

#include <span>
#include <string>

#include "ops/elementwise.hpp"

namespace plait::gpu {

/// Text whose type is `value_type(dtype)`.
struct Term {
  std::string text;
  DType dtype;
};

/// Returns the text of `function` applied to `arguments`. They must be names, since they may be repeated.
Term apply(ops::Function function, std::span<const Term> arguments, DType result);

/// Returns statements that define `v<n>` for each node of `expression`, given those of its operands.
std::string statements_of(const ops::Elementwise& expression, std::span<const DType> operands);

// These convert between an element as it is stored and the value that is computed with.
std::string loaded(const std::string& element, DType dtype);
std::string stored(const std::string& value, DType dtype);

// The ends of a type's range, which for floats are the infinities.
std::string lowest(DType dtype);
std::string highest(DType dtype);

}  // namespace plait::gpu
