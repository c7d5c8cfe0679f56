#include "sparse/direct/coefficients.hpp"

#include "sparse/matrix/matrix.hpp"

namespace plait::sparse {

Coefficients::Coefficients(const ScaledMatrix& a, const Array& values)
    : storage(values.dtype() == DType::float64 ? values
                                               : Array::from(values.shape(), to_vector<double>(values))),
      numbers(storage.values<double>().data()),
      is_complex(a.matrix.is_complex()),
      row_scales(a.matrix.m()),
      column_scales(a.matrix.n(), 1),
      tolerance(symmetry_tolerance(a.matrix.dtype())) {
  const std::int64_t parts = Access::impl(a.matrix).parts();
  // With no Scaling, all rows are of about one size.
  if (!a.scaling && a.matrix.m() > 0) {
    const long double typical = norm_of(values) / std::sqrt(static_cast<long double>(a.matrix.m()));
    std::ranges::fill(row_scales, inverse_power_of_two(static_cast<double>(typical)));
  }
  for (std::int64_t i = 0; a.scaling && i < a.matrix.n(); ++i) {
    row_scales[i] = power_of_two_below(a.scaling->rows[parts * i]);
    column_scales[i] = power_of_two_below(a.scaling->columns[parts * i]);
  }
}

Coefficients::Coefficients(const HostMatrix& a)
    : numbers(a.values.data()),
      row_scales(a.rows(), 1),
      column_scales(a.cols, 1),
      tolerance(symmetry_tolerance(DType::float64)) {}

}  // namespace plait::sparse
