// An ops::SlicedPattern (SELL-C-sigma) on a device, as kernels/slices.cl reads it. Every Plan shares one
// copy.
#pragma once

#include <memory>

#include "backends/gpu/lowering/lowering.hpp"
#include "ops/sliced_pattern.hpp"

namespace plait::gpu {

using SharedPattern = std::shared_ptr<const ops::SlicedPattern>;

/// Adds the parameters that PATTERN is made of.
Kernel& pass_pattern(Kernel& kernel, const SharedPattern& pattern, Lowering& gpu);

Pointer pieces_of(const SharedPattern& pattern, Lowering& gpu);

}  // namespace plait::gpu
