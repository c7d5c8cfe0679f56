#pragma once

#include "plait/experimental/layout.hpp"

namespace plait::ir {

/// `layout` without the repeats that broadcasting has added. An empty axis stays empty.
inline Layout without_repeats(Layout layout) {
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] == 0 && layout.shape[axis] > 1) layout.shape[axis] = 1;
  }
  return layout;
}

}  // namespace plait::ir
