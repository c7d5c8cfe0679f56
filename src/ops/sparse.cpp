#include "ops/sparse.hpp"

#include "base/fail.hpp"
#include "ops/tables.hpp"
#include "ops/triangular.hpp"

namespace plait::ops {
namespace {

/// The elements of a view of rank 1.
template <class T>
class Elements {
 public:
  explicit Elements(const HostView& view)
      : data_(view.data), offset_(view.layout->offset), stride_(view.layout->strides[0]) {}

  T operator[](std::int64_t i) const { return load<T>(data_, offset_ + i * stride_); }
  void set(std::int64_t i, T value) const { store(data_, offset_ + i * stride_, value); }

 private:
  std::byte* data_;
  std::int64_t offset_;
  std::int64_t stride_;
};

void expect_vector(std::string_view op, std::string_view what, const Type& operand, std::int64_t length) {
  expect_wide_float(op, operand);
  if (operand.shape != Shape{length})
    fail("{} needs {} of shape [{}], not {}", op, what, length, operand.shape);
}

}  // namespace

std::vector<Type> SparseProduct::infer(Types operands) const {
  expect_operands(name(), operands, kOperands);
  expect_vector(name(), "slots", operands[0], pattern_->slot_count());
  expect_same_dtype(name(), operands.first(2));
  if (operands[2] != Type{DType::int32, {std::ssize(pattern_->slices)}})
    fail("{} needs an int32 repeat for each of its {} slices", name(), pattern_->slices.size());
  Type result = operands[1];
  if (result.shape.empty() || result.shape.size() > 2 || result.shape[0] != pattern_->cols) {
    fail("a {0}x{1} matrix multiplies the shapes [{1}] and [{1}, k], not {2}", pattern_->rows, pattern_->cols,
         result.shape);
  }
  result.shape[0] = pattern_->rows;
  return {result};
}

double SparseProduct::flops(Types operands) const {
  const Shape& x = operands[1].shape;
  return 2 * static_cast<double>(pattern_->entries) * static_cast<double>(x.size() > 1 ? x[1] : 1);
}

double SparseProduct::element(const SlicedPattern::Rows& rows, Views operands, std::int64_t row,
                              std::int64_t k) {
  return visit_wide_float(operands[0].dtype, [&]<class T>() {
    const Elements<T> slots(operands[0]);
    const ir::Layout& x = *operands[1].layout;
    const std::int64_t first = x.offset + (k > 0 ? k * x.strides[1] : 0);
    double sum = 0;
    rows.for_each(row, [&](std::int64_t column, std::int64_t slot) {
      sum += static_cast<double>(slots[slot]) * load<T>(operands[1].data, first + column * x.strides[0]);
    });
    return sum;
  });
}

void SparseProduct::evaluate(Views operands, Views results) const {
  const Shape& shape = results[0].layout->shape;
  const std::int64_t width = shape.size() > 1 ? shape[1] : 1;
  visit_wide_float(operands[0].dtype, [&]<class T>() {
    for (std::int64_t block = 0, row = 0; block < pattern_->block_count(); ++block) {
      const SlicedPattern::Rows rows(*pattern_, block);
      for (const std::int64_t end = row + pattern_->rows_in(block); row < end; ++row) {
        for (std::int64_t k = 0; k < width; ++k)
          put<T>(results[0], {row, k}, element(rows, operands, row, k));
      }
    }
  });
}

Fields BlockPattern::fields() const {
  return {{"height", height},
          {"width", width},
          {"cols", cols},
          {"starts", bytes_table(starts)},
          {"columns", bytes_table(columns)}};
}

std::vector<Type> BlockProduct::infer(Types operands) const {
  expect_operands(name(), operands, 2);
  expect_vector(name(), "values", operands[0], pattern_->value_count());
  expect_vector(name(), "a vector", operands[1], pattern_->cols * pattern_->width);
  expect_same_dtype(name(), operands);
  return {{operands[0].dtype, {pattern_->rows() * pattern_->height}}};
}

void BlockProduct::evaluate(Views operands, Views results) const {
  const BlockPattern& a = *pattern_;
  visit_wide_float(operands[0].dtype, [&]<class T>() {
    const Elements<T> values(operands[0]);
    const Elements<T> x(operands[1]);
    for (std::int64_t row = 0; row < a.rows() * a.height; ++row) {
      double sum = 0;
      for (std::int64_t at = a.starts[row / a.height]; at < a.starts[row / a.height + 1]; ++at) {
        for (int j = 0; j < a.width; ++j) {
          sum += static_cast<double>(values[(at * a.width + j) * a.height + row % a.height]) *
                 x[std::int64_t{a.columns[at]} * a.width + j];
        }
      }
      Elements<T>(results[0]).set(row, static_cast<T>(sum));
    }
  });
}

Fields TriangularSolve::Tables::fields() const {
  return {{"unknowns", pattern->unknowns},
          {"supernodes", bytes_table(pattern->supernodes)},
          {"indices", bytes_table(pattern->indices)},
          {"tasks", bytes_table(pattern->tasks)},
          {"levels", bytes_table(pattern->levels)},
          {"imports", bytes_table(pattern->imports)}};
}

std::vector<Type> TriangularSolve::infer(Types operands) const {
  expect_operands(name(), operands, 2);
  expect_vector(name(), "values", operands[0], pattern()->value_count);
  expect_vector(name(), "a right-hand side", operands[1], pattern()->unknowns);
  expect_same_dtype(name(), operands);
  return {operands[1]};
}

void TriangularSolve::evaluate(Views operands, Views results) const {
  visit_wide_float(operands[0].dtype, [&]<class T>() {
    const Elements<T> values(operands[0]);
    const Elements<T> b(operands[1]);
    const Elements<T> x(results[0]);
    for (std::int64_t i = 0; i < pattern()->unknowns; ++i) x.set(i, b[i]);
    pattern()->for_each_entry(is_transposed_, [&](std::int64_t row, std::int64_t column, std::int64_t at) {
      if (is_transposed_) std::swap(row, column);
      x.set(row, x[row] - values[at] * x[column]);
    });
  });
}

}  // namespace plait::ops
