#pragma once

#include <string>
#include <vector>

#include "backends/gpu/runtime/work.hpp"
#include "ir/vertex_abi.hpp"

namespace plait::gpu {

/// A vertex class as a program for NVRTC. Its kernel takes a pointer to the objects, and a word: their count.
struct CudaCodelet {
  static constexpr const char* kKernel = "plait_vertices";
  /// Groups are small, since there may be few vertices, and they should spread over the whole device.
  static constexpr int kGroupSize = 64;

  /// Throws InputError, saying why, if the class would not mean the same on a GPU.
  explicit CudaCodelet(const VertexClass& type);

  std::string source;
  std::vector<std::string> options;
  /// The meaning of each fault code, starting at Control::kFirstOwn. The fault's first number is the thread
  /// that met it.
  std::vector<std::string> reasons{"compute() returned false"};
};

}  // namespace plait::gpu
