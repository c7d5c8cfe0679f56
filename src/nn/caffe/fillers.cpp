#include "nn/caffe/fillers.hpp"

#include <cmath>

namespace plait::nn::caffe {
namespace {

/// The kernel with which a Deconvolution interpolates.
Array bilinear_kernel(std::int64_t side) {
  check_table(element_count({side, side}));
  const auto reach = static_cast<double>(ceil_div(side, 2));
  const double centre = static_cast<double>(side - 1) / 2;
  const auto tent = [&](std::int64_t i) { return 1 - std::abs(static_cast<double>(i) - centre) / reach; };
  std::vector<float> values;
  for (std::int64_t y = 0; y < side; ++y) {
    for (std::int64_t x = 0; x < side; ++x) values.push_back(static_cast<float>(tent(y) * tent(x)));
  }
  return Array::from({side, side}, values);
}

}  // namespace

Tensor fill(Graph& graph, const Shape& shape, const Fields& filler) {
  const std::string type = filler.find<std::string>("type").value_or("constant");
  const float value = filler.real("value", 0);
  filler.ignore({"min", "max", "mean", "std", "sparse", "variance_norm"});
  filler.check_all_read();
  if (type == "constant") return graph.constant(Array::from<float>({}, {value})).broadcast_to(shape);
  if (type != "bilinear") fail("its filler is {:?}, so its values would be random", type);
  if (shape.size() != 4 || shape[2] != shape[3])
    fail("a bilinear filler needs a square kernel, not {}", shape);
  return graph.constant(bilinear_kernel(shape[2])).broadcast_to(shape);
}

Array random_blob(const Shape& shape) {
  Array blob = Array::uninitialized(DType::float32, shape);
  // Vectors may be variances, so they are positive. Other blobs sum over all axes but one.
  const bool is_vector = shape.size() < 2;
  const float width =
      is_vector ? 0.5F : std::sqrt(12 * static_cast<float>(shape[0]) / static_cast<float>(blob.size()));
  const float least = is_vector ? 0.5F : -width / 2;
  std::uint32_t state = 1;
  for (float& value : blob.mutable_values<float>()) {
    state = state * 1664525 + 1013904223;
    value = least + width * static_cast<float>(state >> 8) * 0x1p-24F;
  }
  return blob;
}

}  // namespace plait::nn::caffe
