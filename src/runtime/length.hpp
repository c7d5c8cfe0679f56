#pragma once

#include <algorithm>
#include <vector>

#include "base/shape.hpp"
#include "runtime/plan.hpp"

namespace plait::runtime {

/// An ir::Length, as steps read it. A plain number is a length that fills its capacity.
struct Length {
  struct Term {
    Address address;
    std::int64_t scale = 1;
    std::int64_t offset = 0;
    std::int64_t divisor = 1;
  };

  Length(std::int64_t extent = 1) : capacity(extent), least(extent) {}  // NOLINT(google-explicit-constructor)

  /// Whether it may be less than the capacity.
  bool is_open() const { return least < capacity; }

  std::int64_t in(const Frame& frame) const {
    std::int64_t length = least;
    for (const auto& [address, scale, offset, divisor] : terms) {
      const std::int64_t product = *frame.at<const std::int64_t>(address) * scale + offset;
      length = std::max(length, divisor == 1 ? product : floor_div(product, divisor));
    }
    return std::min(length, capacity) * unit;
  }

  /// The length of this axis merged with whole ones of `size` elements inside it.
  Length times(std::int64_t size) const {
    Length merged = *this;
    merged.unit *= size;
    return merged;
  }
  /// How many blocks of `size` it takes to cover an axis that is not merged.
  Length in_blocks_of(std::int64_t size) const {
    Length blocks = *this;
    blocks.capacity = ceil_div(capacity, size);
    blocks.least = ceil_div(least, size);
    for (Term& term : blocks.terms) {
      term.offset += (size - 1) * term.divisor;
      term.divisor *= size;
    }
    return blocks;
  }
  std::int64_t most() const { return capacity * unit; }

  std::int64_t capacity;
  std::int64_t least;
  std::vector<Term> terms;
  std::int64_t unit = 1;
};

}  // namespace plait::runtime
