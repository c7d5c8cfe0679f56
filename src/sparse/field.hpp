// Real or complex arithmetic on the real vectors of a solver's program. A complex vector has each real part
// before its imaginary part.
#pragma once

#include "sparse/algebra.hpp"

namespace plait::sparse {

/// i times a complex vector.
Value times_i(const Value& vector);

/// Gives both parts of each element of a complex vector the larger of the two.
Value greater_parts(const Value& vector);

/// A real scalar, or a complex one as a vector of its two parts.
struct Number {
  bool is_complex() const { return !parts.tensor().shape().empty(); }

  Value parts;
};

Value operator*(const Number& factor, const Value& vector);
inline Number operator*(const Number& a, const Number& b) { return {a * b.parts}; }
/// a / b, or 0 if that is not finite.
Number ratio(const Number& a, const Number& b);
inline Value square_of(const Number& a) {
  return a.is_complex() ? own_dot(a.parts, a.parts) : a.parts * a.parts;
}
inline Value magnitude_of(const Number& a) { return a.is_complex() ? sqrt(square_of(a)) : abs(a.parts); }

/// A small complex matrix is held as its real equivalent, in which each element is a 2x2 block.
struct Field {
  std::int64_t parts() const { return is_complex ? 2 : 1; }

  Number number(const Value& real) const;
  /// Over this rank's elements alone. It conjugates `a`.
  Value own_dot(const Value& a, const Value& b) const;

  /// The rows of the real vectors whose span is that of `vector`: itself, and i times it. For a Number's
  /// parts, they are the block of its conjugate.
  Value span_of(const Value& vector) const;
  /// Row `k` of an identity matrix of the type of `like`, where `k` is an int64 scalar. It has `width` real
  /// numbers.
  Value unit_row(const Value& like, std::int64_t width, const Value& k) const;
  /// Writes row `k` of a Variable in place.
  void set_row(const Value& matrix, const Value& k, const Value& row) const;
  /// The first element of a row.
  static Number first_number(const Value& row) { return {row.transposed(0, -1)[0]}; }
  Value conjugate(const Value& element) const { return is_complex ? element.transposed() : element; }
  /// An element, or a Number's parts, times a row.
  Value times(const Value& factor, const Value& row) const {
    return is_complex ? matmul(factor, row) : factor * row;
  }

  bool is_complex = false;
};

}  // namespace plait::sparse
