#include "linear_system.hpp"

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "formats/array_file.hpp"
#include "matrix.hpp"

namespace plait::cli {
namespace {

using formats::Numbers;

/// Vectors of `length`, as columns. One vector may also be a row.
Numbers read_vectors(const std::filesystem::path& path, std::string_view what, std::int64_t length,
                     const sparse::Matrix& matrix) {
  Numbers numbers = formats::read_numbers(path);
  const Shape shape = numbers.shape();
  if (length != 1 && shape == Shape{1, length}) {
    numbers.array = numbers.array.reshape(splice(numbers.array.shape(), 0, 1, {}));
  } else if (shape.empty() || shape.size() > 2 || shape[0] != length) {
    fail("{}: {} has the shape {}, but the matrix is {}x{}, so it needs {} rows", path.string(), what, shape,
         matrix.m(), matrix.n(), length);
  }
  return numbers;
}

Array in_float64(const Numbers& numbers, bool is_complex) {
  const std::vector<double> values = to_vector<double>(numbers.array);
  if (numbers.is_complex == is_complex) return Array::from(numbers.array.shape(), values);
  Shape shape = numbers.shape();
  shape.push_back(2);
  Array pairs = Array::zeros(DType::float64, shape);
  for (std::size_t i = 0; i < values.size(); ++i) store(pairs.mutable_data(), 2 * i, values[i]);
  return pairs;
}

Numbers times_ones(const sparse::Matrix& matrix) {
  const Array ones = ones_for(matrix);
  const Array b = Array::uninitialized(DType::float64, splice(ones.shape(), 0, 1, {matrix.m()}));
  matrix.vmult(b, ones);
  return {b, matrix.is_complex()};
}

}  // namespace

LinearSystem::LinearSystem(const Solve& command) : matrix(command.matrix, DType::float64, command.options) {
  const Numbers rhs = command.rhs ? read_vectors(*command.rhs, "the right-hand side", matrix.m(), matrix)
                                  : times_ones(matrix);
  const std::optional<Numbers> guess =
      command.x0 ? std::optional(read_vectors(*command.x0, "the first guess", matrix.n(), matrix))
                 : std::nullopt;
  is_complex_ = matrix.is_complex() || rhs.is_complex || (guess && guess->is_complex);

  b = in_float64(rhs, is_complex_);
  shape_ = splice(b.shape(), 0, 1, {matrix.n()});
  // For a real matrix, the real and imaginary parts are systems of their own.
  if (is_complex_ && !matrix.is_complex())
    b = b.reshape({matrix.m(), element_count(splice(b.shape(), 0, 1, {}))});
  if (!guess) return;
  const Array values = in_float64(*guess, is_complex_);
  if (values.size() != element_count(shape_)) {
    fail("{}: the first guess has the shape {}, and needs a column for each of the right-hand side, {}",
         command.x0->string(), guess->shape(), rhs.shape());
  }
  x0 = values.reshape(splice(b.shape(), 0, 1, {matrix.n()}));
}

Numbers LinearSystem::present(const Array& x) const { return {x.reshape(shape_), is_complex_}; }

}  // namespace plait::cli
