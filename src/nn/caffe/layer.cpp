#include "nn/caffe/layer.hpp"

#include <algorithm>

namespace plait::nn::caffe {
namespace {

/// Old files give every blob four axes, by putting ones in front. Forks lay a vector along any axis.
bool is_same_shape(const Shape& stored, const Shape& wanted) {
  const auto essence = [&](Shape shape) {
    if (wanted.size() == 1) std::erase(shape, 1);
    shape.erase(shape.begin(), std::ranges::find_if(shape, [](std::int64_t extent) { return extent != 1; }));
    return shape;
  };
  return essence(stored) == essence(wanted);
}

}  // namespace

std::int64_t read_count(const Fields& fields, std::string_view name, std::optional<std::int64_t> otherwise,
                        std::int64_t least) {
  const std::int64_t value = otherwise ? fields.integer(name, *otherwise) : fields.get<std::int64_t>(name);
  if (value < least || value > INT32_MAX)
    fail("{} must be from {} to {}, not {}", name, least, INT32_MAX, value);
  return value;
}

std::vector<Shape> read_shapes(const Fields& fields, std::string_view name) {
  std::vector<Shape> shapes;
  for (const Fields& shape : fields.blocks(name)) shapes.push_back(read_shape(shape));
  return shapes;
}

const Tensor& Layer::bottom(std::size_t index) {
  if (index >= bottoms_.size())
    fail("it needs at least {} bottom(s), but has {}", index + 1, bottoms_.size());
  bottoms_read_ = std::max(bottoms_read_, index + 1);
  return bottoms_[index];
}

const std::vector<Tensor>& Layer::bottoms() {
  bottom(std::max<std::size_t>(bottoms_.size(), 1) - 1);
  return bottoms_;
}

const Tensor& Layer::picture() {
  expect_rank("the bottom", bottom(), 4);
  return bottom();
}

int Layer::axis(std::int64_t otherwise) {
  return normalize_axis(params_.integer("axis", otherwise), bottom().rank());
}

Tensor Layer::next_blob(const Shape& shape, std::string_view filler) {
  element_count(shape);
  if (blobs_->empty()) return (*invent_)(shape, params_.block(filler));
  const std::size_t index = blobs_read_++;
  if (index >= blobs_->size()) {
    fail("the weights hold only {} blob(s) for it, but it needs another, of {}; are they for this prototxt?",
         blobs_->size(), shape);
  }
  const Array& blob = (*blobs_)[index];
  if (!is_same_shape(blob.shape(), shape)) {
    const std::string reason =
        bottoms_.empty() ? "" : fmt::format("for a bottom of {} ", bottoms_[0].shape());
    fail("{}its blob {} must be {}, but the weights hold {}", reason, index, shape, blob.shape());
  }
  return graph_->constant(blob.reshape(shape));
}

void Layer::check_all_read() const {
  if (bottoms_read_ < bottoms_.size()) fail("it takes {} bottom(s), not {}", bottoms_read_, bottoms_.size());
  if (blobs_read_ < blobs_->size()) {
    fail("the weights hold {} blob(s) for it, but it takes {}; are they for this prototxt?", blobs_->size(),
         blobs_read_);
  }
}

}  // namespace plait::nn::caffe
