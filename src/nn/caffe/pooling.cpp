#include <algorithm>
#include <cfloat>
#include <cmath>

#include "nn/caffe/layer_types.hpp"
#include "nn/caffe/window.hpp"
#include "nn/neighbours.hpp"

namespace plait::nn::caffe {
namespace {

enum class Method : std::uint8_t { max, average, stochastic };

Method read_method(const Layer& layer) {
  const Method method = layer.params().choice("pool", {"MAX", "AVE", "STOCHASTIC"}, Method::max);
  if (method == Method::stochastic && layer.trains()) {
    fail("with phase: TRAIN it would pick values at random; remove that field");
  }
  return method;
}

struct Windows {
  ops::Window declared;
  /// The window, with the padding at the far end that gives Caffe's number of windows.
  ops::Window overhanging;
  /// Whether a last window starts past the bottom, which only a stride above the kernel brings about.
  bool has_empty = false;
};

/// Caffe rounds the number of windows up.
/// If either axis is padded, it then drops a last window that starts past the bottom.
Windows place_windows(const Tensor& x, const ops::Window& slides, bool rounds_up) {
  Windows windows{slides, slides};
  const bool is_padded = slides[0].pad_before > 0 || slides[1].pad_before > 0;
  for (int axis = 2; ops::Slide & slide : windows.overhanging) {
    if (slide.pad_before >= slide.kernel) {
      fail("the pad, {}, must be less than the kernel, {}", slide.pad_before, slide.kernel);
    }
    const std::int64_t end = slide.pad_before + x.dim(axis++);
    const std::int64_t room = end + slide.pad_after - slide.kernel + (rounds_up ? slide.stride - 1 : 0);
    if (room < 0) fail("the kernel {} is larger than the padded bottom {}", kernel_of(slides), x.shape());
    std::int64_t last_start = room / slide.stride * slide.stride;
    if (is_padded && last_start >= end) last_start -= slide.stride;
    slide.pad_after = std::max<std::int64_t>(last_start + slide.kernel - end, 0);
    windows.has_empty = windows.has_empty || last_start >= end;
  }
  return windows;
}

Tensor pool(Graph& graph, Program& program, const Tensor& x, Method method, const Windows& windows) {
  const Shape kernel = kernel_of(windows.declared);
  const Window window = to_window(windows.overhanging);
  if (method == Method::max) {
    const Tensor y = max_pool(program, x, kernel, window);
    return windows.has_empty ? maximum(program, y, -FLT_MAX) : y;
  }
  const Tensor mean = average_pool(program, x, kernel, window);
  if (method == Method::average) return counting_padding(graph, program, mean, x, windows.declared);
  // Outside training, it is the mean of the elements weighted by themselves.
  if (window.pad_before != Shape{0, 0}) fail("STOCHASTIC pooling takes no pad");
  const Tensor mean_square = average_pool(program, mul(program, x, x), kernel, window);
  return where(program, less(program, 0, mean), div(program, mean_square, mean), 0);
}

bool read_rounding(const Fields& params) {
  if (params.has("ceil_mode")) return params.flag("ceil_mode");  // as forks spell it
  return !params.choice("round_mode", {"CEIL", "FLOOR"}, false);
}

Tops pooling(Layer& layer, Program& program) {
  const Fields& params = layer.params();
  const Tensor& x = layer.picture();
  const Method method = read_method(layer);
  const bool is_global = params.flag("global_pooling");
  if (is_global && (params.has("kernel_size") || params.has("kernel_h") || params.has("kernel_w"))) {
    fail("global_pooling takes no kernel");
  }
  const ops::Window slides =
      read_window(params, 2, is_global ? std::optional(Shape{x.dim(2), x.dim(3)}) : std::nullopt);
  if (is_global && slides[0].pad_before + slides[1].pad_before > 0) fail("global_pooling takes no pad");
  const Windows windows = place_windows(x, slides, read_rounding(params));
  layer.grid().slide(slides);

  const Tensor y =
      is_global && method != Method::stochastic
          ? reduce(program, method == Method::max ? Reduction::max : Reduction::mean, x, {2, 3}, true)
          : pool(layer.graph(), program, x, method, windows);
  if (method != Method::max || layer.top_count() < 2) return y;
  const Tensor places = cast(program, peak_positions(program, x, windows.overhanging), y.dtype());
  return std::vector{y, where(program, less_equal(program, y, -FLT_MAX), -1, places)};
}

/// Level n pools over about 2^n by 2^n bins.
Tensor spatial_pyramid(Layer& layer, Program& program) {
  const Tensor& x = layer.picture();
  const Method method = read_method(layer);
  const std::int64_t height = read_count(layer.params(), "pyramid_height");
  std::vector<Tensor> levels;
  // Past the bottom's extent the padding outgrows the kernel, which is refused long before `bins` overflows.
  for (std::int64_t bins = 1; std::ssize(levels) < height; bins *= 2) {
    ops::Window slides;
    for (const int axis : {2, 3}) {
      const std::int64_t kernel = ceil_div(x.dim(axis), bins);
      const std::int64_t pad = ceil_div(kernel * bins - x.dim(axis), 2);
      slides.push_back({kernel, kernel, 1, pad, pad});
    }
    const auto where = [&] { return fmt::format("level {} over a bottom of {}", levels.size(), x.shape()); };
    const Windows windows = with_context(where, [&] { return place_windows(x, slides, true); });
    const Tensor y = pool(layer.graph(), program, x, method, windows);
    levels.push_back(height == 1 ? y : y.reshape({x.dim(0), count(y, 1, 4)}));
  }
  return concat(levels, 1);
}

}  // namespace

LayerTypes pooling_layers() {
  return {
      {"Pooling", "pooling_param", pooling},
      {"SPP", "spp_param", spatial_pyramid},
  };
}

}  // namespace plait::nn::caffe
