#include "ops/reference.hpp"

#include "base/fail.hpp"

namespace plait::ops {
namespace {

template <class Word>
void copy_words(const std::byte* from, std::int64_t from_stride, std::byte* into, std::int64_t into_stride,
                std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) store(into, i * into_stride, load<Word>(from, i * from_stride));
}

}  // namespace

void expect_operands(std::string_view op, Types operands, std::size_t count) {
  if (operands.size() != count) fail("{} takes {} operands, not {}", op, count, operands.size());
}

void expect_same_dtype(std::string_view op, Types operands) {
  for (const Type& operand : operands) {
    if (operand.dtype != operands[0].dtype) {
      fail("{} needs operands of one type, not {} and {}", op, operands[0].dtype, operand.dtype);
    }
  }
}

void expect_wide_float(std::string_view op, const Type& operand) {
  if (!is_wide_float(operand.dtype)) {
    fail("{} needs floating-point operands, not {}", op, operand.dtype);
  }
}

void copy_line(std::size_t element_bytes, const std::byte* from, std::int64_t from_stride, std::byte* into,
               std::int64_t into_stride, std::int64_t count) {
  if (from_stride == 1 && into_stride == 1) {
    std::memcpy(into, from, count * element_bytes);
    return;
  }
  switch (element_bytes) {
    case 1: return copy_words<std::uint8_t>(from, from_stride, into, into_stride, count);
    case 2: return copy_words<std::uint16_t>(from, from_stride, into, into_stride, count);
    case 4: return copy_words<std::uint32_t>(from, from_stride, into, into_stride, count);
    default: return copy_words<std::uint64_t>(from, from_stride, into, into_stride, count);
  }
}

void copy(const HostView& from, const HostView& into, std::int64_t shift) {
  const ir::Layout& source = *from.layout;
  const ir::Layout& target = *into.layout;
  if (source.size() == 0) return;
  const auto bytes = static_cast<std::int64_t>(size_of(from.dtype));
  const bool scalar = source.rank() == 0;
  for_each_line(source.shape, std::max(source.rank() - 1, 0), [&](const Index& index) {
    copy_line(bytes, from.data + source.at(index) * bytes, scalar ? 1 : source.strides.back(),
              into.data + (target.at(index) + shift) * bytes, scalar ? 1 : target.strides.back(),
              scalar ? 1 : source.shape.back());
  });
}

HostView view_of(const Array& array, const ir::Layout& layout) {
  return {array.dtype(), static_cast<std::byte*>(const_cast<void*>(array.data())), &layout};
}

Array to_array(const HostView& view) {
  Array array = Array::uninitialized(view.dtype, view.layout->shape);
  copy(view, view_of(array, ir::Layout::row_major(array.shape())));
  return array;
}

std::vector<Array> evaluate(const ir::Op& op, Views operands) {
  std::vector<Type> types;
  for (const HostView& operand : operands) types.push_back({operand.dtype, operand.layout->shape});
  std::vector<Array> results;
  std::vector<ir::Layout> layouts;
  for (const Type& type : op.infer(types)) {
    results.push_back(Array::uninitialized(type.dtype, type.shape));
    layouts.push_back(ir::Layout::row_major(type.shape));
  }
  // An empty result may still have very many lines.
  if (std::ranges::all_of(results, [](const Array& result) { return result.size() == 0; })) return results;
  std::vector<HostView> views;
  views.reserve(results.size());
  for (std::size_t i = 0; i < results.size(); ++i) views.push_back(view_of(results[i], layouts[i]));
  op.evaluate(operands, views);
  return results;
}

}  // namespace plait::ops
