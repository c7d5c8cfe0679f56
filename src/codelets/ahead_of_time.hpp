#pragma once

#include <string>
#include <vector>

#include "base/mapped_file.hpp"

namespace plait::codelets {

/// The shared libraries in a file made by `compile_codelets`.
std::vector<std::string> libraries_in(const MappedFile& file);

}  // namespace plait::codelets
