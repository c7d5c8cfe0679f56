#pragma once

#include <cstdint>

#include "ops/reference.hpp"

namespace plait::sparse {

/// Some consecutive vectors of a block, as real numbers.
class Columns {
 public:
  /// The block has `width` vectors, whose elements each have `parts` numbers.
  Columns(const Array& block, std::int64_t width, std::int64_t parts, std::int64_t first,
          std::int64_t count = 1)
      : block_(block),
        place_{{width > 0 ? block.size() / (width * parts) : 0, count * parts},
               {width * parts, 1},
               first * parts},
        is_whole_(count == width &&
                  reinterpret_cast<std::uintptr_t>(block.data()) % size_of(block.dtype()) == 0) {}

  /// The result is flat, and may share the block's elements.
  Array read() const {
    return (is_whole_ ? block_ : ops::to_array(ops::view_of(block_, place_))).reshape({place_.size()});
  }
  void write(const Array& vectors) const {
    if (vectors.data() != block_.data())
      ops::copy(ops::view_of(vectors, ir::Layout::row_major(place_.shape)), ops::view_of(block_, place_));
  }

 private:
  Array block_;
  ir::Layout place_;
  bool is_whole_;
};

}  // namespace plait::sparse
