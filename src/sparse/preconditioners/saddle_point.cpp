// A block preconditioner for [A G; B C], after Elman, Silvester and Wathen: multigrid for A, and an
// approximation of the Schur complement C - B inv(A) G that needs nothing but the matrix.
#include <fmt/format.h>

#include "base/fail.hpp"
#include "graph/front_end.hpp"
#include "sparse/matrix/product_rows.hpp"
#include "sparse/multigrid/relaxation.hpp"
#include "sparse/preconditioners/preconditioners.hpp"

namespace plait::sparse {
namespace {

/// So many steps of Lanczos's method bring the least eigenvalue of a Laplacian well under kWellConditioned.
constexpr int kLanczosSteps = 16;
constexpr double kWellConditioned = 0.05;
/// The inverse of A is this many times that of its diagonal, on the gradient of one constraint's basis
/// function.
constexpr double kSmoothGain = 2;
/// Less inertia than this matters only on meshes with thousands of cells along a side.
constexpr double kLeastInertia = 1e-6;

/// The primal unknowns, such as velocities, or else the constraints.
struct Part {
  Part(const ColumnMap& all, const std::vector<bool>& is_constraint, bool takes_constraints)
      : unknowns(all.distribution().ranks(), std::ranges::count(is_constraint, takes_constraints)),
        numbers(is_constraint.size(), -1) {
    for (std::size_t row = 0; row < numbers.size(); ++row) {
      if (is_constraint[row] != takes_constraints) continue;
      numbers[row] = static_cast<std::int32_t>(unknowns.first() + std::ssize(rows));
      rows.push_back(static_cast<std::int64_t>(row));
    }
    numbers = all.extended(std::move(numbers));
  }

