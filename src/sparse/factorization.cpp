#include "sparse/factorization.hpp"

#include <Eigen/OrderingMethods>
#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>

#include <memory>
#include <new>

namespace plait::sparse {
namespace {

using Columns = Eigen::SparseMatrix<double>;
using Permutation = Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, int>;

/// Eigen's NaturalOrdering gives an empty permutation, which SparseLU then fails to combine with its
/// postorder.
struct Unchanged {
  void operator()(const Columns& matrix, Permutation& order) const { order.setIdentity(matrix.cols()); }
};

/// The rows of `a` are the columns of the result.
Columns transposed_for_eigen(const HostMatrix& a) {
  const std::vector<int> starts(a.starts.begin(), a.starts.end());
  return Eigen::Map<const Columns>(a.cols, a.rows(), a.entries(), starts.data(), a.columns.data(),
                                   a.values.data());
}

Eigen::Map<Eigen::VectorXd> view_of(std::vector<double>& vector) {
  return {vector.data(), std::ssize(vector)};
}

}  // namespace

Ordering order_unknowns(const HostMatrix& a, double most_flops) {
  const int n = static_cast<int>(a.rows());
  Columns pattern = transposed_for_eigen(a);
  pattern.coeffs() = 1;
  Columns identity(n, n);
  identity.setIdentity();  // Eigen's ordering takes a row with no diagonal entry for a dense one
  pattern = pattern + Columns(pattern.transpose()) + identity;
  Permutation unknowns;
  Eigen::AMDOrdering<int>()(pattern.selfadjointView<Eigen::Lower>(), unknowns);
  Ordering ordering{std::vector<int>(n)};
  for (int position = 0; position < n; ++position)
    ordering.positions[unknowns.indices()[position]] = position;

  // Each row of the factor is the paths from its entries up the elimination tree.
  std::vector<int> parent(n, -1);
  std::vector<int> last_row(n, -1);
  std::vector<int> counts(n);
  for (int row = 0; row < n && ordering.flops <= most_flops; ++row) {
    last_row[row] = row;
    for (Columns::InnerIterator entry(pattern, unknowns.indices()[row]); entry; ++entry) {
      for (int column = ordering.positions[entry.index()]; column < row && last_row[column] != row;
           column = parent[column]) {
        if (parent[column] < 0) parent[column] = row;
        last_row[column] = row;
        ordering.flops += 2.0 * ++counts[column];
        ++ordering.entries;
      }
    }
  }
  return ordering;
}

Inverse cholesky(const HostMatrix& a, const Ordering& ordering) {
  const Permutation order(Eigen::Map<const Eigen::VectorXi>(ordering.positions.data(), a.rows()));
  Columns ordered(a.rows(), a.rows());
  ordered.selfadjointView<Eigen::Upper>() =
      transposed_for_eigen(a).selfadjointView<Eigen::Upper>().twistedBy(order);
  const auto factors =
      std::make_shared<Eigen::SimplicialLDLT<Columns, Eigen::Upper, Eigen::NaturalOrdering<int>>>(ordered);
  if (factors->info() != Eigen::Success) return {};
  if (const Eigen::VectorXd pivots = factors->vectorD();
      !has_one_sign({pivots.data(), pivots.data() + pivots.size()}))
    return {};
  return [factors, order](std::vector<double>& vector) {
    const Eigen::VectorXd solution = factors->solve(Eigen::VectorXd(order * view_of(vector)));
    view_of(vector) = order.transpose() * solution;
  };
}

Inverse lu(const HostMatrix& a, const Ordering& ordering) {
  // Pivoting compares the entries of a column, which is fair only if the rows have one scale.
  std::vector<double> scales = row_scales(a);
  for (double& scale : scales) scale = std::ldexp(1, -std::max(std::ilogb(scale), -1000));

  // If the diagonal can supply nearly all the pivots, Cholesky's order brings far less fill than one that
  // allows for any pivots. Refinement makes up for the lower threshold.
  constexpr double kThreshold = 0.01;
  const std::vector<double> diagonal = diagonal_of(a);
  std::int64_t weak = 0;
  for (std::int64_t row = 0; row < a.rows(); ++row)
    weak += std::abs(diagonal[row]) * scales[row] < kThreshold ? 1 : 0;
  const bool keeps_diagonal = weak <= a.rows() / 20;

  Permutation rows(Eigen::Map<const Eigen::VectorXi>(ordering.positions.data(), a.rows()));
  Permutation columns = rows;
  if (!keeps_diagonal) {
    rows.setIdentity();
    Eigen::COLAMDOrdering<int>()(transposed_for_eigen(transposed(a)), columns);
  }
  std::vector<Eigen::Triplet<double>> entries;
  entries.reserve(a.entries());
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    a.for_each_in(row, [&](std::int64_t column, double value) {
      entries.emplace_back(rows.indices()[row], columns.indices()[column], scales[row] * value);
    });
  }
  Columns ordered(a.rows(), a.rows());
  ordered.setFromTriplets(entries.begin(), entries.end());
  entries = {};

  const auto factors = std::make_shared<Eigen::SparseLU<Columns, Unchanged>>();
  factors->isSymmetric(keeps_diagonal);
  factors->setPivotThreshold(keeps_diagonal ? kThreshold : 1);
  factors->compute(ordered);
  const std::string fault = factors->lastErrorMessage();
  if (fault.find("MEMORY") != std::string::npos) throw std::bad_alloc();
  if (!fault.empty() || factors->info() != Eigen::Success) return {};
  return [factors, scales, rows, columns](std::vector<double>& vector) {
    for (std::size_t i = 0; i < scales.size(); ++i) vector[i] *= scales[i];
    const Eigen::VectorXd solution = factors->solve(Eigen::VectorXd(rows * view_of(vector)));
    view_of(vector) = columns.transpose() * solution;
  };
}

}  // namespace plait::sparse
