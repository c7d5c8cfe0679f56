// The direct method's factors as a program: two triangular solves, and three products that permute and scale.
#include "base/fail.hpp"
#include "graph/front_end.hpp"
#include "sparse/direct/factorizer.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/preconditioners/preconditioners.hpp"

namespace plait::sparse {
namespace {

/// The matrix that takes each unknown to its position, and scales it.
HostMatrix to_positions(std::span<const int> unknowns, std::span<const double> scales) {
  HostMatrix matrix{std::ssize(unknowns)};
  for (std::size_t position = 0; position < unknowns.size(); ++position) {
    matrix.add(unknowns[position], scales[position]);
    matrix.end_row();
  }
  return matrix;
}

HostMatrix inverse_pivots(const Factors<double>& factors) {
  HostMatrix matrix{std::ssize(factors.pivots)};
  for (const auto& [inverse, row] : factors.pivots) {
    if (inverse.partner < row) matrix.add(inverse.partner, inverse.cross);
    matrix.add(row, inverse.diagonal);
    if (inverse.partner > row) matrix.add(inverse.partner, inverse.cross);
    matrix.end_row();
  }
  return matrix;
}

}  // namespace

ApproximateInverse complete_factors(const ScaledMatrix& a, const Options& options) {
  // A program's vectors are real, so a complex matrix is factorised as its real equivalent.
  ScaledMatrix real = a;
  real.matrix = Access::with_share({packed_of(a.matrix), false}, nullptr, options);
  const std::shared_ptr<const Multifrontal> made =
      std::make_shared<Factorizer>(real.matrix, options, Staging::single)->factorize(real, std::nullopt);
  if (made == nullptr) fail("the matrix is singular, so it has no factors to append");
  const Factors<double>& factors = *made->real_factors();
  const AssemblyTree& tree = *factors.tree;

  const DType dtype = a.matrix.dtype();
  const Array values = Array::uninitialized(dtype, {factors.patterns[0].value_count});
  ops::visit_wide_float(dtype, [&]<class T>() {
    std::copy_n(factors.values.data(), values.size(), values.mutable_values<T>().data());
  });
  ApproximateInverse result{{values}};
  const auto hold = [&](const HostMatrix& matrix) { return result.hold(store(matrix, dtype)); };
  const auto upper = std::make_shared<const ops::TriangularPattern>(factors.patterns[0]);
  const auto lower =
      tree.sides() == 1 ? upper : std::make_shared<const ops::TriangularPattern>(factors.patterns[1]);
  result.apply = [before = hold(to_positions(tree.rows, factors.row_scales)),
                  between = hold(inverse_pivots(factors)),
                  after = hold(transposed(to_positions(tree.columns, factors.column_scales))),
                  forward = std::make_shared<ops::TriangularSolve>(lower, true),
                  backward = std::make_shared<ops::TriangularSolve>(upper, false)](
                     std::span<const Value> arrays, const Value& r) {
    const auto solve = [&](const auto& op, const Value& x) {
      return x.with(graph::apply(x.program(), op, {arrays[0].tensor(), x.tensor()}));
    };
    return after.times(arrays,
                       solve(backward, between.times(arrays, solve(forward, before.times(arrays, r)))));
  };
  return result;
}

}  // namespace plait::sparse
