#include "nn/inputs/picture.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/machine.hpp"
#include "base/memory.hpp"
#include "base/shape.hpp"
#include "nn/inputs/resize.hpp"

namespace plait::nn {
namespace {

/// How an input holds a picture.
struct PictureLayout {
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

[[noreturn]] void refuse_picture(const Port& port) {
  fail("it is {}, which is not one picture of 1 or 3 channels; give it a .npy file", to_string(port));
}

/// Open extents take the picture's own.
PictureLayout find_layout(const Port& port, const formats::Picture& picture) {
  const std::vector<Dim> declared = port.shape.value_or(std::vector<Dim>(4));
  PictureLayout layout;
  layout.batched = declared.size() == 4;
  const bool holds_one =
      layout.batched ? port.resizable || declared[0].size.value_or(1) == 1 : declared.size() == 3;
  if (!holds_one) refuse_picture(port);

  const std::span dims = std::span(declared).last(3);
  const auto is_channels = [](const Dim& dim) { return dim.size == 1 || dim.size == 3; };
  layout.channels_last = !is_channels(dims[0]) && is_channels(dims[2]);
  // In [?, height, width] the open extent is a batch of grey pictures.
  layout.channels = dims[layout.channels_last ? 2 : 0].size.value_or(layout.batched ? picture.channels() : 1);
  layout.height = dims[layout.channels_last ? 0 : 1].size.value_or(picture.height());
  layout.width = dims[layout.channels_last ? 1 : 2].size.value_or(picture.width());
  // Nets that take any size, such as OpenPose's, declare a single pixel since Caffe has no open extents.
  if (port.resizable && layout.height == 1 && layout.width == 1) {
    layout.height = picture.height();
    layout.width = picture.width();
  }
  if (layout.channels != 1 && layout.channels != 3) refuse_picture(port);
  formats::check_picture_size(layout.height, layout.width);
  return layout;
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

bool normalizes(const PictureOptions& options) {
  return options.scale || !options.mean.empty() || !options.stddev.empty();
}

void check_options(const PictureOptions& options, const Port& port, const PictureLayout& layout) {
  if (!is_float(port.dtype) && normalizes(options)) {
    fail("it is {} and takes raw pixels; leave out the scale, mean and std", port.dtype);
  }
  if (layout.channels == 1 && std::max(options.mean.size(), options.stddev.size()) > 1) {
    fail("it has one channel, so the mean and std take one number each");
  }
  const auto is_finite = [](double number) { return std::isfinite(number); };
  if (!is_finite(options.scale.value_or(1))) fail("the scale must be finite");
  for (const auto& [name, values] : {std::pair{"mean", options.mean}, {"std", options.stddev}}) {
    if (values.size() == 2 || values.size() > 3 || !std::ranges::all_of(values, is_finite))
      fail("the {} must be one finite number or three, not {}", name, values);
  }
  if (std::ranges::count(options.stddev, 0.0) > 0) fail("the std cannot be 0");
}

/// Channel `channel`, of the input, from a grey or RGB `pixel`.
double sample_of(std::span<const float> pixel, std::int64_t channel, const PictureLayout& layout, bool bgr) {
  if (pixel.size() == 1) return pixel[0];
  if (layout.channels == 1) return 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2];  // ITU-R BT.601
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

Array fill(const PictureLayout& layout, DType dtype, const formats::Picture& picture,
           const PictureOptions& options) {
  const Array resized = resize_picture(picture, layout.height, layout.width);
  const std::span pixels = resized.values<float>();
  const std::int64_t area = layout.height * layout.width;
  const double scale = options.scale.value_or(1.0 / 255);
  const double step = is_rescaled(picture, dtype) ? picture.white / 255.0 : 1;

  Array array = Array::uninitialized(dtype, layout.shape());
  visit_dtype(dtype, [&]<class T>() {
    auto* values = static_cast<T*>(array.mutable_data());
    for (std::int64_t c = 0; c < layout.channels; ++c) {
      const double mean = for_channel(options.mean, c, 0);
      const double stddev = for_channel(options.stddev, c, 1);
      for (std::int64_t i = 0; i < area; ++i) {
        const std::span pixel = pixels.subspan(i * picture.channels(), picture.channels());
        const double sample = sample_of(pixel, c, layout, options.bgr) / step;
        values[layout.channels_last ? i * layout.channels + c : c * area + i] =
            convert<T>(FloatElement<T> ? (sample * scale - mean) / stddev : std::round(sample));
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
  if (!options.stddev.empty()) formula += " / " + listed(options.stddev);
  return formula;
}

std::string describe_work(const PictureLayout& layout, DType dtype, const formats::Picture& picture,
                          const PictureOptions& options) {
  std::string text =
      fmt::format("{}x{} {}", picture.width(), picture.height(), picture.channels() == 1 ? "grey" : "colour");
  if (picture.turned_upright) text += ", turned upright";
  if (picture.laid_over_white) text += ", laid over white";
  if (is_rescaled(picture, dtype)) text += fmt::format(", with {} scaled to 255", picture.white);
  if (layout.width != picture.width() || layout.height != picture.height()) {
    text += fmt::format(", resized to {}x{}", layout.width, layout.height);
  }
  const char* colours = options.bgr ? "BGR" : "RGB";
  return text + fmt::format(", as {} {}{}, {}", layout.channels == 1 ? "grey" : colours,
                            layout.batched ? "N" : "", layout.channels_last ? "HWC" : "CHW",
                            is_float(dtype) ? describe_formula(options) : "raw pixels");
}

}  // namespace

InputFile fit_picture(const formats::Picture& picture, Port port, PictureOptions options,
                      std::size_t max_memory) {
  const bool is_caffe = port.resizable;
  if (is_caffe && !normalizes(options) && !options.bgr) {
    options.scale = 1;
    options.bgr = true;
  }
  if (options.shape) {
    port = {port.name, port.dtype, std::vector<Dim>()};
    for (const std::int64_t extent : *options.shape) port.shape->push_back({extent, ""});
  }
  const PictureLayout layout = find_layout(port, picture);
  check_type(port.dtype, picture);
  check_options(options, port, layout);

  // A model declares the size, which costs its file nothing.
  const double bytes = static_cast<double>(element_count(layout.shape()) * size_of(port.dtype)) +
                       bytes_to_resize(picture, layout.height, layout.width);
  if (const std::size_t limit = memory_limit(max_memory); bytes > static_cast<double>(limit)) {
    fail("the picture needs at least {}, which is past the limit of {}",
         format_bytes(convert<std::size_t>(bytes)), format_bytes(limit));
  }
  return {fill(layout, port.dtype, picture, options), true,
          describe_work(layout, port.dtype, picture, options)};
}

}  // namespace plait::nn
