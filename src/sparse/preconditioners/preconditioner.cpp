#include "sparse/preconditioners/preconditioner.hpp"

#include <fmt/format.h>

#include <complex>

#include "sparse/matrix/matrix.hpp"

namespace plait::sparse {
namespace {

Preconditioner diagonal_from(const std::vector<double>& factors, DType dtype) {
  return {{to_array(dtype, {std::ssize(factors)}, factors)},
          [](std::span<const Value> arrays, const Value& r) { return arrays[0] * r; }};
}

/// Multiplies by the inverse of each of `sizes`, or by 1 where there is none.
Preconditioner scaling(std::vector<double> sizes, DType dtype) {
  const double most =
      dtype == DType::float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  for (double& size : sizes) size = std::abs(1 / size) <= most ? 1 / size : 1;
  return diagonal_from(sizes, dtype);
}

std::string note_on_zeros(std::int64_t zeros) {
  return zeros > 0 ? fmt::format("{} zeros on the diagonal were replaced", zeros) : "";
}

Preconditioner jacobi(const Packed& a, bool definite) {
  std::vector<double> diagonal(a.rows());
  std::vector<double> largest(a.rows());
  a.for_each_slot([&](std::int64_t row, std::int64_t column, double value) {
    if (row == column) diagonal[row] = definite ? std::abs(value) : value;
    largest[row] = std::max(largest[row], std::abs(value));
  });
  const auto zeros = std::ranges::count(diagonal, 0);
  for (std::int64_t row = 0; row < a.rows(); ++row)
    diagonal[row] = diagonal[row] != 0 ? diagonal[row] : largest[row];
  Preconditioner result = scaling(std::move(diagonal), a.dtype());
  result.note = note_on_zeros(zeros);
  return result;
}

/// The diagonal of the real equivalent has only the real parts.
Preconditioner complex_jacobi(const ScaledMatrix& a) {
  const Packed& matrix = packed_of(a.matrix);
  std::vector<std::complex<double>> diagonal(a.matrix.n());
  std::vector<double> largest(a.matrix.n());  // in the units of the diagonal
  matrix.for_each_entry([&](std::int64_t row, std::int64_t column, double value) {
    if (column == row - row % 2) diagonal[row / 2] += row % 2 == 0 ? value : std::complex(0.0, value);
    const double units = a.scaling ? a.scaling->columns[column] / a.scaling->columns[row] : 1;
    largest[row / 2] = std::max(largest[row / 2], std::abs(value) * units);
  });
  std::vector<double> real;
  std::vector<double> imaginary;
  for (std::int64_t i = 0; i < a.matrix.n(); ++i) {
    const std::complex<double> size = diagonal[i] != 0.0 ? diagonal[i] : largest[i];
    const std::complex<double> inverse = std::abs(size) >= least_normal_of(matrix.dtype()) ? 1.0 / size : 1;
    real.insert(real.end(), 2, inverse.real());
    imaginary.insert(imaginary.end(), 2, inverse.imag());
  }
  Preconditioner result{
      {to_array(matrix.dtype(), {matrix.rows()}, real), to_array(matrix.dtype(), {matrix.rows()}, imaginary)},
      [](std::span<const Value> arrays, const Value& r) { return arrays[0] * r + arrays[1] * times_i(r); }};
  result.note = note_on_zeros(std::ranges::count(diagonal, 0.0));
  return result;
}

Preconditioner from_own_columns(const Recipe& recipe, const DeviceMatrix& matrix, int threads) {
  const Method method = recipe.method;
  switch (recipe.precond) {
    case Precond::jacobi:
      // For LSQR it is Jacobi on the normal equations.
      return method == Method::lsqr ? scaling(column_norms(matrix), matrix.dtype())
                                    : jacobi(matrix, needs_definite(method));
    case Precond::ic0: return incomplete_cholesky(unpack(matrix), matrix.dtype(), threads);
    case Precond::ilu0: return incomplete_lu(unpack(matrix), matrix.dtype(), threads);
    case Precond::amg: return multigrid(matrix, method, threads);
    default: return {};
  }
}

/// That of the first rank that has one.
std::string first_note(Ranks& ranks, std::string own) {
  const std::vector<std::size_t> lengths = ranks.all_gather(own.size());
  const auto first = static_cast<int>(std::ranges::find_if(lengths, std::identity()) - lengths.begin());
  if (first == ranks.size()) return "";
  ranks.broadcast(own, first);
  return fmt::format("on rank {}, {}", first, own);
}

Preconditioner from_all_columns(const Recipe& recipe, const DeviceMatrix& matrix, int threads,
                                const Share* share) {
  Preconditioner own = from_own_columns(recipe, matrix, threads);
  if (share == nullptr || share->ranks->size() == 1) return own;
  own.note = first_note(*share->ranks, own.note);
  // For MINRES the matrix, and so the correction, may be indefinite.
  if (recipe.precond <= Precond::jacobi || recipe.method == Method::minres) return own;
  return with_coarse_correction(std::move(own), matrix, *share, recipe.method, threads);
}

/// Builds it for the reduced matrix, and takes vectors to and from that matrix's units.
Preconditioner from_reduced(const Recipe& recipe, const Reduced& reduced, bool is_scaled, int threads) {
  Preconditioner made = from_all_columns(recipe, DeviceMatrix(reduced.matrix), threads, reduced.share.get());
  if (!is_scaled) return made;
  made.apply = [inner = made.apply, first = made.arrays.size()](std::span<const Value> arrays,
                                                                const Value& r) {
    return arrays[first + 1] * inner(arrays, arrays[first] * r);
  };
  for (const std::vector<double>* scales : {&reduced.left, &reduced.right})
    made.arrays.push_back(to_array(reduced.matrix.dtype(), {std::ssize(*scales)}, *scales));
  return made;
}

}  // namespace

Value HeldMatrix::times(std::span<const Value> arrays, const Value& x) const {
  return x.with(
      GraphMatrix{pattern, arrays[slots].tensor(), arrays[slots + 1].tensor()}(x.program(), x.tensor()));
}

HeldMatrix Preconditioner::hold(const DeviceMatrix& matrix) {
  arrays.insert(arrays.end(), {matrix.slots, matrix.repeats});
  return {matrix.pattern, arrays.size() - 2};
}

Map Preconditioner::bind(Script& script, const std::function<Tensor(const Array&)>& place) const {
  if (!apply) return {};
  std::vector<Value> values;
  values.reserve(arrays.size());
  for (const Array& array : arrays) values.emplace_back(script, place(array));
  return {script, [values, apply = apply](const Value& r) { return apply(values, r); }};
}

Preconditioner make_preconditioner(const Recipe& recipe, const ScaledMatrix& a, const Options& options) {
  const int threads = options.threads;
  if (recipe.method == Method::direct) return complete_factors(a, options);
  if (recipe.precond == Precond::jacobi && field_for(a.matrix, recipe).is_complex) return complex_jacobi(a);
  if (!a.scaling)
    return from_all_columns(recipe, Access::impl(a.matrix).operand(), threads, share_of(a.matrix));
  const Scaling& scales = *a.scaling;
  const DType dtype = a.matrix.dtype();
  if (recipe.method == Method::lsqr) return diagonal_from(scales.columns, dtype);
  if (recipe.precond == Precond::none) {
    // A row's largest entry stands for its diagonal, which may be missing. Its sum would overrate a long row.
    std::vector<double> sizes(scales.rows.size());
    const std::vector<double> columns = with_ghosts(share_of(a.matrix), scales.columns);
    for_each_entry(packed_of(a.matrix), share_of(a.matrix),
                   [&](std::int64_t row, std::int64_t column, double value) {
                     sizes[row] = std::max(sizes[row], std::abs(value) * (columns[column] / columns[row]));
                   });
    return scaling(std::move(sizes), dtype);
  }
  // Rows that differ only by a contrast are in one unit, and multigrid does best to add them up as they are.
  const Reduced alike = reduce_symmetrically(a);
  if (needs_definite(recipe.method) || scales.spread <= kEvenRange ||
      is_symmetric(unpack(alike.matrix), dtype, alike.share.get()))
    return from_reduced(recipe, alike, scales.scales_columns, threads);
  return from_reduced(recipe, Reduced(a, scales.rows, scales.columns), true, threads);
}

}  // namespace plait::sparse
