#pragma once

#include "ops/window.hpp"
#include "plait/ops.hpp"

namespace plait::graph {

/// A public Window as the IR's ops take it. Refuses a list that lacks an entry for each axis of the kernel.
ops::Window to_slides(const Shape& kernel, const Window& window);

}  // namespace plait::graph
