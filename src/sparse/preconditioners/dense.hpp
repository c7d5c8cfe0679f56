#pragma once

#include <vector>

#include "plait/dtype.hpp"
#include "sparse/matrix/host_matrix.hpp"

namespace plait::sparse {

/// Of a small square matrix that may be singular, in row-major order. Its entries are as precise as `dtype`.
std::vector<double> pseudo_inverse(const HostMatrix& a, DType dtype);

}  // namespace plait::sparse
