#include "sparse/preconditioners/preconditioners.hpp"

#include <fmt/format.h>

#include <complex>

#include "sparse/matrix/matrix.hpp"
#include "sparse/matrix/padded_rows.hpp"

namespace plait::sparse {
namespace {

ApproximateInverse diagonal_from(const std::vector<double>& factors, DType dtype) {
  return {{to_array(dtype, {std::ssize(factors)}, factors)},
          [](std::span<const Value> arrays, const Value& r) { return arrays[0] * r; }};
}

/// Multiplies by the inverse of each of `sizes`, or by 1 where there is none.
ApproximateInverse scaling(std::vector<double> sizes, DType dtype) {
  const double most =
      dtype == DType::float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  for (double& size : sizes) size = std::abs(1 / size) <= most ? 1 / size : 1;
  return diagonal_from(sizes, dtype);
}

std::string note_on_zeros(std::int64_t zeros) {
  return zeros > 0 ? fmt::format("{} zeros on the diagonal were replaced", zeros) : "";
}

ApproximateInverse jacobi(const Packed& a, bool definite, const Workers& workers) {
  std::vector<double> diagonal = diagonal_of(a, workers);
  const auto zeros = std::ranges::count(diagonal, 0);
  for (double& entry : diagonal) entry = definite ? std::abs(entry) : entry;
  if (zeros > 0) {
    for_each_row(a, nullptr, workers, [&](const PaddedRow& row) {
      double& entry = diagonal[row.index];
      if (entry == 0)
        row.for_each([&](auto /*column*/, double value) { entry = std::max(entry, std::abs(value)); });
    });
  }
  ApproximateInverse result = scaling(std::move(diagonal), a.dtype());
  result.note = note_on_zeros(zeros);
  return result;
}

/// The diagonal of the real equivalent has only the real parts.
ApproximateInverse complex_jacobi(const ScaledMatrix& a) {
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
  ApproximateInverse result{
      {to_array(matrix.dtype(), {matrix.rows()}, real), to_array(matrix.dtype(), {matrix.rows()}, imaginary)},
      [](std::span<const Value> arrays, const Value& r) { return arrays[0] * r + arrays[1] * times_i(r); }};
  result.note = note_on_zeros(std::ranges::count(diagonal, 0.0));
  return result;
}

/// Otherwise some entry swamps the diagonal of its row or its column, where those have one sign.
bool has_one_unit_in_each_field(const Matrix& matrix) {
  const Workers workers = workers_of(matrix);
  const std::vector<double> diagonal = with_ghosts(share_of(matrix), diagonal_of(packed_of(matrix), workers));
  return !any_entry(packed_of(matrix), share_of(matrix), workers, [&](auto row, auto column, double value) {
    const double least = std::min(std::abs(diagonal[row]), std::abs(diagonal[column]));
    return least > 0 && std::abs(value) > kEvenRange * least && (diagonal[row] > 0) == (diagonal[column] > 0);
  });
}

/// That of the first rank that has one.
std::string first_note(Ranks& ranks, std::string own) {
  const std::vector<std::size_t> lengths = ranks.all_gather(own.size());
  const auto first = static_cast<int>(std::ranges::find_if(lengths, std::identity()) - lengths.begin());
  if (first == ranks.size()) return "";
  ranks.broadcast(own, first);
  return fmt::format("on rank {}, {}", first, own);
}

/// Builds one of the recipe's kind for a reduced matrix.
class Builder {
 public:
  Builder(const Recipe& recipe, const Settings& settings, const ApproximateInverse* earlier)
      : recipe_(&recipe), settings_(&settings), earlier_(earlier) {}

  /// The matrix's unknowns are the caller's over `units`, unless those are empty.
  ApproximateInverse build(const DeviceMatrix& matrix, const Share* share,
                           std::span<const double> units = {}) const {
    if (recipe_->precond >= Precond::amg) return from_whole_rows(matrix, share, units);
    ApproximateInverse own = from_own_columns(matrix);
    if (share != nullptr && share->ranks->size() > 1) own.note = first_note(*share->ranks, own.note);
    return own;
  }

  /// It takes vectors to and from that matrix's units.
  ApproximateInverse build(const Reduced& reduced) const {
    ApproximateInverse inner = build(DeviceMatrix(reduced.matrix), reduced.share.get(), reduced.right);
    if (reduced.left.empty()) return inner;
    ApproximateInverse made{.form = inner.form, .note = inner.note};
    const auto hold = [&](const std::vector<double>& scales) {
      return made.hold(store_diagonal(scales, reduced.matrix.dtype()));
    };
    made.apply = [left = hold(reduced.left), middle = made.hold(inner), right = hold(reduced.right)](
                     std::span<const Value> arrays, const Value& r) {
      return right.times(arrays, middle(arrays, left.times(arrays, r)));
    };
    return made;
  }

