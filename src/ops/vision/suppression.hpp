#pragma once

#include <cstdint>
#include <span>

#include "plait/array.hpp"

namespace plait::ops {

/// Non-maximum suppression, as ONNX defines it.
struct Suppression {
  std::int64_t most;
  float most_overlap;
  float least_score;  // the first number above the threshold
  bool is_centred;

  /// The best boxes that do not overlap a better one that is kept. Ties go to the first.
  Shape keep(std::span<const float> boxes, std::span<const float> scores) const;
};

}  // namespace plait::ops
