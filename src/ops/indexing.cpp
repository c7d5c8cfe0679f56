#include "ops/indexing.hpp"

#include <vector>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "ops/movement.hpp"

namespace plait::ops {
namespace {

/// Writes to `order`, whose entries are `stride` apart, the `count` first of `length` positions by
/// `precedes`. The entries are a heap until the end, with the last of them on top, so that nothing is
/// allocated.
template <class Precedes>
void select(std::int64_t length, std::int64_t count, std::int64_t* order, std::int64_t stride,
            const Precedes& precedes) {
  const auto at = [&](std::int64_t place) -> std::int64_t& { return order[place * stride]; };
  const auto sink = [&](std::int64_t position, std::int64_t place, std::int64_t size) {
    for (std::int64_t child = 2 * place + 1; child < size; place = child, child = 2 * place + 1) {
      if (child + 1 < size && precedes(at(child), at(child + 1))) ++child;
      if (!precedes(position, at(child))) break;
      at(place) = at(child);
    }
    at(place) = position;
  };
  for (std::int64_t place = count - 1; place >= 0; --place) sink(place, place, count);
  for (std::int64_t position = count; position < length; ++position) {
    if (precedes(position, at(0))) sink(position, 0, count);
  }
  for (std::int64_t size = count - 1; size > 0; --size) sink(std::exchange(at(size), at(0)), 0, size);
}

}  // namespace

std::vector<Type> Scan::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  if (kind_ != Reduce::Kind::sum && kind_ != Reduce::Kind::product) fail("a scan must add or multiply");
  if (operands[0].dtype == DType::boolean) fail("{} does not take bool", name());
  normalize_axis(axis_, operands[0].shape.size());
  return {operands[0]};
}

double Scan::flops(Types operands) const { return static_cast<double>(element_count(operands[0].shape)); }

void Scan::evaluate(Views operands, Views results) const {
  const Shape& shape = results[0].layout->shape;
  const bool adds = kind_ == Reduce::Kind::sum;
  visit_dtype(results[0].dtype, [&]<class T>() {
    for_each_line(shape, axis_, [&](Index index) {
      for (Accumulator<T> total = adds ? 0 : 1; index[axis_] < shape[axis_]; ++index[axis_]) {
        const auto element = convert<Accumulator<T>>(get<T>(operands[0], index));
        total = adds ? total + element : total * element;
        put<T>(results[0], index, total);
      }
    });
  });
}

std::vector<Type> Sort::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  Shape shape = operands[0].shape;
  std::int64_t& extent = shape[normalize_axis(axis_, shape.size())];
  if (count_ < 0 || count_ > extent) fail("cannot take {} elements from axis {} of {}", count_, axis_, shape);
  extent = count_;
  return {{DType::int64, shape}};
}

Reach Sort::reach(Types operands, std::size_t /*operand*/, int axis) const {
  if (axis != axis_) return Reach::aligned(axis);
  // The sort is stable, so what is padded with the last of all values stays at the end.
  const DType dtype = operands[0].dtype;
  if (descending_) return Reach::padded(Reduce::identity(Reduce::Kind::max, dtype));
  return Reach::padded(is_float(dtype) ? NAN : HUGE_VAL);
}

void Sort::evaluate(Views operands, Views results) const {
  if (count_ == 0) return;
  const ir::Layout& from = *operands[0].layout;
  const ir::Layout& into = *results[0].layout;
  visit_dtype(operands[0].dtype, [&]<class T>() {
    for_each_line(into.shape, axis_, [&](const Index& index) {
      const std::int64_t start = from.at(index);
      const auto precedes = [&](std::int64_t i, std::int64_t j) {
        const T low = load<T>(operands[0].data, start + (descending_ ? j : i) * from.strides[axis_]);
        const T high = load<T>(operands[0].data, start + (descending_ ? i : j) * from.strides[axis_]);
        if (low < high || high < low) return low < high;
        return is_nan(low) == is_nan(high) ? i < j : is_nan(high);
      };
      select(from.shape[axis_], count_, reinterpret_cast<std::int64_t*>(results[0].data) + into.at(index),
             into.strides[axis_], precedes);
    });
  });
}

