#include "picture_input.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "inputs.hpp"
#include "network.hpp"
#include "resize.hpp"

namespace plait::cli {
namespace {

/// How an input holds a picture.
struct Frame {
  bool batched = true;
  bool channels_last = false;
  std::int64_t channels = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;

  Shape shape() const {
    Shape shape = channels_last ? Shape{height, width, channels} : Shape{channels, height, width};
    if (batched) shape.insert(shape.begin(), 1);
    return shape;
  }
};

[[noreturn]] void refuse_picture(const nn::Port& port) {
  fail("it is {}, which is not one picture of 1 or 3 channels; give it a .npy file", describe(port));
}

/// Open extents take the picture's own.
Frame find_frame(const nn::Port& port, const formats::Picture& picture) {
  const std::vector<nn::Dim> declared = port.shape.value_or(std::vector<nn::Dim>(4));
  Frame frame;
  frame.batched = declared.size() == 4;
  const bool holds_one =
      frame.batched ? port.resizable || declared[0].size.value_or(1) == 1 : declared.size() == 3;
  if (!holds_one) refuse_picture(port);

  const std::span dims = std::span(declared).last(3);
  const auto is_channels = [](const nn::Dim& dim) { return dim.size == 1 || dim.size == 3; };
  frame.channels_last = !is_channels(dims[0]) && is_channels(dims[2]);
  // In [?, height, width] the open extent is a batch of grey pictures.
  frame.channels = dims[frame.channels_last ? 2 : 0].size.value_or(frame.batched ? picture.channels() : 1);
  frame.height = dims[frame.channels_last ? 0 : 1].size.value_or(picture.height());
  frame.width = dims[frame.channels_last ? 1 : 2].size.value_or(picture.width());
  // Nets that take any size, such as OpenPose's, declare a single pixel for want of a way to say so.
  if (port.resizable && frame.height == 1 && frame.width == 1) {
    frame.height = picture.height();
    frame.width = picture.width();
  }
  if (frame.channels != 1 && frame.channels != 3) refuse_picture(port);
  formats::check_picture_size(frame.height, frame.width);
  return frame;
}

void check_type(DType dtype, const formats::Picture& picture) {
  if (dtype == DType::boolean || dtype == DType::int8) {
    fail("it is {}, which cannot hold pixels; give it a .npy file", dtype);
  }
  if (dtype != DType::int16 || picture.pixels.dtype() != DType::uint16) return;
  if (const int most = std::ranges::max(picture.pixels.values<std::uint16_t>()); most > INT16_MAX) {
    fail("it is int16, which cannot hold the picture's sample {}; give it a .npy file", most);
  }
}

void check_options(const PictureOptions& options, const nn::Port& port, const Frame& frame) {
  if (!is_float(port.dtype) && options.normalizes()) {
    fail("it is {} and takes raw pixels; leave out --scale, --mean and --std", port.dtype);
  }
  if (std::max(std::ssize(options.mean), std::ssize(options.deviation)) > frame.channels) {
    fail("it has one channel, so --mean and --std take one number each");
  }
  if (std::ranges::count(options.deviation, 0.0) > 0) fail("--std cannot be 0");
}

/// Channel `channel`, of the frame's, from a grey or RGB `pixel`.
double sample_of(std::span<const float> pixel, std::int64_t channel, const Frame& frame, bool bgr) {
  if (pixel.size() == 1) return pixel[0];
  if (frame.channels == 1) return 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2];  // ITU-R BT.601
  return pixel[bgr ? 2 - channel : channel];
}

double for_channel(const std::vector<double>& values, std::int64_t channel, double otherwise) {
  return values.empty() ? otherwise : values[channel % values.size()];
}

/// Whether the samples are brought to the range from 0 to 255, on which the options are defined. They keep
/// their fractions in a float. Only an integer type that can hold 16 bits gets those as they are stored.
bool is_rescaled(const formats::Picture& picture, DType dtype) {
  return picture.white > 255 && (is_float(dtype) || dtype == DType::uint8);
}

Array fill(const Frame& frame, DType dtype, const formats::Picture& picture, const PictureOptions& options) {
  const Array resized = resize(picture, frame.height, frame.width);
  const std::span pixels = resized.values<float>();
  const std::int64_t area = frame.height * frame.width;
  const double scale = options.scale.value_or(1.0 / 255);
  const double step = is_rescaled(picture, dtype) ? picture.white / 255.0 : 1;

  Array array = Array::uninitialized(dtype, frame.shape());
  visit_dtype(dtype, [&]<class T>() {
    auto* values = static_cast<T*>(array.mutable_data());
    for (std::int64_t c = 0; c < frame.channels; ++c) {
      const double mean = for_channel(options.mean, c, 0);
      const double deviation = for_channel(options.deviation, c, 1);
      for (std::int64_t i = 0; i < area; ++i) {
        const std::span pixel = pixels.subspan(i * picture.channels(), picture.channels());
        const double sample = sample_of(pixel, c, frame, options.bgr) / step;
        values[frame.channels_last ? i * frame.channels + c : c * area + i] =
            convert<T>(FloatElement<T> ? (sample * scale - mean) / deviation : std::round(sample));
      }
    }
  });
  return array;
}

std::string describe_formula(const PictureOptions& options) {
  const auto listed = [](const std::vector<double>& values) {
    return values.size() == 1 ? fmt::to_string(values[0]) : fmt::to_string(values);
  };
  std::string formula = options.scale ? fmt::format("pixel * {}", *options.scale) : "pixel / 255";
  if (!options.mean.empty()) formula = fmt::format("({} - {})", formula, listed(options.mean));
  if (!options.deviation.empty()) formula += " / " + listed(options.deviation);
  return formula;
}

std::string describe_work(const Frame& frame, DType dtype, const formats::Picture& picture,
                          const PictureOptions& options) {
  std::string text =
      fmt::format("{}x{} {}", picture.width(), picture.height(), picture.channels() == 1 ? "grey" : "colour");
  if (picture.turned_upright) text += ", turned upright";
  if (picture.laid_over_white) text += ", laid over white";
  if (is_rescaled(picture, dtype)) text += fmt::format(", with {} scaled to 255", picture.white);
  if (frame.width != picture.width() || frame.height != picture.height()) {
    text += fmt::format(", resized to {}x{}", frame.width, frame.height);
  }
  const char* colours = options.bgr ? "BGR" : "RGB";
  return text + fmt::format(", as {} {}{}, {}", frame.channels == 1 ? "grey" : colours,
                            frame.batched ? "N" : "", frame.channels_last ? "HWC" : "CHW",
                            is_float(dtype) ? describe_formula(options) : "raw pixels");
}

}  // namespace

PictureOptions PictureOptions::or_usual_for(const nn::Model& model) const {
  const bool is_caffe = std::ranges::any_of(model.inputs(), &nn::Port::resizable);
  return is_caffe && !is_given() ? PictureOptions{.scale = 1, .bgr = true} : *this;
}

PictureInput fit_picture(const formats::Picture& picture, const nn::Port& port, const PictureOptions& options,
                         std::size_t max_memory) {
  const Frame frame = find_frame(port, picture);
  check_type(port.dtype, picture);
  check_options(options, port, frame);
  const auto bytes = static_cast<double>(element_count(frame.shape()) * size_of(port.dtype));
  check_input_memory(bytes + bytes_to_resize(picture, frame.height, frame.width), max_memory);
  return {fill(frame, port.dtype, picture, options), describe_work(frame, port.dtype, picture, options)};
}

}  // namespace plait::cli