  Distribution unknowns;
  std::vector<std::int64_t> rows;
  /// For each column of the whole matrix, its global number in the part, or -1.
  std::vector<std::int32_t> numbers;
};

/// Its columns are global.
HostMatrix submatrix(const HostMatrix& a, const Part& rows, const Part& columns, const Workers& workers) {
  const auto append = [&](HostMatrix& part, std::int64_t first, std::int64_t end) {
    for (std::int64_t i = first; i < end; ++i) {
      std::int64_t next = part.entries();
      part.resize(next + std::ssize(a.pattern().row(rows.rows[i])));
      a.for_each_in(rows.rows[i], [&](std::int32_t column, double value) {
        part.columns[next] = columns.numbers[column];
        part.values[next] = value;
        next += columns.numbers[column] >= 0 ? 1 : 0;
      });
      part.resize(next);
      part.end_row();
    }
  };
  return by_rows({columns.unknowns.total()}, std::ssize(rows.rows), a.entries(), workers, append);
}

/// The sign that most of the values on all ranks have.
double usual_sign(const std::vector<double>& values, const Distribution& all) {
  double balance = 0;
  for (const double value : values) balance += (value > 0 ? 1 : 0) - (value < 0 ? 1 : 0);
  return all.sum(balance) >= 0 ? 1 : -1;
}

/// A guess at the least eigenvalue of A under Jacobi, if a mass matrix holds that away from zero.
double inertia_of(const Distributed& a, const std::vector<double>& inverse_diagonal, bool is_symmetric,
                  const Workers& workers) {
  const Distribution& all = a.columns->distribution();
  std::vector<double> shares(inverse_diagonal.size());
  multiply(a.rows, std::vector<double>(a.rows.cols, 1), shares, workers);
  std::ranges::transform(shares, inverse_diagonal, shares.begin(), std::multiplies());
  // The median passes over the rows by a boundary.
  const auto middle = shares.begin() + std::ssize(shares) / 2;
  std::ranges::nth_element(shares, middle);
  const double median = all.sum(shares.empty() ? 0 : *middle * static_cast<double>(shares.size())) /
                        static_cast<double>(all.total());
  // The entries of a mass matrix for fluxes have any signs, so its rows' sums say nothing.
  if (!is_symmetric || std::abs(median) < kLeastInertia) return median;
  const double least = extreme_eigenvalues(a, Relaxation(a, false, workers), kLanczosSteps, workers).first;
  return least > kWellConditioned ? least : std::min(median, least);
}

/// The diagonal of the product of two matrices, as a matrix. Its columns are global, as are those of `right`.
HostMatrix diagonal_of_product(const HostMatrix& left, const HostMatrix& right, std::int64_t first) {
  HostMatrix diagonal{right.cols};
  for (std::int64_t row = 0; row < left.rows(); ++row) {
    double sum = 0;
    left.for_each_in(
        row, [&](std::int32_t middle, double value) { sum += value * right.at(middle, first + row); });
    diagonal.add(first + row, sum);
    diagonal.end_row();
  }
  return diagonal;
}

Array indices(const std::vector<std::int64_t>& list) { return borrowed(list).copy(); }

Value select(const Value& x, const Array& positions) {
  if (positions.size() == 0) return x.head(0);
  return x.with(gather(x.program(), x.tensor(), x.script().graph().constant(positions)));
}

}  // namespace

ApproximateInverse block_preconditioner(HostMatrix rows, const Distribution& unknowns,
                                        MultigridOptions options, bool must_be_definite,
                                        const Workers& workers) {
  const std::vector<double> diagonal = diagonal_of(rows, unknowns.first());
  const double sign = usual_sign(diagonal, unknowns);
  std::vector<bool> is_constraint;
  is_constraint.reserve(diagonal.size());
  for (const double entry : diagonal) is_constraint.push_back(sign * entry <= 0);
  Distributed whole = distribute(std::move(rows), unknowns);
  const Part primal(*whole.columns, is_constraint, false);
  const Part dual(*whole.columns, is_constraint, true);
  if (primal.unknowns.total() == 0 || dual.unknowns.total() == 0) {
    fail(
        "schur needs a saddle point: some of the diagonal must be zero, or have the other sign than the rest");
  }
  Distributed a = distribute(submatrix(whole.rows, primal, primal, workers), primal.unknowns);
  const Distributed g = distribute(submatrix(whole.rows, primal, dual, workers), dual.unknowns);
  Distributed b = distribute(submatrix(whole.rows, dual, primal, workers), primal.unknowns);
  const HostMatrix c = submatrix(whole.rows, dual, dual, workers);
  whole = {};

  // With diag(A) for A, the product is a Laplacian of the constraints. Where A is a Laplacian too, as in
  // Stokes flow, the complement is like a mass matrix, and so like the product's diagonal.
  std::vector<double> inverses;
  inverses.reserve(primal.rows.size());
  for (const std::int64_t row : primal.rows) inverses.push_back(1 / diagonal[row]);
  scale_columns(b.rows, b.columns->extended(inverses));
  const HostMatrix right = with_global_columns(extended(*b.columns, g));
  const HostMatrix lumped = diagonal_of_product(b.rows, right, dual.unknowns.first());
  const double dual_sign =
      must_be_definite ? -sign * usual_sign(diagonal_of(lumped, dual.unknowns.first()), unknowns) : 1;

  ApproximateInverse made{.form = std::make_shared<int>()};
  const auto invert = [&](double weight, const HostMatrix& matrix) {
    return made.hold(multigrid(add(c, -weight, matrix, workers), dual.unknowns,
                               {options.dtype, options.is_symmetric, options.may_round, options.max_memory},
                               workers));
  };
  std::vector terms = {invert(kSmoothGain, lumped)};
  // A mass term in A, as from a time step or in Darcy flow, adds the Laplacian itself (Cahouet and Chabard).
  if (const double inertia = inertia_of(a, inverses, options.is_symmetric, workers);
      inertia > kLeastInertia) {
    const auto [factor, columns] = distribute(right, dual.unknowns);
    terms.push_back(invert(1 / inertia, with_global_columns({multiply(b.rows, factor, workers), columns})));
  }

  std::vector<double> modes;
  for (const std::int64_t row : primal.rows) {
    const auto first = options.modes.values.begin() + row * options.modes.count;
    modes.insert(modes.end(), first, first + options.modes.count);
  }
  options.modes.values = std::move(modes);
  // The complement limits the rate, so a second sweep would save few iterations.
  options.sweeps = 1;
  const DType dtype = options.dtype;
  const ApproximateInverse cycle =
      multigrid(with_global_columns(std::move(a)), primal.unknowns, std::move(options), workers);
  made.note = fmt::format("{} constraints; {}", dual.unknowns.total(), cycle.note);

  std::vector<std::int64_t> places(diagonal.size());
  for (std::int64_t next = 0; const Part* part : {&primal, &dual}) {
    for (const std::int64_t row : part->rows) places[row] = next++;
  }
  made.apply = [terms, dual_sign, first = made.hold(cycle), ghosts = g.columns,
                coupling = must_be_definite ? std::nullopt : std::optional(made.hold(store(g.rows, dtype))),
                primal = indices(primal.rows), dual = indices(dual.rows),
                places = indices(places)](std::span<const Value> arrays, const Value& r) {
    const Value constraints = select(r, dual);
    Value p = terms[0](arrays, constraints);
    if (terms.size() > 1) p = p + terms[1](arrays, constraints);
    p = r.number(dual_sign) * p;
    Value load = select(r, primal);
    // The block triangular form halves the iterations of a method that allows it.
    if (coupling) load = load - coupling->times(arrays, ghosts->extended(p, 1));
    return select(r.with(concat({first(arrays, load).tensor(), p.tensor()}, 0)), places);
  };
  return made;
}

}  // namespace plait::sparse
