// What the ops' shape rules and reference loops have in common.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "base/element.hpp"
#include "base/limits.hpp"
#include "plait/experimental/ir.hpp"

namespace plait::ops {

using ir::Fields;
using ir::HostView;
using ir::Reach;
using ir::Type;
using Types = std::span<const Type>;
using Views = std::span<const HostView>;

/// The op of `instr`, if it is an Eval of a `Kind`.
template <class Kind>
const Kind* op_of(const ir::Instr& instr) {
  const auto* eval = instr.as<ir::Eval>();
  return eval != nullptr ? eval->op_as<Kind>() : nullptr;
}

void expect_operands(std::string_view op, Types operands, std::size_t count);
void expect_same_dtype(std::string_view op, Types operands);
/// float32 or float64: front ends compute float16 in float32.
void expect_wide_float(std::string_view op, const Type& operand);

using Index = std::array<std::int64_t, limits::kRank>;

/// Calls `visit` with each index of `shape`, in row-major order.
template <class Visit>
void for_each_index(std::span<const std::int64_t> shape, const Visit& visit) {
  if (std::ranges::count(shape, 0) > 0) return;
  Index index{};
  for (;;) {
    visit(Index(index));
    auto axis = std::ssize(shape) - 1;
    for (; axis >= 0 && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
    if (axis < 0) return;
  }
}

/// Calls `visit` with the first index of each line of `shape` along `axis`.
template <class Visit>
void for_each_line(const Shape& shape, int axis, const Visit& visit) {
  Index others{};
  std::ranges::copy(shape, others.begin());
  others[axis] = 1;
  for_each_index(std::span(others).first(shape.size()), visit);
}

template <class T>
T get(const HostView& view, const Index& index) {
  return load<T>(view.data, view.layout->at(index));
}

template <class T, class Number>
void put(const HostView& view, const Index& index, Number value) {
  store(view.data, view.layout->at(index), convert<T>(value));
}

/// What sums of T are kept in. Integers wrap round.
template <class T>
using Accumulator = std::conditional_t<FloatElement<T>, double, std::uint64_t>;

/// Calls `visitor.template operator()<T>()` with float or double.
template <class Visitor>
decltype(auto) visit_wide_float(DType dtype, const Visitor& visitor) {
  return dtype == DType::float32 ? visitor.template operator()<float>()
                                 : visitor.template operator()<double>();
}

/// Copies `count` elements of `element_bytes` each. Strides count elements.
void copy_line(std::size_t element_bytes, const std::byte* from, std::int64_t from_stride, std::byte* into,
               std::int64_t into_stride, std::int64_t count);

/// Copies `from` to the part of `into` that has its shape and starts `shift` elements further on.
void copy(const HostView& from, const HostView& into, std::int64_t shift = 0);

/// A view for reading `array`.
HostView view_of(const Array& array, const ir::Layout& layout);

/// The elements of a view, as a new array.
Array to_array(const HostView& view);

/// Applies `op` now, and returns its results as new arrays.
std::vector<Array> evaluate(const ir::Op& op, Views operands);

}  // namespace plait::ops
