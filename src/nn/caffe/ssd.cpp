// The layers of the Single Shot Detector's fork.
#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "nn/caffe/layer_types.hpp"
#include "ops/vision/detection.hpp"

namespace plait::nn::caffe {
namespace {

/// Axes that `order` leaves out follow it, as they were.
Tensor permute(Layer& layer, Program& /*program*/) {
  const Tensor& x = layer.bottom();
  Axes order = to_axes(layer.params().list<std::int64_t>("order"), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  }
  return x.permute(order);
}

Tensor normalize(Layer& layer, Program& program) {
  const Fields& params = layer.params();
  const Tensor& x = layer.bottom();
  expect_least_rank("the bottom", x, 2);
  const Axes axes = axis_range(1, params.flag("across_spatial", true) ? x.rank() : 2);
  const Tensor squares = reduce(program, Reduction::sum, mul(program, x, x), axes, true);
  const Tensor norm = sqrt(program, add(program, squares, params.real("eps", 1e-10F)));
  const Tensor scale = params.flag("channel_shared", true)
                           ? layer.next_blob({}, "scale_filler")
                           : along(x, 1, layer.next_blob({x.dim(1)}, "scale_filler"));
  return mul(program, div(program, x, norm), scale);
}

/// Width, then height.
using Size = std::array<double, 2>;

std::vector<float> read_positive(const Fields& params, std::string_view name) {
  std::vector<float> values = params.list<float>(name);
  if (!std::ranges::all_of(values, [](float value) { return value > 0; })) {
    fail("{} must be positive, not {}", name, values);
  }
  return values;
}

/// Reads a size from `both`, or from `stem`_w and `stem`_h.
std::optional<Size> read_size(const Fields& params, std::string_view both, std::string_view stem) {
  const std::vector<float> same = read_positive(params, both);
  const std::vector<float> width = read_positive(params, fmt::format("{}_w", stem));
  const std::vector<float> height = read_positive(params, fmt::format("{}_h", stem));
  if (width.size() != height.size() || same.size() + width.size() > 1) {
    fail("give either one {0}, or one {1}_h and one {1}_w", both, stem);
  }
  if (!same.empty()) return Size{same[0], same[0]};
  return width.empty() ? std::nullopt : std::optional(Size{width[0], height[0]});
}

/// The boxes at each pixel.
std::vector<Size> read_box_sizes(const Fields& params) {
  const bool flips = params.flag("flip", true);
  std::vector<double> ratios;
  for (const double ratio : read_positive(params, "aspect_ratio")) {
    const auto is_same = [&](double other) { return std::abs(ratio - other) < 1e-6; };
    if (is_same(1) || std::ranges::any_of(ratios, is_same)) continue;
    ratios.push_back(ratio);
    if (flips) ratios.push_back(1 / ratio);
  }
  const std::vector<float> least = read_positive(params, "min_size");
  const std::vector<float> most = read_positive(params, "max_size");
  if (least.empty() || (!most.empty() && most.size() != least.size())) {
    fail("it needs a min_size, and a max_size for each or for none");
  }
  check_table(std::ssize(least) * (std::ssize(ratios) + 2));
  std::vector<Size> sizes;
  for (std::size_t i = 0; i < least.size(); ++i) {
    // The fork drops the fractions of sizes, and its models were trained so.
    const double side = std::trunc(least[i]);
    if (side == 0) fail("min_size is in whole pixels, so it must be at least 1, not {}", least[i]);
    sizes.push_back({side, side});
    if (!most.empty()) sizes.emplace_back().fill(std::sqrt(side * std::trunc(most[i])));
    for (const double ratio : ratios) sizes.push_back({side * std::sqrt(ratio), side / std::sqrt(ratio)});
  }
  return sizes;
}

/// [1, 2, 4 * boxes]: the corners of the boxes as shares of the picture, and then their variances.
Tensor prior_box(Layer& layer, Program& /*program*/) {
  const Fields& params = layer.params();
  const Tensor& map = layer.picture();
  expect_rank("the second bottom", layer.bottom(1), 4);
  const auto size_of = [](const Tensor& x) {
    return Size{static_cast<double>(x.dim(3)), static_cast<double>(x.dim(2))};
  };
  const Size picture = read_size(params, "img_size", "img").value_or(size_of(layer.bottom(1)));
  const Size step = read_size(params, "step", "step")
                        .value_or(Size{picture[0] / size_of(map)[0], picture[1] / size_of(map)[1]});
  const std::vector<Size> sizes = read_box_sizes(params);
  const double offset = params.real("offset", 0.5F);
  const bool clips = params.flag("clip");
  std::vector<float> variances = read_positive(params, "variance");
  if (variances.empty()) variances = {0.1F};
  if (variances.size() != 1 && variances.size() != 4)
    fail("give one variance or four, not {}", variances.size());

  const Shape shape = {map.dim(2), map.dim(3), std::ssize(sizes), 4};
  const std::int64_t length = element_count(shape);
  check_table(length);
  std::vector<float> values;
  ops::for_each_index(shape, [&](const ops::Index& index) {
    const std::int64_t side = index[3];  // left, top, right, bottom
    const std::int64_t axis = side % 2;
    const double centre = (static_cast<double>(index.at(1 - axis)) + offset) * step.at(axis);
    const double share = (centre + sizes[index[2]].at(axis) * (side < 2 ? -0.5 : 0.5)) / picture.at(axis);
    values.push_back(static_cast<float>(clips ? std::clamp(share, 0.0, 1.0) : share));
  });
  for (std::int64_t i = 0; i < length; ++i) values.push_back(variances[i % variances.size()]);
  return layer.graph().constant(Array::from({1, 2, length}, values));
}

/// The boxes that `moves` [..., 4] make of `priors`.
Tensor decode_boxes(const Fields& params, Program& program, const Tensor& priors, const Tensor& moves) {
  enum class Code : std::uint8_t { corner, centre_size, corner_size };
  const Code code = params.choice("code_type", {"CORNER", "CENTER_SIZE", "CORNER_SIZE"}, Code::corner, 1);
  if (code == Code::corner) return add(program, priors, moves);
  const auto front = [](const Tensor& x) { return x.slice(-1, 0, 2); };
  const auto back = [](const Tensor& x) { return x.slice(-1, 2, 4); };
  const Tensor size = sub(program, back(priors), front(priors));
  if (code == Code::corner_size) return add(program, priors, mul(program, moves, concat({size, size}, -1)));
  const Tensor middle = mul(program, add(program, front(priors), back(priors)), 0.5);
  const Tensor centre = add(program, middle, mul(program, front(moves), size));
  const Tensor half = mul(program, exp(program, back(moves)), mul(program, size, 0.5));
  return concat({sub(program, centre, half), add(program, centre, half)}, -1);
}

ops::SelectDetections::Rules read_rules(const Fields& params) {
  const Fields suppression = params.block("nms_param");
  const ops::SelectDetections::Rules rules{
      .background = params.integer("background_label_id", 0),
      .least_score = params.real("confidence_threshold", -FLT_MAX),
      .candidates_per_class = read_count(suppression, "top_k", -1, -1),
      .most_overlap = suppression.real("nms_threshold", 0.3F),
      .decay = suppression.real("eta", 1),
      .picks_per_image = read_count(params, "keep_top_k", -1, -1),
  };
  if (rules.most_overlap < 0) fail("nms_threshold must be at least 0, not {}", rules.most_overlap);
  if (rules.decay <= 0 || rules.decay > 1) fail("eta must be above 0 and at most 1, not {}", rules.decay);
  return rules;
}

Tensor detection_output(Layer& layer, Program& program) {
  const Fields& params = layer.params();
  params.ignore({"save_output_param", "save_file", "visualize", "visualize_threshold"});
  if (!params.flag("normalized_bbox", true)) fail("normalized_bbox: false is not supported");
  const std::int64_t classes = read_count(params, "num_classes");
  const std::int64_t located = params.flag("share_location", true) ? 1 : classes;
  Tensor moves = layer.bottom(0);
  const Tensor& scores = layer.bottom(1);
  const Tensor& table = layer.bottom(2);
  expect_least_rank("the first bottom", moves, 2);
  expect_least_rank("the third bottom", table, 3);
  const std::int64_t images = moves.dim(0);
  const std::int64_t boxes = table.dim(2) / 4;
  const bool is_encoded = params.flag("variance_encoded_in_target");
  const std::int64_t lists = is_encoded && table.dim(1) == 1 ? 1 : 2;  // the variances are then not needed
  if (table.dim(0) < 1 || count(table, 1, table.rank()) != lists * 4 * boxes ||
      moves.size() != element_count({images, boxes, located, 4}) ||
      scores.size() != element_count({images, boxes, classes})) {
    fail(
        "its bottoms must be [images, {} * priors], [images, {} * priors] and [1, 2, 4 * priors], "
        "not {}, {} and {}",
        4 * located, classes, moves.shape(), scores.shape(), table.shape());
  }

  const Tensor priors = table[0].reshape({lists, boxes, 1, 4});
  moves = moves.reshape({images, boxes, located, 4});
  if (!is_encoded) moves = mul(program, moves, priors[1]);
  Tensor corners = decode_boxes(params, program, priors[0], moves);
  if (params.flag("clip")) corners = clamp(program, corners, 0, 1);  // OpenCV's addition
  const Tensor rows = graph::apply_all(
      program, std::make_shared<ops::SelectDetections>(read_rules(params)),
      {corners.broadcast_to({images, boxes, classes, 4}), scores.reshape({images, boxes, classes})})[0];
  return rows.reshape(splice(rows.shape(), 0, 0, {1, 1}));
}

}  // namespace

LayerTypes ssd_layers() {
  return {
      {"DetectionOutput", "detection_output_param", detection_output},
      {"Normalize", "norm_param", normalize, Learns::always},
      {"Permute", "permute_param", permute},
      {"PriorBox", "prior_box_param", prior_box},
  };
}

}  // namespace plait::nn::caffe
