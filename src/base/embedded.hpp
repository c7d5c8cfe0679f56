#pragma once

#include <string_view>

namespace plait {

/// A file that the library carries, so that none needs to be installed. See cmake/Embed.cmake.
struct EmbeddedFile {
  std::string_view name;  ///< The name in an #include.
  std::string_view text;
};

}  // namespace plait
