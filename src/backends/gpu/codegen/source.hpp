// The text of a kernel, cut from its file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plait::gpu {

struct Parameter {
  /// Parses a declaration such as `GLOBAL const T* x`.
  explicit Parameter(std::string_view declaration);

  bool is_pointer() const { return type.ends_with('*'); }

  std::string type;
  std::string name;
};

struct KernelSource {
  /// Finds `kernel` in the `file` of kernels/.
  KernelSource(std::string_view file, std::string_view kernel);

  std::string helpers;  ///< All the code that precedes it, except other kernels.
  std::vector<Parameter> parameters;
  std::string body;  ///< The code between its braces.
};

/// A file of kernels/, with those that it includes.
std::string kernel_text(std::string_view file);

}  // namespace plait::gpu
