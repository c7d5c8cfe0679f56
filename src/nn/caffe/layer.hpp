#pragma once

#include <functional>
#include <vector>

#include "base/fail.hpp"
#include "formats/caffe/prototxt.hpp"
#include "nn/caffe/pixel_grid.hpp"
#include "nn/layers.hpp"

namespace plait::nn::caffe {

using Fields = formats::prototxt::Reader;

/// A number from `least` to the most that Caffe's fields hold. Without `otherwise`, it must be given.
std::int64_t read_count(const Fields& fields, std::string_view name,
                        std::optional<std::int64_t> otherwise = {}, std::int64_t least = 1);

/// The `dim`s of a BlobShape.
inline Shape read_shape(const Fields& shape) { return shape.list<std::int64_t>("dim"); }
std::vector<Shape> read_shapes(const Fields& fields, std::string_view name);

/// The product of the extents of the axes in [first, last).
inline std::int64_t count(const Tensor& x, int first, int last) {
  return element_count({x.shape().begin() + first, x.shape().begin() + last});
}

/// One layer, as its type sees it. It records what has been read, so that a bottom, blob or field that the
/// type does not know cannot be ignored.
class Layer {
 public:
  /// Makes a blob that the files lack, given its shape and the filler that the prototxt names for it.
  using Invent = std::function<Tensor(const Shape& shape, const Fields& filler)>;

  /// `invent` is used if `blobs` is empty. Both must outlive the Layer.
  Layer(Graph& graph, Fields params, bool trains, std::vector<Tensor> bottoms, std::vector<PixelGrid> grids,
        std::size_t top_count, const std::vector<Array>& blobs, const Invent& invent)
      : graph_(&graph),
        params_(std::move(params)),
        trains_(trains),
        bottoms_(std::move(bottoms)),
        grids_(std::move(grids)),
        top_count_(top_count),
        blobs_(&blobs),
        invent_(&invent) {}

  Graph& graph() const { return *graph_; }
  /// The block of its own type, such as `convolution_param`.
  const Fields& params() const { return params_; }
  /// Whether it says `phase: TRAIN`, and so behaves as in training whatever the net's phase.
  bool trains() const { return trains_; }
  std::size_t bottom_count() const { return bottoms_.size(); }
  std::size_t top_count() const { return top_count_; }

  const Tensor& bottom(std::size_t index = 0);
  /// All the bottoms, of which there must be at least one.
  const std::vector<Tensor>& bottoms();
  /// The first bottom, which must be [batch, channels, height, width].
  const Tensor& picture();

  /// The pixel grid of a bottom. The tops get the first bottom's grid, as the layer leaves it.
  PixelGrid& grid(std::size_t index = 0) { return grids_.at(index); }

  /// The axis of the first bottom that the field `axis` names.
  int axis(std::int64_t otherwise);

  /// The next of its blobs, which must have `shape`. The field `filler` says how training initialised it.
  Tensor next_blob(const Shape& shape, std::string_view filler = {});

  /// The blobs that the files hold for the layer, which may be none.
  const std::vector<Array>& stored_blobs() const { return *blobs_; }

  /// Refuses bottoms and blobs that have not been read.
  void check_all_read() const;

 private:
  Graph* graph_;
  Fields params_;
  bool trains_;
  std::vector<Tensor> bottoms_;
  std::vector<PixelGrid> grids_;
  std::size_t top_count_;
  const std::vector<Array>* blobs_;
  const Invent* invent_;
  std::size_t bottoms_read_ = 0;
  std::size_t blobs_read_ = 0;
};

}  // namespace plait::nn::caffe
