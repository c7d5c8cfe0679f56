// Where NVRTC and cuBLAS are sought.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/shared_library.hpp"

namespace plait::gpu::cuda {

/// Names the folders in which the program that uses Plait has its Python packages.
void set_package_folders(std::vector<std::string> folders);

/// Loads `lib<stem>.so`, of a major version up to `newest`. `wheel` is the folder of its CUDA 12 wheel, and
/// `name` is for the MachineError that says how to install it.
SharedLibrary toolkit_library(std::string_view stem, std::string_view wheel, std::string_view name,
                              int newest);

}  // namespace plait::gpu::cuda
