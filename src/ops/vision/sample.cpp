#include "ops/vision/sample.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"

namespace plait::ops {

std::int64_t Sample::pixel_beyond(double position, std::int64_t extent) const {
  const auto last = static_cast<double>(extent - 1);
  if (outside_ == Outside::reflection) {
    const double shift = units_ == Units::centres ? 0 : 0.5;
    const double period = 2 * (last + 2 * shift);
    const double phase = std::fmod(std::abs(position + shift), period);
    position = std::min(phase, period - phase) - shift;
  }
  if (outside_ == Outside::zeros && (position < 0 || position > last)) return -1;
  return position > 0 ? static_cast<std::int64_t>(std::min(position, last)) : 0;
}

Fields Sample::fields() const {
  constexpr std::array kOutsides = {"zeros", "border", "reflection"};
  constexpr std::array kUnits = {"pixels", "centres", "edges"};
  return {{"interpolation", interpolation_},
          {"outside", kOutsides.at(static_cast<std::size_t>(outside_))},
          {"units", kUnits.at(static_cast<std::size_t>(units_))}};
}

std::vector<Type> Sample::infer(Types operands) const {
  if (operands.size() < 2 || operands.size() > 4 || operands[0].shape.size() != operands.size() + 1)
    fail("sample needs maps with one to three spatial axes, and coordinates for each");
  expect_wide_float(name(), operands[0]);
  expect_same_dtype(name(), operands);
  const Shape& maps = operands[0].shape;
  if (element_count(splice(maps, 0, 2, {})) == 0) fail("the input {} has no pixels to sample", maps);
  for (const Type& coordinates : operands.subspan(1)) {
    if (coordinates.shape.size() != 2 || coordinates.shape != Shape{maps[0], operands[1].shape[1]})
      fail("sample needs coordinates [{}, points] of one shape, not {}", maps[0], coordinates.shape);
  }
  return {{operands[0].dtype, {maps[0], maps[1], operands[1].shape[1]}}};
}

double Sample::flops(Types operands) const {
  return 2 * static_cast<double>(element_count(infer(operands)[0].shape)) *
         std::pow(width(), operands.size() - 1);
}

void Sample::evaluate(Views operands, Views results) const {
  const ir::Layout& maps = *operands[0].layout;
  visit_wide_float(results[0].dtype, [&]<class T>() {
    for_each_line(results[0].layout->shape, 1, [&](Index index) {
      std::array<T, 3> coordinates{};
      for (int axis = 0; axis < maps.rank() - 2; ++axis)
        coordinates.at(axis) = get<T>(operands[1 + axis], {index[0], index[2]});
      std::array<std::int64_t, kMostTaps> offsets;
      std::array<T, kMostTaps> weights;
      int count = 0;
      visit_form(maps.rank() - 2, [&]<int kWidth, int kAxes>() {
        count = find_taps<kWidth, kAxes>(maps, coordinates.data(), offsets.data(), weights.data());
      });
      for (; index[1] < maps.shape[1]; ++index[1]) {
        const std::int64_t plane = maps.at(Index{index[0], index[1]});
        double sum = 0;
        for (int tap = 0; tap < count; ++tap)
          sum += static_cast<double>(weights[tap]) * load<T>(operands[0].data, plane + offsets[tap]);
        put<T>(results[0], index, sum);
      }
    });
  });
}

}  // namespace plait::ops
