#include "sparse/field.hpp"

namespace plait::sparse {
namespace {

Value part(const Value& vector, std::int64_t index) {
  return vector.with(vector.tensor().reshape({-1, 2}).slice(1, index, index + 1));
}

Value from_parts(const Value& real, const Value& imaginary) {
  return real.with(
      concat({real.tensor().reshape({-1, 1}), imaginary.tensor().reshape({-1, 1})}, 1).flatten());
}

/// The rows of the real equivalent that row `k` of a matrix is.
Value real_rows(const Value& k, bool is_complex) {
  return is_complex ? 2 * k + k.with(k.script().graph().arange(2)) : k;
}

}  // namespace

Value times_i(const Value& vector) { return from_parts(-part(vector, 1), part(vector, 0)); }

Value greater_parts(const Value& vector) {
  const Value greater = max(part(vector, 0), part(vector, 1));
  return from_parts(greater, greater);
}

Value operator*(const Number& factor, const Value& vector) {
  if (!factor.is_complex()) return factor.parts * vector;
  return factor.parts[0] * vector + factor.parts[1] * times_i(vector);
}

Number ratio(const Number& a, const Number& b) {
  if (!a.is_complex()) return {ratio(a.parts, b.parts)};
  const Value size = max(abs(b.parts[0]), abs(b.parts[1]));  // whose square may be out of range
  const Number conjugate{from_parts(b.parts[0], -b.parts[1]) / size};
  return {ratio(conjugate * a.parts, size * square_of(conjugate))};
}

Number Field::number(const Value& real) const {
  return {is_complex ? from_parts(real, real.number(0)) : real};
}

Value Field::own_dot(const Value& a, const Value& b) const {
  if (!is_complex) return sparse::own_dot(a, b);
  return from_parts(sparse::own_dot(a, b), sparse::own_dot(times_i(a), b));
}

Value Field::span_of(const Value& vector) const {
  if (!is_complex) return vector;
  return vector.with(
      concat({vector.tensor().reshape({1, -1}), times_i(vector).tensor().reshape({1, -1})}, 0));
}

Value Field::unit_row(const Value& like, std::int64_t width, const Value& k) const {
  const Value columns = k.with(k.script().graph().arange(width));
  const Value rows = real_rows(k, is_complex);
  return k.with(cast(
      k.program(), equal(k.program(), columns.tensor(), (is_complex ? rows.reshape({2, 1}) : rows).tensor()),
      like.dtype()));
}

void Field::set_row(const Value& matrix, const Value& k, const Value& row) const {
  matrix.assign(matrix.with(scatter(k.program(), matrix, real_rows(k, is_complex), row.tensor())));
}

}  // namespace plait::sparse
