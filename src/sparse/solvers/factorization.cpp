#include "sparse/solvers/factorization.hpp"

#include <Eigen/OrderingMethods>
#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>

#include <memory>
#include <new>

#include "base/interruption.hpp"
#include "sparse/matrix/precision.hpp"

// When an array of SparseLU's factors cannot grow, Eigen 3.4 frees it twice. These stand in for that code.
namespace Eigen::internal {
namespace {

template <class Vector>
Index grow_factor(Vector& vector, Index& length, bool keeps_length, Index& expansions) {
  const Index wanted = expansions == 0 || keeps_length ? length : length + length / 2 + 1;
  try {
    vector.conservativeResize(wanted);
  } catch (const std::bad_alloc&) {
    if (expansions > 0) throw;
    return -1;  // the first length is a generous guess, which Eigen then halves
  }
  length = wanted;
  if (expansions > 0) ++expansions;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): Eigen's names are not in our style
template <>
template <>
Index SparseLUImpl<double, int>::expand(VectorXd& vector, Index& length, Index, Index keeps_length,
                                        Index& expansions) {
  return grow_factor(vector, length, keeps_length != 0, expansions);
}

template <>
template <>
Index SparseLUImpl<double, int>::expand(VectorXi& vector, Index& length, Index, Index keeps_length,
                                        Index& expansions) {
  return grow_factor(vector, length, keeps_length != 0, expansions);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace Eigen::internal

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

/// A diagonal entry is the pivot if it has this share of the largest in its column. Refinement makes up for
/// the rest.
constexpr double kThreshold = 0.01;

/// Each row of the factor is the paths from that row's entries up the elimination tree.
template <class Entries>
void count_fill(Ordering& ordering, double most_flops, const Entries& for_each_entry) {
  const int n = static_cast<int>(ordering.positions.size());
  std::vector<int>& parent = ordering.parents = std::vector<int>(n, -1);
  std::vector<int>& counts = ordering.counts = std::vector<int>(n);
  std::vector<int> last_row(n, -1);
  std::vector<int> unknowns(n);
  for (int unknown = 0; unknown < n; ++unknown) unknowns[ordering.positions[unknown]] = unknown;
  for (int row = 0; row < n && ordering.flops <= most_flops; ++row) {
    poll_interruption();
    for_each_entry(unknowns[row], [&](int column) {
      for (; column < row && last_row[column] != row; column = parent[column]) {
        if (parent[column] < 0) parent[column] = row;
        last_row[column] = row;
        ordering.flops += 2.0 * ++counts[column];
        ++ordering.entries;
      }
    });
  }
}

/// Eigen cannot be interrupted, so the search for an order of many entries may be abandoned.
template <class Search>
Permutation find_order(const std::shared_ptr<const Columns>& matrix, const Search& search) {
  constexpr std::int64_t kFewEntries = 1 << 18;
  const auto order = std::make_shared<Permutation>();
  const auto work = [matrix, order, search] { search(*matrix, *order); };
  if (matrix->nonZeros() < kFewEntries) {
    work();
  } else {
    run_abandonably(work);
  }
  return *order;
}

Ordering order_symmetrically(const HostMatrix& a, double most_flops) {
  const int n = static_cast<int>(a.rows());
  const auto shared = std::make_shared<Columns>(transposed_for_eigen(a));
  Columns& pattern = *shared;
  pattern.coeffs() = 1;
  Columns identity(n, n);
  identity.setIdentity();  // Eigen's ordering takes a row with no diagonal entry for a dense one
  pattern = pattern + Columns(pattern.transpose()) + identity;
  const Permutation unknowns = find_order(shared, [](const Columns& matrix, Permutation& order) {
    Eigen::AMDOrdering<int>()(matrix.selfadjointView<Eigen::Lower>(), order);
  });
  Ordering ordering{std::vector<int>(n)};
  for (int position = 0; position < n; ++position)
    ordering.positions[unknowns.indices()[position]] = position;
  count_fill(ordering, most_flops, [&](int unknown, const auto& visit) {
    for (Columns::InnerIterator entry(pattern, unknown); entry; ++entry)
      visit(ordering.positions[entry.index()]);
  });
  return ordering;
}

/// Whatever the pivots, the factors lie within those of A'A (George and Ng). A row of A is a clique of that,
/// which has the same fill as a star from its first column.
Ordering order_columns(const HostMatrix& a, double most_flops) {
  const auto columns = std::make_shared<const Columns>(transposed_for_eigen(transposed(a)));
  const Permutation order = find_order(columns, [](const Columns& matrix, Permutation& found) {
    Eigen::COLAMDOrdering<int>()(matrix, found);
  });
  Ordering ordering{{order.indices().begin(), order.indices().end()}, false};
  std::vector<int> first(a.rows(), static_cast<int>(a.rows()));
  for (std::int64_t row = 0; row < a.rows(); ++row)
    a.for_each_in(row, [&](int column, double /*value*/) {
      first[row] = std::min(first[row], ordering.positions[column]);
    });
  count_fill(ordering, most_flops, [&](int unknown, const auto& visit) {
    for (Columns::InnerIterator entry(*columns, unknown); entry; ++entry) visit(first[entry.index()]);
  });
  return ordering;
}

/// Eigen cannot be interrupted, so what will take more than about a tenth of a second may be abandoned.
template <class Factors>
void factorize(const std::shared_ptr<Factors>& factors, Columns& matrix, const Ordering& ordering) {
  constexpr double kBriefFlops = 2e8;
  const auto owned = std::make_shared<Columns>();
  owned->swap(matrix);
  const auto work = [factors, owned] { factors->compute(*owned); };
  if (ordering.flops < kBriefFlops) {
    work();
  } else {
    run_abandonably(work);
  }
}

}  // namespace

bool has_strong_diagonal(const HostMatrix& a) {
  const std::vector<double> scales = row_scales(a);
  const std::vector<double> diagonal = diagonal_of(a);
  std::int64_t weak = 0;
  for (std::int64_t row = 0; row < a.rows(); ++row)
    weak += std::abs(diagonal[row]) < kThreshold * scales[row] ? 1 : 0;
  return weak <= a.rows() / 20;
}

Ordering order_unknowns(const HostMatrix& a, bool keeps_diagonal, double most_flops) {
  if (a.rows() == 0) return {};
  return keeps_diagonal ? order_symmetrically(a, most_flops) : order_columns(a, most_flops);
}

Inverse cholesky(const HostMatrix& a, const Ordering& ordering) {
  const Permutation order(Eigen::Map<const Eigen::VectorXi>(ordering.positions.data(), a.rows()));
  Columns ordered(a.rows(), a.rows());
  ordered.selfadjointView<Eigen::Upper>() =
      transposed_for_eigen(a).selfadjointView<Eigen::Upper>().twistedBy(order);
  const auto factors =
      std::make_shared<Eigen::SimplicialLDLT<Columns, Eigen::Upper, Eigen::NaturalOrdering<int>>>();
  factorize(factors, ordered, ordering);
  if (factors->info() != Eigen::Success) return {};
  const Eigen::VectorXd pivots = factors->vectorD();
  const std::vector<double> diagonal = diagonal_of(a);
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    if (!(pivots[ordering.positions[row]] / diagonal[row] > 0)) return {};
  }
  return [factors, order](std::vector<double>& vector) {
    const Eigen::VectorXd solution = factors->solve(Eigen::VectorXd(order * view_of(vector)));
    view_of(vector) = order.transpose() * solution;
  };
}

Inverse lu(const HostMatrix& a, const Ordering& ordering) {
  // Pivoting compares the entries of a column, which is fair only if the rows have one scale.
  std::vector<double> scales = row_scales(a);
  for (double& scale : scales) scale = inverse_power_of_two(scale);

  const Permutation columns(Eigen::Map<const Eigen::VectorXi>(ordering.positions.data(), a.rows()));
  Permutation rows = columns;
  if (!ordering.keeps_diagonal) rows.setIdentity();
  std::vector<Eigen::Triplet<double>> entries;
  entries.reserve(a.entries());
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    a.for_each_in(row, [&](std::int64_t column, double value) {
      entries.emplace_back(rows.indices()[row], columns.indices()[column], scales[row] * value);
    });
  }
  Columns ordered(a.rows(), a.rows());
  ordered.setFromTriplets(entries.begin(), entries.end());
  entries = decltype(entries)();

  const auto factors = std::make_shared<Eigen::SparseLU<Columns, Unchanged>>();
  factors->isSymmetric(ordering.keeps_diagonal);
  factors->setPivotThreshold(ordering.keeps_diagonal ? kThreshold : 1);
  factorize(factors, ordered, ordering);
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
