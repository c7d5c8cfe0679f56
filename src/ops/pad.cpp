#include "ops/pad.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"

namespace plait::ops {

Pad::Run Pad::run_at(int axis, std::int64_t position, std::int64_t extent) const {
  const std::int64_t at = position - before_[axis];
  if (at >= 0 && at < extent) return {at, 1, extent - at};
  const std::int64_t margin = at < 0 ? -at : limits::kElements;
  if (mode_ == Mode::constant) return {-1, 0, margin};
  if (mode_ == Mode::edge || extent == 1) return {at < 0 ? 0 : extent - 1, 0, margin};
  const std::int64_t shared = mode_ == Mode::reflect ? 1 : 0;  // a reflection does not repeat the edge
  const std::int64_t period = mode_ == Mode::wrap ? extent : 2 * (extent - shared);
  const std::int64_t phase = (at % period + period) % period;
  if (phase < extent) return {phase, 1, extent - phase};
  return {period - 1 + shared - phase, -1, period - phase};
}

Fields Pad::fields() const {
  constexpr std::array kModes = {"constant", "edge", "reflect", "wrap", "symmetric"};
  return {{"mode", kModes.at(static_cast<std::size_t>(mode_))}, {"before", before_}, {"after", after_}};
}

std::vector<Type> Pad::infer(Types operands) const {
  expect_operands(name(), operands, mode_ == Mode::constant ? 2 : 1);
  Type result = operands[0];
  const auto check = [&](std::string_view side, const Shape& widths) {
    const auto in_range = [](std::int64_t width) { return width >= 0 && width <= limits::kElements; };
    if (widths.size() != result.shape.size() || !std::ranges::all_of(widths, in_range)) {
      fail("pad needs a width from 0 to {} {} each axis of {}, not {}", limits::kElements, side, result.shape,
           widths);
    }
  };
  check("before", before_);
  check("after", after_);
  if (mode_ == Mode::constant && operands[1] != Type{result.dtype, {}})
    fail("pad needs a {} scalar to fill with, not {} {}", result.dtype, operands[1].dtype, operands[1].shape);
  for (std::size_t axis = 0; axis < before_.size(); ++axis) {
    const std::int64_t added = before_[axis] + after_[axis];
    if (mode_ != Mode::constant && added > 0 && result.shape[axis] == 0)
      fail("axis {} of {} has no elements to pad with", axis, operands[0].shape);
    result.shape[axis] += added;
  }
  element_count(result.shape);
  return {result};
}

void Pad::evaluate(Views operands, Views results) const {
  const ir::Layout& from = *operands[0].layout;
  const ir::Layout& into = *results[0].layout;
  if (into.rank() == 0 || into.size() == 0) return copy(operands[0], results[0]);
  const auto bytes = static_cast<std::int64_t>(size_of(results[0].dtype));
  const int last = into.rank() - 1;
  for_each_line(into.shape, last, [&](Index index) {
    Index source{};
    for (int axis = 0; axis < last; ++axis) source[axis] = run_at(axis, index[axis], from.shape[axis]).source;
    while (index[last] < into.shape[last]) {
      const Run run = run_at(last, index[last], from.shape[last]);
      const std::int64_t length = std::min(run.length, into.shape[last] - index[last]);
      source[last] = run.source;
      const bool is_filled = std::ranges::min(source) < 0;
      const HostView& given = operands[is_filled ? 1 : 0];
      copy_line(bytes, given.data + given.layout->at(source) * bytes,
                is_filled ? 0 : run.step * from.strides[last], results[0].data + into.at(index) * bytes,
                into.strides[last], length);
      index[last] += length;
    }
  });
}

}  // namespace plait::ops
