#pragma once

#include <span>
#include <string_view>

namespace plait::codelets {

struct EmbeddedHeader {
  std::string_view name;  ///< As it is included.
  std::string_view text;
};

/// <plait/vertex.hpp> and the files in src/codelets/embedded. CMake writes the definition.
std::span<const EmbeddedHeader> embedded_headers();

}  // namespace plait::codelets
