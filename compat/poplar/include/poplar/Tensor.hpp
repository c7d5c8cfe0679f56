#pragma once

#include "poplar/ArrayRef.hpp"
#include "poplar/Interval.hpp"
#include "poplar/Type.hpp"
#include "poplar/exceptions.hpp"

namespace poplar {

/// A view of elements in a Graph. No method copies any.
class PLAIT_API Tensor {
 public:
  /// An empty handle, good only for assigning to.
  Tensor() = default;

  bool valid() const { return view_ != nullptr; }
  Type elementType() const { return type_; }
  std::vector<std::size_t> shape() const;
  std::string shapeToString() const;
  unsigned rank() const;
  std::size_t dim(unsigned dimension) const;
  std::size_t numElements() const;

  Tensor operator[](std::size_t position) const;
  /// Indexes the first dimensions, one after another.
  Tensor index(ArrayRef<std::size_t> indices) const;

  Tensor slice(std::size_t begin, std::size_t end, unsigned dimension = 0) const;
  Tensor slice(const Interval& region, unsigned dimension = 0) const;
  /// Takes a range of each of the first dimensions.
  Tensor slice(ArrayRef<std::size_t> begin, ArrayRef<std::size_t> end) const;
  std::vector<Tensor> slices(ArrayRef<Interval> regions, unsigned dimension = 0) const;
  /// Every `stride`-th position, from the first.
  Tensor subSample(unsigned stride, unsigned dimension) const;
  Tensor reverse(unsigned dimension) const;

  Tensor reshape(ArrayRef<std::size_t> extents) const;
  /// Replaces the dimensions [begin, end) by `extents`.
  Tensor reshapePartial(unsigned begin, unsigned end, ArrayRef<std::size_t> extents) const;
  Tensor flatten() const;
  /// Merges the dimensions [begin, end).
  Tensor flatten(unsigned begin, unsigned end) const;
  /// Inserts a dimension of 1 before each of these, which may also be the rank.
  Tensor expand(ArrayRef<std::size_t> dimensions) const;
  /// Removes these dimensions, which must be of 1.
  Tensor squeeze(ArrayRef<std::size_t> dimensions) const;

  /// Dimension i of the result is dimension `permutation[i]` of this tensor.
  Tensor dimShuffle(ArrayRef<unsigned> permutation) const;
  /// Moves dimension `source[i]` to `destination[i]`; the others keep their order.
  Tensor dimShufflePartial(ArrayRef<unsigned> source, ArrayRef<unsigned> destination) const;
  Tensor dimRoll(unsigned source, unsigned destination = 0) const;
  /// Swaps the two dimensions of a matrix.
  Tensor transpose() const;

  /// The whole tensor `count` times over, along `dimension`.
  Tensor broadcast(unsigned count, unsigned dimension) const;

 private:
  friend struct detail::Access;
  detail::Handle<plait::Tensor> view_;
  Type type_;  // Plait does not tell CHAR from SIGNED_CHAR, or LONG from LONGLONG
};

PLAIT_API Tensor concat(ArrayRef<Tensor> parts, unsigned dimension = 0);
PLAIT_API Tensor concat(const Tensor& first, const Tensor& second, unsigned dimension = 0);
/// Like `concat`, where `second` lacks `dimension`.
PLAIT_API Tensor append(const Tensor& first, const Tensor& second, unsigned dimension = 0);

}  // namespace poplar