 private:
  ApproximateInverse from_own_columns(const DeviceMatrix& matrix) const {
    const int threads = settings_->options.threads;
    switch (recipe_->precond) {
      case Precond::jacobi:
        // For LSQR it is Jacobi on the normal equations.
        return recipe_->method == Method::lsqr ? scaling(column_norms(matrix), matrix.dtype())
                                               : jacobi(matrix, needs_definite(recipe_->method),
                                                        workers_for_pass(matrix.pattern->entries, threads));
      case Precond::ic0: return incomplete_cholesky(unpack(matrix), matrix.dtype(), threads);
      case Precond::ilu0: return incomplete_lu(unpack(matrix), matrix.dtype(), threads);
      default: return {};
    }
  }

  ApproximateInverse from_whole_rows(const DeviceMatrix& matrix, const Share* share,
                                     std::span<const double> units) const {
    const Workers workers(settings_->options.threads);
    const Method method = recipe_->method;
    const bool is_block = recipe_->precond == Precond::schur;
    // CG makes up for a cycle that is not quite linear, and GMRES would not.
    const bool may_round =
        recipe_->may_round && (method == Method::cg || (is_block && method != Method::gmres));
    MultigridOptions options{
        matrix.dtype(),
        needs_definite(method) ||
            (recipe_->is_symmetric && is_block ? *recipe_->is_symmetric : is_symmetric(matrix, share)),
        may_round, settings_->options.max_memory, *settings_->modes};
    for (std::size_t at = 0; !units.empty() && at < options.modes.values.size(); ++at)
      options.modes.values[at] /= units[at / options.modes.count];
    const Distribution unknowns(ranks_of(share), matrix.rows());
    HostMatrix rows = whole_rows(matrix, share, workers);
    if (is_block)
      return block_preconditioner(std::move(rows), unknowns, std::move(options), needs_definite(method),
                                  workers);
    if (share == nullptr) options.operand = &matrix;
    if (earlier_ != nullptr) options.earlier = earlier_->form;
    return multigrid(std::move(rows), unknowns, std::move(options), workers);
  }

  const Recipe* recipe_;
  const Settings* settings_;
  const ApproximateInverse* earlier_;
};

}  // namespace

ApproximateInverse make_preconditioner(const Recipe& recipe, const ScaledMatrix& a, const Settings& settings,
                                       const ApproximateInverse* earlier) {
  if (settings.preconditioner) return Access::inverse(*settings.preconditioner);
  if (recipe.method == Method::direct) return complete_factors(a, settings.options);
  if (recipe.precond == Precond::jacobi && field_for(a.matrix, recipe).is_complex) return complex_jacobi(a);
  const Builder builder(recipe, settings, earlier);
  if (!a.scaling) return builder.build(Access::impl(a.matrix).operand(), share_of(a.matrix));
  const Scaling& scales = *a.scaling;
  const DType dtype = a.matrix.dtype();
  if (recipe.method == Method::lsqr) return diagonal_from(scales.columns, dtype);
  if (recipe.precond == Precond::none) {
    // A row's largest entry stands for its diagonal, which may be missing. Its sum would overrate a long row.
    std::vector<double> sizes(scales.rows.size());
    const std::vector<double> columns = with_ghosts(share_of(a.matrix), scales.columns);
    for_each_row(packed_of(a.matrix), share_of(a.matrix), workers_of(a.matrix), [&](const PaddedRow& row) {
      row.for_each([&, i = row.index](std::int32_t column, double value) {
        sizes[i] = std::max(sizes[i], std::abs(value) * (columns[column] / columns[i]));
      });
    });
    return scaling(std::move(sizes), dtype);
  }
  // Each field may have its own unit. Scaling within one would only hide its constants from multigrid.
  if (recipe.precond == Precond::schur && has_one_unit_in_each_field(a.matrix))
    return builder.build(Reduced(a, {}, {}));
  // Rows that differ only by a contrast are in one unit, and multigrid does best to add them up as they are.
  const Reduced alike = reduce_symmetrically(a);
  if (needs_definite(recipe.method) || scales.spread <= kEvenRange ||
      is_symmetric(alike.matrix, alike.share.get()))
    return builder.build(alike);
  return builder.build(Reduced(a, scales.rows, scales.columns));
}

}  // namespace plait::sparse
