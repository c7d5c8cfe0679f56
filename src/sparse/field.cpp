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

Value Field::at(const Value& array, std::int64_t k) const {
  return is_complex ? array.with(array.tensor().slice(0, 2 * k, 2 * k + 2)) : array[k];
}

Value Field::element(const Value& row, std::int64_t j) const {
  return is_complex ? row.with(row.tensor().slice(1, 2 * j, 2 * j + 2)) : row[j];
}

Value Field::head(const Value& row, std::int64_t count) const {
  return is_complex ? row.with(row.tensor().slice(1, 0, 2 * count)) : row.head(count);
}

}  // namespace plait::sparse
