#include "ops/lengths.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"

namespace plait::ops {
namespace {

Index extents_of(const HostView& view) {
  Index extents{};
  std::ranges::copy(view.layout->shape, extents.begin());
  return extents;
}

void copy_element(const HostView& from, std::int64_t position, const HostView& into, std::int64_t place) {
  const auto bytes = static_cast<std::int64_t>(size_of(from.dtype));
  std::memmove(into.data + place * bytes, from.data + position * bytes, bytes);
}

ir::Object& as_vector(const Primitives& p, const ir::Object& dense) {
  return p.view(dense, ir::Layout::row_major({dense.layout().size()}));
}

/// Whatever lies past a length may be out of range, so the positions are clamped.
void gather_within(const Primitives& p, ir::Object& x, ir::Object& positions, int axis) {
  ir::Object& clamped = p.map(Function::minimum, positions, static_cast<double>(x.shape()[axis] - 1));
  p.apply(std::make_shared<Gather>(axis), {&x, &as_vector(p, clamped)});
}

}  // namespace

void expect_length(std::string_view op, const Type& operand) {
  if (operand != Type{DType::int64, {}})
    fail("{} needs an int64 scalar as a length, not {} {}", op, operand.dtype, operand.shape);
}

std::int64_t length_in(const HostView& scalar, std::int64_t capacity) {
  return std::clamp<std::int64_t>(get<std::int64_t>(scalar, {}), 0, capacity);
}

// ---- CheckLengths

std::vector<Type> CheckLengths::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  if (operands[0].dtype != DType::int64) fail("{} needs int64, not {}", name(), operands[0].dtype);
  return {operands[0]};
}

void CheckLengths::refuse(std::int64_t length) const {
  if (limit_ == Limit::capacity && length > most_) {
    throw CapacityError(
        fmt::format("the data make a length of {}, past the capacity of {} that was compiled", length, most_),
        length);
  }
  fail("a sequence's length must be from 0 to {}, the number of time steps, not {}", most_, length);
}

void CheckLengths::evaluate(Views operands, Views results) const {
  for_each_index(operands[0].layout->shape, [&](const Index& index) {
    const auto length = get<std::int64_t>(operands[0], index);
    if (length < 0 || length > most_) refuse(length);
    put<std::int64_t>(results[0], index, length);
  });
}

// ---- Mask

Fields Mask::fields() const {
  if (!fill_) return {{"axis", axis_}};
  return {{"axis", axis_}, {"fill", *fill_}};
}

std::vector<Type> Mask::infer(Types operands) const {
  expect_operands(name(), operands, 2);
  normalize_axis(axis_, operands[0].shape.size());
  expect_length(name(), operands[1]);
  return {operands[0]};
}

void Mask::evaluate(Views operands, Views results) const {
  const Shape& shape = results[0].layout->shape;
  const std::int64_t length = length_in(operands[1], shape[axis_]);
  visit_dtype(results[0].dtype, [&]<class T>() {
    const T fill = convert<T>(fill_.value_or(0));
    for_each_index(shape, [&](const Index& index) {
      put<T>(results[0], index, index[axis_] < length ? get<T>(operands[0], index) : fill);
    });
  });
}

void Mask::decompose(const Primitives& p, std::span<ir::Object* const> operands) const {
  ir::Object& x = *operands[0];
  if (!fill_) {
    p.copy(x);
    return;
  }
  ir::Object& is_within = p.map(Function::less, {&p.positions(x.shape(), axis_), operands[1]});
  p.map(Function::where, {&is_within, &x, &p.constant(x.dtype(), *fill_)});
}

// ---- Append

std::vector<Type> Append::infer(Types operands) const {
  const std::size_t parts = operands.size() / 2;
  expect_operands(name(), operands, 2 * std::max<std::size_t>(parts, 1));
  for (const Type& length : operands.subspan(parts)) expect_length(name(), length);
  Type result = Concat(axis_).infer(operands.first(parts)).front();
  result.shape[axis_] = capacity_;
  return {result};
}

void Append::evaluate(Views operands, Views results) const {
  const std::size_t parts = operands.size() / 2;
  const ir::Layout& whole = *results[0].layout;
  std::int64_t start = 0;
  for (std::size_t i = 0; i < parts; ++i) {
    const HostView& part = operands[i];
    Index extents = extents_of(part);
    extents[axis_] = length_in(operands[parts + i], std::min(extents[axis_], capacity_ - start));
    for_each_index(std::span(extents).first(whole.rank()), [&](const Index& index) {
      copy_element(part, part.layout->at(index), results[0], whole.at(index) + start * whole.strides[axis_]);
    });
    start += extents[axis_];
  }
}

void Append::decompose(const Primitives& p, std::span<ir::Object* const> operands) const {
  const std::size_t parts = operands.size() / 2;
  // A position that is past the length of a part skips the rest of that part's capacity.
  ir::Object* positions = &p.positions({capacity_}, 0);
  std::int64_t start = 0;
  for (std::size_t i = 0; i + 1 < parts; ++i) {
    ir::Object& end = p.map(Function::add, *operands[parts + i], static_cast<double>(start));
    start += operands[i]->shape()[axis_];
    ir::Object& past_end = p.map(Function::sub, {positions, &end});
    positions = &p.map(Function::where, {&p.map(Function::less, past_end, 0), positions,
                                         &p.map(Function::add, past_end, static_cast<double>(start))});
  }
  ir::Object& joined = p.apply(std::make_shared<Concat>(axis_), {operands.begin(), operands.begin() + parts});
  gather_within(p, joined, *positions, axis_);
}

