// Ops in the manner of <plait/ops.hpp> that only the libraries may use.
#pragma once

#include <vector>

#include "ops/function.hpp"
#include "plait/ops.hpp"

namespace plait::graph {

/// Any element-wise function but `cast`. The operands broadcast.
Tensor map(Program& program, ops::Function function, std::vector<Tensor> operands);
Tensor map(Program& program, ops::Function function, const Operand& a, const Operand& b);

/// The running sum or product along `axis`.
Tensor accumulate(Program& program, Reduction reduction, const Tensor& x, int axis);

/// The positions of the `count` largest or smallest elements along `axis`, as int64, from the most extreme.
/// Ties go to the lower position, and NaN is larger than any number.
Tensor top_positions(Program& program, const Tensor& x, int axis, std::int64_t count, bool largest = true);

}  // namespace plait::graph
