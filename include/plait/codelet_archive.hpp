// Compiled codelets as bytes, to keep inside a file of the caller's own.
#pragma once

#include "plait/codelets.hpp"

namespace plait {

// Each returns bytes in the format of `compile_codelets`, which `Graph::add_codelet_source` loads with no
// compiler. They hold the source's vertex classes, and those of `classes` that are instances of its
// templates. What is compiled already is returned as it is.

PLAIT_API std::string archive_codelets(const std::filesystem::path& file,
                                       const std::vector<std::string>& classes = {},
                                       const CodeletOptions& options = {});
PLAIT_API std::string archive_codelet_source(const std::string& source,
                                             const std::vector<std::string>& classes = {},
                                             const CodeletOptions& options = {});

}  // namespace plait
