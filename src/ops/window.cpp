#include "ops/window.hpp"

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "ops/encoding.hpp"
#include "ops/function.hpp"

namespace plait::ops {
namespace {

Shape column(const Window& window, std::int64_t Slide::*field) {
  Shape values;
  for (const Slide& slide : window) values.push_back(slide.*field);
  return values;
}

Fields fields_of(const Window& window) {
  const Shape ones(window.size(), 1);
  const Shape zeros(window.size(), 0);
  return {{"kernel", column(window, &Slide::kernel)},
          {"stride", column(window, &Slide::stride), ones},
          {"dilation", column(window, &Slide::dilation), ones},
          {"pad_before", column(window, &Slide::pad_before), zeros},
          {"pad_after", column(window, &Slide::pad_after), zeros}};
}

std::string describe(const Window& window) { return to_string(fields_of(window)); }

/// The shape of `input` after the window has slid over it.
Shape slide_over(std::string_view op, const Window& window, const Shape& input) {
  if (window.empty() || window.size() > 3 || input.size() != window.size() + 2) {
    fail(
        "{} needs [batch, channels] and a spatial axis for each of the kernel's one to three, "
        "but got {} and a kernel of {}",
        op, input, column(window, &Slide::kernel));
  }
  Shape result = input;
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    const auto& [kernel, stride, dilation, before, after] = window[axis];
    if (std::min({kernel, stride, dilation}) < 1 || std::min(before, after) < 0 ||
        std::max({kernel, stride, dilation, before, after}) > limits::kWindow) {
      fail(
          "{}: kernel, stride and dilation must be at least 1, padding at least 0, and all at most {}; "
          "got {}",
          op, limits::kWindow, describe(window));
    }
    const std::int64_t room = input[axis + 2] + before + after - (kernel - 1) * dilation - 1;
    if (room < 0) fail("{}: the window ({}) is larger than the padded input {}", op, describe(window), input);
    result[axis + 2] = room / stride + 1;
  }
  return result;
}

/// Calls `visit(position in the input, taps along each axis)` for each tap that falls on `input`, for the
/// window and image of the result's element at `index`. Positions are those of channel 0.
template <class Visit>
void for_each_tap(const Window& window, const ir::Layout& input, const Index& index, const Visit& visit) {
  const Slides3 slides = in_3d(window);
  const Map3 map(input);
  std::array<std::int64_t, 3> output{};
  std::copy_n(index.begin() + 2, window.size(), output.end() - window.size());
  const auto taps = [&](int axis) { return slides[axis].taps(output[axis], map.extents[axis]); };
  const auto source = [&](int axis, std::int64_t tap) { return slides[axis].source(output[axis], tap); };
  for (auto [z, z_end] = taps(0); z < z_end; ++z) {
    for (auto [y, y_end] = taps(1); y < y_end; ++y) {
      for (auto [x, x_end] = taps(2); x < x_end; ++x) {
        visit(input.offset + map.at(index[0], source(0, z), source(1, y), source(2, x)), std::array{z, y, x});
      }
    }
  }
}

template <class Visit>
void visit_terms(const Conv& conv, Views operands, const Index& index, const Visit& visit) {
  const ir::Layout& input = *operands[0].layout;
  const Map3 weights(*operands[1].layout);
  const std::int64_t feature = index[1];
  const std::int64_t first_channel = feature / (weights.batch / conv.groups()) * weights.channels;
  for_each_tap(conv.window(), input, index, [&](std::int64_t pixel, const auto& tap) {
    const std::int64_t weight = operands[1].layout->offset + weights.at(feature, tap[0], tap[1], tap[2]);
    for (std::int64_t c = 0; c < weights.channels; ++c)
      visit(pixel + (first_channel + c) * input.strides[1], weight + c * weights.channel_stride);
  });
}

/// Lines that are shorter would not fill the widest vectors.
bool has_long_lines(const ir::Instr& instr) { return instr.result().shape().back() >= 16; }

}  // namespace

Slides3 in_3d(const Window& window) {
  Slides3 slides;
  std::copy_backward(window.begin(), window.end(), slides.end());
  return slides;
}

Map3::Map3(const ir::Layout& layout)
    : batch(layout.shape[0]),
      channels(layout.shape[1]),
      batch_stride(layout.strides[0]),
      channel_stride(layout.strides[1]) {
  std::copy_backward(layout.shape.begin() + 2, layout.shape.end(), extents.end());
  std::copy_backward(layout.strides.begin() + 2, layout.strides.end(), strides.end());
}

std::shared_ptr<const Product> Conv::with(const Epilogue& epilogue) const {
  return std::make_shared<Conv>(window_, groups_, epilogue);
}

Fields Conv::fields() const {
  Fields fields = fields_of(window_);
  fields.emplace_back("groups", groups_, 1);
  std::ranges::move(Product::fields(), std::back_inserter(fields));
  return fields;
}

std::vector<Type> Conv::infer(Types operands) const {
  check_operands(operands);
  expect_wide_float(name(), operands[0]);
  const Shape& input = operands[0].shape;
  const Shape& weights = operands[1].shape;
  Shape result = slide_over(name(), window_, input);
  if (weights.size() != input.size() ||
      Shape(weights.begin() + 2, weights.end()) != column(window_, &Slide::kernel)) {
    fail("conv: the weights {} do not match the window ({})", weights, describe(window_));
  }
  if (groups_ < 1 || input[1] % groups_ != 0 || input[1] / groups_ != weights[1] ||
      weights[0] % groups_ != 0) {
    fail(
        "conv in {} group(s) needs weights [features, channels / groups, kernel...], "
        "with features divisible by groups, but the input is {} and the weights are {}",
        groups_, input, weights);
  }
  result[1] = weights[0];
  check_epilogue(operands, result);
  return {{operands[0].dtype, result}};
}