std::vector<Type> SortValues::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  normalize_axis(axis_, operands[0].shape.size());
  if (size_of(operands[0].dtype) < 4) fail("{} does not take {}", name(), operands[0].dtype);
  return {operands[0]};
}

void SortValues::evaluate(Views operands, Views results) const {
  const ir::Layout dense = ir::Layout::row_major(results[0].layout->shape);
  std::vector<std::int64_t> positions(dense.size());
  const HostView order{DType::int64, reinterpret_cast<std::byte*>(positions.data()), &dense};
  Sort(axis_, dense.shape[axis_], descending_).evaluate(operands, std::array{order});
  Gather(axis_).evaluate(std::array{operands[0], order}, results);
}

void SortValues::decompose(const Primitives& p, std::span<ir::Object* const> operands) const {
  ir::Object& x = *operands[0];
  ir::Object& order = p.apply(std::make_shared<Sort>(axis_, x.shape()[axis_], descending_), {&x});
  p.apply(std::make_shared<Gather>(axis_), {&p.view(x, x.layout()), &order});
}

Fields Scatter::fields() const {
  if (!combine_) return {};
  return {{"combine", *combine_}};
}

std::vector<Type> Scatter::infer(Types operands) const {
  expect_operands(name(), operands, 3);
  const Type& matrix = operands[0];
  const Type& indices = operands[1];
  const Type& rows = operands[2];
  if (matrix.shape.size() != 2 || indices.dtype != DType::int64 || indices.shape.size() != 1 ||
      rows.shape != Shape{indices.shape[0], matrix.shape[1]}) {
    fail("scatter needs [m, n], int64 [k] and [k, n], not {}, {} {} and {}", matrix.shape, indices.dtype,
         indices.shape, rows.shape);
  }
  expect_same_dtype(name(), std::array{matrix, rows});
  if (combine_) result_dtype(*combine_, std::array{matrix.dtype, rows.dtype});
  return {matrix};
}

void Scatter::evaluate(Views operands, Views results) const {
  const HostView& rows = operands[2];
  const HostView& result = results[0];
  if (operands[0].data != result.data || *operands[0].layout != *result.layout) copy(operands[0], result);

  const auto bytes = static_cast<std::int64_t>(size_of(result.dtype));
  const std::int64_t length = result.layout->shape[1];
  const ElementLoop merge = combine_ ? element_loop(*combine_, result.dtype, result.dtype) : nullptr;
  const ir::Layout& indices = *operands[1].layout;
  for (std::int64_t i = 0; i < rows.layout->shape[0]; ++i) {
    const auto index = load<std::int64_t>(operands[1].data, indices.offset + i * indices.strides[0]);
    const std::int64_t row = position("scatter", index, result.layout->shape[0]);
    const std::byte* from = rows.data + (rows.layout->offset + i * rows.layout->strides[0]) * bytes;
    std::byte* into = result.data + (result.layout->offset + row * result.layout->strides[0]) * bytes;
    if (merge == nullptr) {
      copy_line(bytes, from, rows.layout->strides[1], into, result.layout->strides[1], length);
      continue;
    }
    for (std::int64_t j = 0; j < length; ++j) {
      std::byte* total = into + j * result.layout->strides[1] * bytes;
      merge(total, std::array<const void*, 2>{total, from + j * rows.layout->strides[1] * bytes}.data(), 1);
    }
  }
}

std::vector<Type> Reinterpret::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  if (size_of(operands[0].dtype) != size_of(dtype_) || dtype_ == DType::boolean) {
    fail("the bits of {} cannot be read as {}", operands[0].dtype, dtype_);
  }
  return {{dtype_, operands[0].shape}};
}

}  // namespace plait::ops