// ---- Repack

std::vector<Type> Repack::infer(Types operands) const {
  expect_operands(name(), operands, 1 + axes_.size());
  for (const Type& length : operands.subspan(1)) expect_length(name(), length);
  const Shape& given = operands[0].shape;
  if (packs() ? given != shape_ : given.size() != 1 || given[0] == 0)
    fail("{} for the shape {} cannot take {}", name(), shape_, given);
  return {{operands[0].dtype, packs() ? Shape{element_count(shape_)} : shape_}};
}

Reach Repack::reach(Types /*operands*/, std::size_t /*operand*/, int axis) const {
  const auto open = std::ranges::find(axes_, axis);
  return packs() && open != axes_.end() ? Reach::counted(1 + (open - axes_.begin())) : Reach();
}

void Repack::evaluate(Views operands, Views results) const {
  const HostView& tensor = packs() ? operands[0] : results[0];
  const ir::Layout& vector = *(packs() ? results[0] : operands[0]).layout;
  Index extents = extents_of(tensor);
  for (std::size_t i = 1; const int axis : axes_) extents[axis] = length_in(operands[i++], shape_[axis]);
  std::int64_t next = 0;
  for_each_index(std::span(extents).first(shape_.size()), [&](const Index& index) {
    const std::int64_t dense = vector.offset + std::min(next++, vector.shape[0] - 1) * vector.strides[0];
    const std::int64_t spread = tensor.layout->at(index);
    copy_element(operands[0], packs() ? spread : dense, results[0], packs() ? dense : spread);
  });
}

void Repack::decompose(const Primitives& p, std::span<ir::Object* const> operands) const {
  const int rank = static_cast<int>(shape_.size());
  std::vector<ir::Object*> extents;
  for (const std::int64_t extent : shape_)
    extents.push_back(&p.constant(DType::int64, static_cast<double>(extent)));
  for (std::size_t i = 1; const int axis : axes_)
    extents[axis] = &p.map(Function::maximum, *operands[i++], 1);

  if (!packs()) {
    ir::Object* dense = &p.positions(shape_, 0);
    for (int axis = 1; axis < rank; ++axis)
      dense =
          &p.map(Function::add, {&p.map(Function::mul, {dense, extents[axis]}), &p.positions(shape_, axis)});
    return gather_within(p, *operands[0], *dense, 0);
  }
  const Shape strides = ir::Layout::row_major(shape_).strides;
  ir::Object* rest = &p.positions({element_count(shape_)}, 0);
  ir::Object* spread = &p.constant(DType::int64, 0);
  for (int axis = rank - 1; axis >= 0; --axis) {
    ir::Object& index = p.map(Function::rem, {rest, extents[axis]});
    spread =
        &p.map(Function::add, {&p.map(Function::mul, index, static_cast<double>(strides[axis])), spread});
    if (axis > 0) rest = &p.map(Function::div, {rest, extents[axis]});
  }
  gather_within(p, as_vector(p, p.copy(*operands[0])), *spread, 0);
}

// ---- NonZero

std::vector<Type> NonZero::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  const auto& [dtype, shape] = operands[0];
  if (dtype != DType::boolean || shape.size() != 1 || shape[0] == 0)
    fail("{} needs a vector of bools, not {} {}", name(), dtype, shape);
  return {{DType::int64, {shape[0] + 1}}};
}

void NonZero::evaluate(Views operands, Views results) const {
  list(operands[0], operands[0].layout->shape[0], results[0]);
}

void NonZero::list(const HostView& flags, std::int64_t length, const HostView& result) {
  const std::byte* flag = flags.data + flags.layout->offset;
  std::byte* positions = result.data + result.layout->offset * sizeof(std::int64_t);
  const std::int64_t from_step = flags.layout->strides[0];
  const std::int64_t into_step = result.layout->strides[0];
  // Each position is written and perhaps kept, since no branch on a mask could be predicted.
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < length; count += load<bool>(flag, from_step * i++) ? 1 : 0)
    store(positions, count * into_step, i);
  store(positions, flags.layout->shape[0] * into_step, count);
}

void NonZero::decompose(const Primitives& p, std::span<ir::Object* const> operands) const {
  ir::Object& flags = *operands[0];
  const std::int64_t size = flags.shape()[0];
  const auto number = [&](std::int64_t n) { return &p.constant(DType::int64, static_cast<double>(n)); };
  ir::Object& ones = p.map(Function::where, {&flags, number(1), number(0)});
  ir::Object& counts = p.apply(std::make_shared<Scan>(Reduce::Kind::sum, 0), {&ones});
  // The positions of false elements all go to a spare row.
  ir::Object& rows = p.map(Function::where, {&flags, &p.map(Function::sub, counts, 1), number(size)});
  ir::Object& zeros = p.view(*number(0), {{size + 1, 1}, {0, 0}});
  ir::Object& listed = p.apply(std::make_shared<Scatter>(), {&zeros, &rows, &p.positions({size, 1}, 0)});
  p.apply(std::make_shared<Concat>(0),
          {&p.view(listed, {{size}, {1}}), &p.view(counts, counts.layout().slice(0, size - 1, 1))});
}

}  // namespace plait::ops
