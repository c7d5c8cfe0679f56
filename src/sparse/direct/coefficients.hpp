#pragma once

#include <complex>
#include <cstdint>
#include <vector>

#include "sparse/matrix/scaling.hpp"

namespace plait::sparse {

enum class Symmetry : std::uint8_t { none, symmetric, hermitian };

/// The values of a square matrix as a factorisation takes them: in CSR order, and complex if they are.
struct Coefficients {
  /// `values` are those of `a.matrix.to_csr()`.
  Coefficients(const ScaledMatrix& a, const Array& values);
  /// For a real matrix that is well scaled as it is, and that outlives this.
  explicit Coefficients(const HostMatrix& a);

  template <class T = std::complex<double>>
  T at(std::int64_t entry) const {
    if constexpr (std::is_floating_point_v<T>) {
      return numbers[entry];
    } else {
      return is_complex ? T(numbers[2 * entry], numbers[2 * entry + 1]) : T(numbers[entry]);
    }
  }
  /// A magnitude that is quick to find, and right to within the root of 2.
  [[gnu::always_inline]] double size(std::int64_t entry) const {
    return is_complex ? size_of(at(entry)) : std::abs(numbers[entry]);
  }
  static double size_of(std::complex<double> z) { return std::max(std::abs(z.real()), std::abs(z.imag())); }

  /// Whether an entry is its mirror image, to rounding. That is -1 if there is none.
  [[gnu::always_inline]] bool mirrors(Symmetry symmetry, int entry, int mirror) const {
    if (mirror < 0) return false;
    if (!is_complex)
      return std::abs(numbers[entry] - numbers[mirror]) <= tolerance * std::abs(numbers[entry]);
    return gap(symmetry, entry, mirror) <= tolerance * size(entry);
  }
  /// Whether it is so at least to the rounding of its row and its column, as where terms have cancelled.
  bool nearly_mirrors(Symmetry symmetry, int entry, int mirror, int row, int column) const {
    const double size = gap(symmetry, entry, mirror);
    return std::max(size * row_scales[row] * column_scales[column],
                    size * row_scales[column] * column_scales[row]) <= tolerance;
  }
  double gap(Symmetry symmetry, int entry, int mirror) const {
    const std::complex<double> image = mirror < 0 ? 0 : at(mirror);
    return size_of(at(entry) - (symmetry == Symmetry::hermitian ? std::conj(image) : image));
  }

  Array storage;
  const double* numbers;
  bool is_complex = false;
  /// Powers of two that bring the largest entry of each row and column near 1.
  std::vector<double> row_scales;
  std::vector<double> column_scales;
  double tolerance;
};

}  // namespace plait::sparse