double Conv::flops(Types operands) const {
  Shape pixels = slide_over(name(), window_, operands[0].shape);
  pixels[1] = 1;
  return 2 * static_cast<double>(element_count(pixels)) *
         static_cast<double>(element_count(operands[1].shape));
}

bool Conv::is_pointwise() const {
  return std::ranges::all_of(window_, [](const Slide& slide) {
    return slide.kernel == 1 && slide.stride == 1 && slide.pad_before == 0 && slide.pad_after == 0;
  });
}

double Conv::element(Views operands, const Index& index) const {
  double sum = 0;
  visit_wide_float(operands[0].dtype, [&]<class T>() {
    visit_terms(*this, operands, index, [&](std::int64_t pixel, std::int64_t weight) {
      sum += static_cast<double>(load<T>(operands[0].data, pixel)) * load<T>(operands[1].data, weight);
    });
  });
  return finish(sum, operands, operands[0].layout->rank(), index);
}

void Conv::for_each_term(Views operands, const Index& index,
                         const std::function<void(std::int64_t, std::int64_t)>& visit) const {
  visit_terms(*this, operands, index, visit);
}

Reach Conv::reach(Types /*operands*/, std::size_t operand, int axis) const {
  if (operand > 1) return reach_of_epilogue(operand, axis);
  if (operand == 1 || axis == 1) return {};
  return axis == 0 ? Reach::aligned(axis) : Reach::padded(0);
}

void Conv::evaluate(Views operands, Views results) const {
  visit_wide_float(results[0].dtype, [&]<class T>() {
    for_each_index(results[0].layout->shape,
                   [&](const Index& index) { put<T>(results[0], index, element(operands, index)); });
  });
}

Fields Pool::fields() const { return fields_of(window_); }

std::vector<Type> Pool::infer(Types operands) const {
  expect_operands(name(), operands, 1);
  if (kind_ != Kind::max || !is_byte(operands[0].dtype)) expect_wide_float(name(), operands[0]);
  return {{operands[0].dtype, slide_over(name(), window_, operands[0].shape)}};
}

double Pool::flops(Types operands) const {
  const Shape& input = operands[0].shape;
  auto flops = static_cast<double>(element_count(slide_over(name(), window_, input)));
  for (std::size_t axis = 0; axis < window_.size(); ++axis)
    flops *= static_cast<double>(std::min(window_[axis].kernel, input[2 + axis]));
  return flops;
}

void Pool::evaluate(Views operands, Views results) const {
  const ir::Layout& input = *operands[0].layout;
  const auto pool = [&]<class T>() {
    for_each_index(results[0].layout->shape, [&](const Index& index) {
      double peak = -HUGE_VAL;
      double sum = 0;
      double count = 0;
      for_each_tap(window_, input, index, [&](std::int64_t pixel, const auto& /*tap*/) {
        const auto value =
            static_cast<double>(load<T>(operands[0].data, pixel + index[1] * input.strides[1]));
        peak = maximum(peak, value);
        sum += value;
        ++count;
      });
      put<T>(results[0], index, kind_ == Kind::max ? peak : sum / std::max(count, 1.0));
    });
  };
  if (results[0].dtype == DType::uint8) return pool.operator()<std::uint8_t>();
  if (results[0].dtype == DType::int8) return pool.operator()<std::int8_t>();
  visit_wide_float(results[0].dtype, pool);
}

void PeakPositions::evaluate(Views operands, Views results) const {
  const ir::Layout& input = *operands[0].layout;
  const Slides3 slides = in_3d(window());
  const Map3 map(input);
  visit_wide_float(operands[0].dtype, [&]<class T>() {
    for_each_index(results[0].layout->shape, [&](const Index& index) {
      std::optional<T> peak;
      std::int64_t position = map.extents[0] * map.extents[1] * map.extents[2];
      for_each_tap(window(), input, index, [&](std::int64_t pixel, const auto& tap) {
        const T value = load<T>(operands[0].data, pixel + index[1] * input.strides[1]);
        if (peak && (is_nan(*peak) || value <= *peak)) return;
        peak = value;
        position = 0;
        for (int axis = 2; axis < input.rank(); ++axis) {
          const int of_3 = axis + 3 - input.rank();
          position = position * input.shape[axis] + slides.at(of_3).source(index[axis], tap.at(of_3));
        }
      });
      put<std::int64_t>(results[0], index, position);
    });
  });
}

bool is_narrow(const ir::Instr& instr) {
  constexpr std::int64_t kMostChannels = 8;
  constexpr std::int64_t kMostFeatures = 4;
  const auto* conv = op_of<Conv>(instr);
  if ((conv == nullptr && op_of<Pool>(instr) == nullptr) || !has_long_lines(instr)) return false;
  const std::int64_t channels = instr.operand(0).shape()[1];
  const std::int64_t features = instr.result().shape()[1];
  if (conv == nullptr || conv->groups() == channels) return features <= kMostChannels;
  // A pointwise convolution reads each element once, which is no more than transposing it would.
  return features <= kMostFeatures && (!conv->is_pointwise() || channels <= kMostChannels);
}

bool is_light(const ir::Instr& instr) {
  constexpr std::int64_t kMostChannelsInGroup = 4;
  const bool is_conv = op_of<Conv>(instr) != nullptr;
  if (is_conv ? instr.operand(1).shape()[1] > kMostChannelsInGroup : op_of<Pool>(instr) == nullptr)
    return false;
  return has_long_lines(instr);
}

}  // namespace plait::ops
