// EXPERIMENTAL: this header may change in any release.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "plait/array.hpp"
#include "plait/export.hpp"

namespace plait::ir {

/// Where each element of a tensor lies in flat storage. Strides and the offset count elements.
///
/// Feature maps are always shaped [batch, channels, spatial...] and convolution kernels
/// [features, channels, spatial...]; only the strides tell NCHW from NHWC, or OIHW from OHWI.
struct PLAIT_API Layout {
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;

  /// A dense layout whose axes lie in memory in `order`, outermost first.
  static Layout ordered(const Shape& shape, std::span<const int> order);
  /// NCHW for features, OIHW for kernels.
  static Layout row_major(const Shape& shape);
  /// NHWC for features, OHWI for kernels.
  static Layout channels_last(const Shape& shape);

  int rank() const { return static_cast<int>(shape.size()); }
  std::int64_t size() const;
  /// The position of the element at `index`. Entries past the rank are ignored.
  std::int64_t at(std::span<const std::int64_t> index) const;
  /// The first position touched, and one past the last.
  std::pair<std::int64_t, std::int64_t> bounds() const;
  /// The axes from outermost in memory to innermost.
  std::vector<int> order() const;
  /// Whether it touches each of the positions [offset, offset + size) once, with no axis reversed.
  bool is_dense() const;

  // Views. Arguments are not checked.
  Layout permute(std::span<const int> order) const;
  Layout slice(int axis, std::int64_t begin, std::int64_t count, std::int64_t step = 1) const;
  Layout broadcast_to(const Shape& target) const;
  /// The result is empty if strides cannot express the new shape.
  std::optional<Layout> reshape(const Shape& target) const;

  /// Follows data that moves: `from` is dense and covers this view, and its elements go to where `to`, of
  /// the same shape, puts them. Empty if strides cannot express the view there.
  std::optional<Layout> follow(const Layout& from, const Layout& to) const;

  /// Whether both put every element in the same place.
  bool operator==(const Layout& other) const;
};

}  // namespace plait::ir
