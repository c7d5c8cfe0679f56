#pragma once

#include <span>

#include "base/embedded.hpp"

namespace plait::codelets {

/// <plait/vertex.hpp> and the files in src/codelets/embedded. CMake writes the definition.
std::span<const EmbeddedFile> embedded_headers();

}  // namespace plait::codelets
