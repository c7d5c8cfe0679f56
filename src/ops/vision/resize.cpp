#include "ops/vision/resize.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"

namespace plait::ops {
namespace {

double round_by(Resize::Rounding rounding, double position, const Resize::Scale& scale) {
  switch (rounding) {
    case Resize::Rounding::half_down: return std::ceil(position - 0.5);
    case Resize::Rounding::half_up: return std::floor(position + 0.5);
    case Resize::Rounding::floor: return std::floor(position);
    case Resize::Rounding::ceil: return std::ceil(position);
    case Resize::Rounding::up_if_shrinking: break;
  }
  return scale.value() < 1 ? std::ceil(position) : std::floor(position);
}

}  // namespace

std::string_view to_string(Interpolation interpolation) {
  constexpr std::array kNames = {"nearest", "linear", "cubic"};
  return kNames.at(static_cast<std::size_t>(interpolation));
}

double Resize::Change::position(Coordinates coordinates, double i) const {
  switch (coordinates) {
    case Coordinates::half_pixel: return scale.undo(i + 0.5) - 0.5;
    case Coordinates::half_pixel_symmetric: return (from - scale.undo(to)) / 2 + scale.undo(i + 0.5) - 0.5;
    case Coordinates::pytorch_half_pixel: return to > 1 ? scale.undo(i + 0.5) - 0.5 : 0;
    case Coordinates::tf_half_pixel: return scale.undo(i + 0.5);
    case Coordinates::align_corners: return to > 1 ? i * (from - 1) / (to - 1) : 0;
    case Coordinates::asymmetric: return scale.undo(i);
    case Coordinates::crop: break;
  }
  return std::lerp(crop_start, crop_end, to > 1 ? i / (to - 1) : 0.5) * (from - 1);
}

double Resize::stretch(const Change& change) const {
  return method_.antialias && change.to > 0 ? std::max(1 / change.scale.value(), 1.0) : 1;
}

double Resize::radius(const Change& change) const {
  return (method_.interpolation == Interpolation::cubic ? 2 : 1) * stretch(change);
}

std::int64_t Resize::tap_count(const Change& change) const {
  return interpolates() ? 2 * static_cast<std::int64_t>(std::ceil(radius(change))) : 1;
}

void Resize::find_taps(const Change& change, std::int64_t i, Tap* taps) const {
  // A crop can lie anywhere; just outside is as good as far outside.
  const double position =
      std::clamp(change.position(method_.coordinates, static_cast<double>(i)), -1.0, change.from);
  const auto inside = [&](double at) {
    return static_cast<std::int64_t>(std::clamp(at, 0.0, change.from - 1));
  };
  if (!interpolates()) {
    *taps = {inside(round_by(method_.rounding, position, change.scale)), 1};
    return;
  }
  const std::span all(taps, tap_count(change));
  double at = std::floor(position) - std::ceil(radius(change));
  double total = 0;
  for (Tap& tap : all) {
    const double distance = std::abs(++at - position) / stretch(change);
    tap = {inside(at), method_.interpolation == Interpolation::linear
                           ? std::max(1 - distance, 0.0)
                           : cubic_weight(distance, method_.cubic_slope)};
    if (method_.exclude_outside && (at < 0 || at >= change.from)) tap.weight = 0;
    total += tap.weight;
  }
  for (Tap& tap : all) tap.weight /= total;
}

Fields Resize::fields() const {
  Fields changes;
  for (const auto& [axis, from, to, scale, start, end] : changes_) {
    changes.emplace_back("", Fields{{"axis", axis},
                                    {"from", from},
                                    {"to", to},
                                    {"scale", std::tuple(scale.numerator, scale.denominator, scale.is_float)},
                                    {"crop_start", start, 0},
                                    {"crop_end", end, 1}});
  }
  return {{"interpolation", method_.interpolation},
          {"coordinates", static_cast<int>(method_.coordinates)},
          {"rounding", static_cast<int>(method_.rounding)},
          {"cubic_slope", method_.cubic_slope, -0.75},
          {"antialias", method_.antialias},
          {"exclude_outside", method_.exclude_outside},
          {"changes", changes}};
}

std::vector<Type> Resize::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  Type result = operands[0];
  if (interpolates()) expect_wide_float(name(), result);
  if (size_of(result.dtype) < 4) fail("resize does not take {}", result.dtype);
  if (changes_.empty() || changes_.size() > 2 ||
      (changes_.size() == 2 && changes_[0].axis >= changes_[1].axis))
    fail("resize takes one axis, or two in order");
  for (const Change& change : changes_) {
    std::int64_t& extent = result.shape[normalize_axis(change.axis, result.shape.size())];
    if (static_cast<double>(extent) != change.from)
      fail("axis {} of {} does not have {} elements", change.axis, operands[0].shape, change.from);
    if (extent == 0 && change.to > 0) fail("axis {} has no elements to sample", change.axis);
    if (change.to > limits::kElements)
      fail("an extent of {:g} is past the limit of {}", change.to, limits::kElements);
    if (interpolates() && 2 * radius(change) > limits::kTerms)
      fail("a filter {:g} samples wide is past the limit of {}", 2 * radius(change), limits::kTerms);
    extent = static_cast<std::int64_t>(change.to);
  }
  element_count(result.shape);
  return {result};
}

double Resize::flops(Types operands) const {
  auto flops = static_cast<double>(interpolates() ? 2 * element_count(infer(operands)[0].shape) : 0);
  for (const Change& change : changes_) flops *= static_cast<double>(tap_count(change));
  return flops;
}

void Resize::evaluate(Views operands, Views results) const {
  const ir::Layout& from = *operands[0].layout;
  const ir::Layout& into = *results[0].layout;
  const Change& inner = changes_.back();
  const Change& outer = changes_.front();
  std::array<Tap, limits::kTerms> inner_taps;
  std::array<Tap, limits::kTerms> outer_taps;
  const std::span across(inner_taps.data(), tap_count(inner));
  const std::span down(outer_taps.data(), changes_.size() == 2 ? tap_count(outer) : 1);
  const auto bytes = static_cast<std::int64_t>(size_of(results[0].dtype));

  for_each_index(into.shape, [&](const Index& index) {
    down[0] = {0, 1};
    if (changes_.size() == 2) find_taps(outer, index[outer.axis], down.data());
    find_taps(inner, index[inner.axis], across.data());
    auto locate = [&, at = index](const Tap& y, const Tap& x) mutable {
      at[outer.axis] = y.source;
      at[inner.axis] = x.source;
      return from.at(at);
    };
    if (!interpolates()) {
      std::memcpy(results[0].data + into.at(index) * bytes,
                  operands[0].data + locate(down[0], across[0]) * bytes, bytes);
      return;
    }
    visit_wide_float(results[0].dtype, [&]<class T>() {
      double sum = 0;
      for (const Tap& y : down) {
        for (const Tap& x : across) sum += y.weight * x.weight * load<T>(operands[0].data, locate(y, x));
      }
      put<T>(results[0], index, sum);
    });
  });
}

}  // namespace plait::ops
