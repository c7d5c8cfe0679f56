#include "sparse/preconditioner.hpp"

#include <fmt/format.h>

namespace plait::sparse {
namespace {

/// Multiplies by the inverse of each of `sizes`, or by 1 where there is none.
Preconditioner scaling(std::vector<double> sizes, DType dtype) {
  const double most =
      dtype == DType::float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  for (double& size : sizes) size = std::abs(1 / size) <= most ? 1 / size : 1;
  return {{to_array(dtype, {std::ssize(sizes)}, sizes)},
          [](std::span<const Value> arrays, const Value& r) { return arrays[0] * r; }};
}

Preconditioner jacobi(const Packed& a, bool definite) {
  std::vector<double> diagonal(a.rows());
  std::vector<double> largest(a.rows());
  a.for_each_entry([&](std::int64_t row, std::int64_t column, double value) {
    if (row == column) diagonal[row] = definite ? std::abs(value) : value;
    largest[row] = std::max(largest[row], std::abs(value));
  });
  const auto zeros = std::ranges::count(diagonal, 0);
  for (std::int64_t row = 0; row < a.rows(); ++row)
    diagonal[row] = diagonal[row] != 0 ? diagonal[row] : largest[row];
  Preconditioner result = scaling(std::move(diagonal), a.dtype());
  if (zeros > 0) result.note = fmt::format("{} zeros on the diagonal were replaced", zeros);
  return result;
}

/// Jacobi on the normal equations.
Preconditioner unit_columns(const Packed& a) {
  std::vector<long double> squares(a.cols());
  a.for_each_entry([&](std::int64_t /*row*/, std::int64_t column, long double value) {
    squares[column] += value * value;
  });
  std::vector<double> norms(a.cols());
  std::ranges::transform(squares, norms.begin(),
                         [](long double sum) { return static_cast<double>(std::sqrt(sum)); });
  return scaling(std::move(norms), a.dtype());
}

Preconditioner from_own_columns(const Recipe& recipe, const Operand& matrix, int threads) {
  const Method method = recipe.method;
  switch (recipe.precond) {
    case Precond::jacobi:
      return method == Method::lsqr ? unit_columns(matrix) : jacobi(matrix, needs_definite(method));
    case Precond::ic0: return incomplete_cholesky(unpack(matrix), matrix.dtype());
    case Precond::ilu0: return incomplete_lu(unpack(matrix), matrix.dtype());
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

}  // namespace

Value Held::times(std::span<const Value> arrays, const Value& x) const {
  return x.with(Placed{pattern, arrays[slots].tensor(), arrays[slots + 1].tensor()}(x.program(), x.tensor()));
}

Held Preconditioner::hold(const Operand& matrix) {
  arrays.insert(arrays.end(), {matrix.slots, matrix.repeats});
  return {matrix.pattern, arrays.size() - 2};
}

Map Preconditioner::bind(Script& script, const std::function<Tensor(const Array&)>& place) const {
  if (!apply) return {};
  std::vector<Value> values;
  values.reserve(arrays.size());
  for (const Array& array : arrays) values.emplace_back(script, place(array));
  return Map([&script, values, apply = apply](Program& /*the script's*/, const Tensor& r) {
    return apply(values, {script, r}).tensor();
  });
}

Preconditioner make_preconditioner(const Recipe& recipe, const Operand& matrix, int threads,
                                   const Share* share) {
  Preconditioner own = from_own_columns(recipe, matrix, threads);
  if (share == nullptr || share->ranks->size() == 1) return own;
  own.note = first_note(*share->ranks, own.note);
  // For MINRES the matrix, and so the correction, may be indefinite.
  if (recipe.precond <= Precond::jacobi || recipe.method == Method::minres) return own;
  return with_coarse_correction(std::move(own), matrix, *share, recipe.method, threads);
}

}  // namespace plait::sparse
