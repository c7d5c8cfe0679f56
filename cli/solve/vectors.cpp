#include "cli/solve/vectors.hpp"

#include <functional>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "cli/common/subjects.hpp"
#include "formats/array_file.hpp"

namespace plait::cli {
namespace {

using formats::Numbers;

Array in_float64(const Numbers& numbers, bool is_complex) {
  const std::vector<double> values = to_vector<double>(numbers.array);
  if (numbers.is_complex == is_complex) return Array::from(numbers.array.shape(), values);
  Shape shape = numbers.shape();
  shape.push_back(2);
  Array pairs = Array::zeros(DType::float64, shape);
  for (std::size_t i = 0; i < values.size(); ++i) store(pairs.mutable_data(), 2 * i, values[i]);
  return pairs;
}

Shape row_of(const Array& array) { return splice(array.shape(), 0, 1, {}); }

Array some_rows(const Array& array, std::int64_t first, std::int64_t count) {
  const std::size_t row_bytes = element_count(row_of(array)) * size_of(array.dtype());
  return Array::borrow(array.dtype(), splice(array.shape(), 0, 1, {count}),
                       static_cast<const std::byte*>(array.data()) + first * row_bytes, array.owner());
}

Array times_ones(const sparse::Matrix& matrix) {
  const Array x = ones(matrix.n(), matrix.is_complex());
  Array b = Array::uninitialized(DType::float64, splice(x.shape(), 0, 1, {matrix.m()}));
  matrix.vmult(b, x);
  return b;
}

}  // namespace

/// What the vectors need of the matrix.
struct Vectors::MatrixFacts {
  std::int64_t rows;
  std::int64_t cols;
  bool is_complex;
  std::function<Array()> times_ones;
  /// The first and the number of this rank's rows.
  std::optional<std::pair<std::int64_t, std::int64_t>> share{};

  /// Reads vectors of `length`, as columns. One vector may also be a row.
  Numbers read(const std::filesystem::path& path, std::string_view what, std::int64_t length) const {
    Numbers numbers = formats::read_numbers(path);
    const Shape shape = numbers.shape();
    if (length != 1 && shape == Shape{1, length}) {
      numbers.array = numbers.array.reshape(row_of(numbers.array));
    } else if (shape.empty() || shape.size() > 2 || shape[0] != length) {
      fail("{}: {} has the shape {}, but the matrix is {}x{}, so it needs {} rows", path.string(), what,
           shape, rows, cols, length);
    }
    if (share) numbers.array = some_rows(numbers.array, share->first, share->second);
    return numbers;
  }

  std::optional<Array> read_modes(const OptionalPath& path, std::string_view what) const {
    if (!path) return std::nullopt;
    const Numbers modes = read(*path, what, cols);
    if (modes.is_complex && !is_complex)
      fail("{}: {} is complex, but the matrix is real", path->string(), what);
    return in_float64(modes, is_complex);
  }

  std::optional<Array> read_coordinates(const OptionalPath& path) const {
    if (!path) return std::nullopt;
    const Numbers points = formats::read_numbers(*path);
    const Shape shape = points.shape();
    if (points.is_complex || shape.size() != 2 || shape[1] < 2 || shape[1] > 3 ||
        points.array.size() != cols) {
      fail(
          "{}: the coordinates need a real number for each of the {} unknowns, in 2 or 3 columns, but have the shape {}",
          path->string(), cols, shape);
    }
    const auto [first, count] = share.value_or(std::pair(0, cols));
    return some_rows(in_float64(points, false), first / shape[1],
                     (first + count) / shape[1] - first / shape[1]);
  }
};

Vectors::Vectors(const Solve& command, const sparse::Matrix& matrix)
    : Vectors(command,
              MatrixFacts{matrix.m(), matrix.n(), matrix.is_complex(), [&] { return times_ones(matrix); }}) {}

Vectors::Vectors(const Solve& command, const cluster::Matrix& matrix)
    : Vectors(command,
              MatrixFacts{matrix.m(), matrix.m(), matrix.is_complex(),
                          [&] { return matrix.multiply(ones(matrix.row_count(), matrix.is_complex())); },
                          std::pair(matrix.first_row(), matrix.row_count())}) {}

Vectors::Vectors(const Solve& command, const MatrixFacts& matrix) : how(command.how) {
  how.coordinates = matrix.read_coordinates(command.coordinates);
  how.near_null_space = matrix.read_modes(command.near_null_space, "the near-null space");
  how.null_space = matrix.read_modes(command.null_space, "the null space");

  const Numbers rhs = command.rhs ? matrix.read(*command.rhs, "the right-hand side", matrix.rows)
                                  : Numbers{matrix.times_ones(), matrix.is_complex};
  const std::optional<Numbers> guess =
      command.x0 ? std::optional(matrix.read(*command.x0, "the first guess", matrix.cols)) : std::nullopt;
  is_complex_ = matrix.is_complex || rhs.is_complex || (guess && guess->is_complex);

  b = in_float64(rhs, is_complex_);
  row_ = row_of(b);
  // For a real matrix, the real and imaginary parts are systems of their own.
  if (is_complex_ && !matrix.is_complex) b = b.reshape({b.shape()[0], element_count(row_)});
  if (!guess) return;
  const Array values = in_float64(*guess, is_complex_);
  if (element_count(row_of(values)) != element_count(row_)) {
    fail("{}: the first guess has the shape {}, and needs a column for each of the right-hand side, {}",
         command.x0->string(), splice(guess->shape(), 0, 1, {matrix.cols}),
         splice(rhs.shape(), 0, 1, {matrix.rows}));
  }
  x0 = values.reshape(splice(b.shape(), 0, 1, {values.shape()[0]}));
}

Numbers Vectors::present(const Array& x) const {
  return {x.reshape(splice(row_, 0, 0, {x.shape()[0]})), is_complex_};
}

}  // namespace plait::cli
