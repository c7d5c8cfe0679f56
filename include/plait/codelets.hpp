// Compiling the user's own vertex classes. They are written against <plait/vertex.hpp>.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "plait/export.hpp"

namespace plait {

struct CodeletOptions {
  /// Arguments for the C++ compiler, one to an entry, such as "-DSIZE=4" or "-Iinclude". No shell sees them.
  std::vector<std::string> flags{};
  /// Makes an index outside a Vector an error at run time, at some cost in speed.
  bool checked = false;
};

/// Compiles the vertex classes in `sources` into one file that `Graph::add_codelets` loads with no compiler.
/// A class template needs an explicit instantiation for each use.
PLAIT_API void compile_codelets(const std::vector<std::filesystem::path>& sources,
                                const std::filesystem::path& output, const CodeletOptions& options = {});

}  // namespace plait
