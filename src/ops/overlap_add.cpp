#include "ops/overlap_add.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"

namespace plait::ops {

std::pair<Map3, Map3> OverlapAdd::taps_and_windows(const ir::Layout& operand) const {
  const auto without = [&](int first) {
    const int last = first + static_cast<int>(window_.size());
    return Map3({splice(operand.shape, first, last, {}), splice(operand.strides, first, last, {})});
  };
  return {without(2 + static_cast<int>(window_.size())), without(2)};
}

Fields OverlapAdd::fields() const {
  Fields fields = Pool(Pool::Kind::max, window_).fields();
  fields.emplace_back("extents", extents_);
  return fields;
}

std::vector<Type> OverlapAdd::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  const Shape& shape = operands[0].shape;
  const std::size_t rank = window_.size();
  bool suits = rank >= 1 && rank <= 3 && extents_.size() == rank && shape.size() == 2 + 2 * rank;
  for (std::size_t axis = 0; suits && axis < rank; ++axis) {
    const Slide& slide = window_[axis];
    suits = shape[2 + axis] == slide.kernel && std::min(slide.stride, slide.dilation) >= 1 &&
            slide.pad_before >= 0;
  }
  if (!suits) fail("{} with {} does not take {}", name(), to_string(fields()), shape);
  if (operands[0].dtype == DType::boolean) fail("{} does not take bool", name());
  const Shape result = splice(extents_, 0, 0, {shape[0], shape[1]});
  element_count(result);
  return {{operands[0].dtype, result}};
}

double OverlapAdd::flops(Types operands) const {
  return static_cast<double>(element_count(operands[0].shape));
}

void OverlapAdd::evaluate(Views operands, Views results) const {
  const Slides3 slides = in_3d(window_);
  const ir::Layout& from = *operands[0].layout;
  const auto rank = static_cast<int>(window_.size());
  visit_dtype(results[0].dtype, [&]<class T>() {
    for_each_index(results[0].layout->shape, [&](const Index& index) {
      // Calls `visit` with the distance that each source adds along one of three axes.
      const auto along = [&](int axis_of_3, const auto& visit) {
        const int axis = 2 + axis_of_3 - (3 - rank);
        if (axis < 2) return visit(0);
        for_each_source(slides.at(axis_of_3), index[axis], from.shape[axis + rank],
                        [&](std::int64_t tap, std::int64_t window) {
                          visit(tap * from.strides[axis] + window * from.strides[axis + rank]);
                        });
      };
      const std::int64_t plane = from.at(Index{index[0], index[1]});
      Accumulator<T> sum = 0;
      along(0, [&](std::int64_t z) {
        along(1, [&](std::int64_t y) {
          along(2, [&](std::int64_t x) {
            sum += convert<Accumulator<T>>(load<T>(operands[0].data, plane + z + y + x));
          });
        });
      });
      put<T>(results[0], index, sum);
    });
  });
}

}  // namespace plait::ops
