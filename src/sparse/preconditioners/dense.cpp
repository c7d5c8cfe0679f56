#include "sparse/preconditioners/dense.hpp"

#include <Eigen/QR>

namespace plait::sparse {

std::vector<double> pseudo_inverse(const HostMatrix& a, DType dtype) {
  const std::int64_t n = a.rows();
  if (n == 0) return {};
  // Scaled first, so that the rank does not depend on the units of the unknowns.
  const std::vector<double> diagonal = diagonal_of(a);
  std::vector<double> scales = row_scales(a);
  for (std::int64_t i = 0; i < n; ++i)
    scales[i] = 1 / std::sqrt(diagonal[i] != 0 ? std::abs(diagonal[i]) : scales[i]);
  Eigen::MatrixXd dense = Eigen::MatrixXd::Zero(n, n);
  for (std::int64_t row = 0; row < n; ++row)
    a.for_each_in(row, [&](std::int64_t column, double value) {
      dense(row, column) = scales[row] * value * scales[column];
    });

  // A null space reaches here as rounding errors, from the entries and from each level's products.
  Eigen::CompleteOrthogonalDecomposition<Eigen::MatrixXd> factors;
  factors.setThreshold(dtype == DType::float32 ? 1e-6 : 1e-11).compute(dense);
  std::vector<double> inverse(n * n);
  for (std::int64_t column = 0; column < n; ++column) {
    Eigen::VectorXd unit = Eigen::VectorXd::Zero(n);
    unit[column] = scales[column];
    const Eigen::VectorXd solution = factors.solve(unit);
    for (std::int64_t row = 0; row < n; ++row) inverse[row * n + column] = scales[row] * solution[row];
  }
  return inverse;
}

}  // namespace plait::sparse
