#pragma once

#include <span>

#include "base/embedded.hpp"

namespace plait::gpu {

/// The files in kernels/. CMake writes the definition.
std::span<const EmbeddedFile> kernel_files();

}  // namespace plait::gpu
